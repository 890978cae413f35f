import pytest

from tests.narrowing.support import Mill


@pytest.fixture
def mill(tmp_path):
    return Mill(tmp_path)
