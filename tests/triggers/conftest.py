import pytest

from tests.triggers.support import Receiver, serving


@pytest.fixture
def receiver():
    receiver = Receiver()
    with serving(receiver) as receiver.url:
        yield receiver
