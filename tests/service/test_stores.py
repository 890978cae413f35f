"""One contract, on a folder and on S3."""

import hashlib
import random
import tempfile
from dataclasses import replace

import pytest

from onnxmill_service.errors import SourceChanged, StoreRefused, Unavailable
from onnxmill_service.stores.contract import ConditionFailed, FileContent
from onnxmill_service.stores.folder import FolderStore
from onnxmill_service.stores.s3 import PART_BYTES, S3Store
from onnxmill_service.uris import Uri
from tests.support.servers import HOST, clean_environment, free_port

SMALL = b"small"
IN_PARTS = random.Random(0).randbytes(2 * PART_BYTES + 5)


def content(data, **fields):
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it closes with the Content)
    file.write(data)
    file.flush()
    return FileContent(file, len(data), hashlib.sha256(data).hexdigest(), **fields)


def read(store, uri):
    return b"".join(store.read(store.pin(uri)))


@pytest.fixture
def in_s3(s3, monkeypatch):
    monkeypatch.setattr("os.environ", clean_environment() | s3.environment)
    return S3Store(), Uri("s3", (s3.new_bucket(),))


@pytest.fixture(params=["s3", "folder"])
def place(request, tmp_path):
    return request.getfixturevalue("in_s3") if request.param == "s3" else (FolderStore(), Uri.of_path(tmp_path))


@pytest.mark.parametrize("data", [SMALL, IN_PARTS], ids=["small", "in parts"])
def test_writes_are_conditional_and_reads_are_pinned(place, data):
    store, root = place
    uri = root / "a b+c%2F?#é/model.onnx"
    store.write(uri, content(data))
    first = store.pin(uri)
    assert read(store, uri) == data
    with pytest.raises(ConditionFailed):
        store.write(uri, content(data + b"2"))
    store.write(uri, content(data + b"3"), replacing=first)
    with pytest.raises(ConditionFailed):
        store.write(uri, content(data + b"4"), replacing=first)
    with pytest.raises(SourceChanged):
        list(store.read(first))
    store.delete(first)
    assert read(store, uri) == data + b"3"
    [listed] = store.list(root)
    assert listed.uri == uri
    store.delete(listed)
    assert store.stat(uri) is None


def test_a_listing_resumes_after_any_file(place):
    store, root = place
    for name in ("a-1", "a/b/c", "a/d", "a0", "b"):
        store.write(root / f"zoo/{name}", content(b""))
    store.write(root / "zoo-private/x", content(b""))
    uris = [file.uri for file in store.list(root / "zoo")]
    assert len(uris) == 5
    for index, uri in enumerate(uris):
        assert [file.uri for file in store.list(root / "zoo", after=uri)] == uris[index + 1 :]
    assert [file.uri.name for file in store.list(root / "zoo", recursive=False)] == ["a-1", "a0", "b"]


def test_an_interrupted_write_leaves_nothing(place, s3, tmp_path):
    store, root = place
    calls = iter([False])

    def checkpoint():
        if next(calls, True):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.write(root / "w.bin", content(IN_PARTS, checkpoint=checkpoint))
    assert store.stat(root / "w.bin") is None
    if root.scheme == "s3":
        assert "Uploads" not in s3.client.list_multipart_uploads(Bucket=root.name)
    else:
        assert list(tmp_path.iterdir()) == []


def test_a_twin_is_copied_inside_s3_unless_it_has_changed(in_s3):
    store, root = in_s3
    store.write(root / "twin", content(IN_PARTS))
    twin = store.pin(root / "twin")
    with tempfile.TemporaryFile() as nothing_to_upload:
        store.write(root / "copied", replace(content(IN_PARTS), file=nothing_to_upload, copy_source=twin))
    store.write(root / "twin", content(SMALL), replacing=twin)
    store.write(root / "uploaded", content(IN_PARTS, copy_source=twin))
    assert read(store, root / "copied") == read(store, root / "uploaded") == IN_PARTS


@pytest.mark.parametrize("fault", ["no server", "a wrong secret"])
def test_an_outage_is_told_from_a_refusal(in_s3, monkeypatch, fault):
    store, root = in_s3
    if fault == "no server":
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{free_port()}")
    else:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(Unavailable if fault == "no server" else StoreRefused):
        store.stat(root / "model.onnx")
