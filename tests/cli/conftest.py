import json
import os
import socket
from typing import NamedTuple

import pytest

from onnxmill_cli.demo import write_example
from onnxmill_cli.main import run


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """Standard output, without the layout's spaces."""
        return " ".join(self.out.split())


@pytest.fixture(autouse=True)
def nowhere(tmp_path, monkeypatch):
    """Work in an empty folder, with the client pointed at a port of our own on which nothing listens."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("ONNXMILL_")]:
        monkeypatch.delenv(name)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        monkeypatch.setenv("ONNXMILL_URL", url)
        yield url


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("run a.yaml in.onnx -o", path)`. Only the first argument is split."""

    def invoke(line, *arguments, status=0):
        ended = Ended(run([*line.split(), *map(str, arguments)]), *capsys.readouterr())
        assert ended.status == status, ended.out + ended.err
        return ended

    return invoke


@pytest.fixture
def example(tmp_path):
    """Put the demo's `pipeline.yaml` and `activity.onnx` in the working folder."""
    return write_example(tmp_path)


@pytest.fixture
def served(local, nowhere, monkeypatch):
    """The shared local deployment, with the client's settings pointing at it."""
    monkeypatch.setenv("ONNXMILL_URL", local.url)
    monkeypatch.setenv("ONNXMILL_API_KEY", local.key)
    return local
