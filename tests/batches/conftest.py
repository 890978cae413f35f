import secrets
from contextlib import ExitStack

import pytest

from onnxmill_service.access.keys import create_key


@pytest.fixture
def client_with_key(mill):
    """Make clients with keys of their own, as `client_with_key(prefix, role="read")`."""

    def make(*prefixes, role="submit"):
        with mill.database.write() as connection:
            secret = create_key(connection, f"key-{secrets.token_hex(4)}", role, list(prefixes))
        return stack.enter_context(mill.client(secret))

    with ExitStack() as stack:
        yield make
