"""Downloads over HTTP that go on from where they were cut."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from http import HTTPStatus
from typing import Protocol

from onnxmill_service.errors import Unavailable
from onnxmill_service.stores.contract import MAX_CUTS


class StreamedResponse(Protocol):
    @property
    def status_code(self) -> int: ...

    def iter_bytes(self) -> Iterator[bytes]: ...


def download(
    get: Callable[[dict[str, str]], AbstractContextManager[StreamedResponse]],
) -> Generator[bytes, None, None]:
    """Yield the bytes of a file that never changes. `get` takes headers, and raises `Unavailable` for a cut."""
    given = fruitless = 0
    while True:
        start = given
        headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={start}-"} if start else {})}
        try:
            with get(headers) as response:
                position = start if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0  # it may ignore the range
                for chunk in response.iter_bytes():
                    position += len(chunk)
                    if position > given:
                        yield chunk[given - position :]
                        given = position
            return
        except Unavailable:
            fruitless = 0 if given > start else fruitless + 1
            if not given or fruitless == MAX_CUTS:
                raise
