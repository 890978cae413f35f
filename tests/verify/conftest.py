import pytest

from tests.verify.jobs import Jobs


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)
