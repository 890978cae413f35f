import gzip
import random
import subprocess
import sys

import onnx
import onnx_ir as ir
import pytest
from google.protobuf.message import DecodeError

import onnxmill
from onnxmill.files import soundness
from onnxmill.files.framing import field_header
from onnxmill.files.scratch import scratch_folder
from onnxmill.files.serde import from_proto, to_proto
from onnxmill.files.slots import tensor_slots

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n"
HEADER = '<ir_version: 8, opset_import: ["" : 18, "kit" : 1]>\n'


def refusal(path, code="invalid_model"):
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.load(path)
    assert caught.value.code == code
    return caught.value.message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04" + bytes(40), "PyTorch checkpoint"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"just some notes\n", "not an ONNX model"),
        (onnx.TensorProto(name="t", dims=[1]).SerializeToString(), "not an ONNX model"),
    ],
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    assert cause in refusal(tmp_path / "m.onnx")


def test_a_truncated_file(weighty, tmp_path):
    (tmp_path / "m.onnx").write_bytes(weighty.SerializeToString()[:30_000])
    assert "truncated" in refusal(tmp_path / "m.onnx")


def test_a_missing_file_and_a_folder(tmp_path):
    assert "no file" in refusal(tmp_path / "m.onnx", "source_not_found")
    assert "not a file" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "is missing"), (b"short", "truncated"), (LFS_POINTER, "git lfs")]
)
def test_a_bad_weights_file(weighty, tmp_path, content, cause):
    onnx.save(weighty, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    (tmp_path / "m.data").unlink()
    if content:
        (tmp_path / "m.data").write_bytes(content)
    message = refusal(tmp_path / "m.onnx")
    assert cause in message and "m.data" in message


@pytest.mark.parametrize("location", ["../secret", "a/../../secret", "..\\secret", "C:\\secret", "{absolute}", "link"])
def test_weights_outside_the_models_folder_are_refused(weighty, tmp_path, location):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "secret").write_bytes(bytes(100_000))
    (folder / "link").symlink_to(tmp_path / "secret")
    tensor = weighty.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location.format(absolute=tmp_path / "secret"))
    (folder / "m.onnx").write_bytes(weighty.SerializeToString())
    assert "leaves the model's folder" in refusal(folder / "m.onnx")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float x) => (float y) { y = Add (x, nowhere) }", "Nothing defines 'nowhere'"),
        ("g (float x) => (float y) { z = Neg (x) }", "Nothing defines 'y'"),
        ("g (float x) => (float y) { a = Add (x, y) y = Neg (a) }", "cycle"),
        ("g (float x) => (float y) { y = Neg (x) y = Abs (x) }", "redeclared"),
        ("g (float x) => (float y) <float[3] w = {1, 2}> { y = Add (x, w) }", "does not hold the data"),
        ("g (float x) => (float y) { y = Neg (x }", "does not parse"),
        (
            'g (float x) => (float y) { y = kit.F (x) } <domain: "kit", opset_import: ["kit" : 1]> F (a) => (b) '
            "{ b = kit.F (a) }",
            "calls itself",
        ),
    ],
)
def test_a_malformed_graph(tmp_path, text, cause):
    (tmp_path / "m.onnxtxt").write_text(HEADER + text)
    assert cause in refusal(tmp_path / "m.onnxtxt")


@pytest.mark.parametrize("depth", [soundness.MAX_GRAPH_NESTING + 1, 40, 300])
def test_graphs_nested_too_deeply(tmp_path, depth):
    def wrap(number, body):
        return field_header(number, len(body)) + body

    graph = b""
    for _ in range(depth):
        graph = wrap(1, wrap(5, wrap(6, graph)))
    head = onnx.ModelProto(ir_version=8, opset_import=[onnx.OperatorSetIdProto(version=18)]).SerializeToString()
    (tmp_path / "m.onnx").write_bytes(head + wrap(7, graph))
    assert "nested deeper" in refusal(tmp_path / "m.onnx", "limit_exceeded")


def test_too_many_nodes_and_too_large_a_tensor(weighty, tmp_path, monkeypatch):
    weighty.graph.initializer[0].dims[:] = [2**40, 2**20]
    onnx.save(weighty, tmp_path / "m.onnx")
    assert "bytes" in refusal(tmp_path / "m.onnx", "limit_exceeded")
    monkeypatch.setattr(soundness, "MAX_NODES", 3)
    assert "nodes" in refusal(tmp_path / "m.onnx", "limit_exceeded")


def mutate(original, structure, rng):
    data = bytearray(original)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = min(rng.choice(structure), len(data) - 1)
        match rng.choice(["flip", "flip", "set", "set", "drop", "repeat", "cut"]):
            case "flip":
                data[at] ^= 1 << rng.randrange(8)
            case "set":
                data[at] = rng.randrange(256)
            case "drop":
                del data[at : at + rng.randrange(1, 4)]
            case "repeat":
                data[at:at] = data[at : at + rng.randrange(1, 9)]
            case "cut":
                del data[at + 1 :]
    return bytes(data)


def test_a_mutated_file_gives_a_clear_error_or_the_model_that_onnx_reads(weighty, tmp_path):
    original = weighty.SerializeToString()
    weights = [original.index(t.raw_data) for t in onnx.external_data_helper._get_all_tensors(weighty) if t.raw_data]
    structure = [at for at in range(len(original)) if not any(start + 4 < at < start + 16380 for start in weights)]
    rng, loaded = random.Random(0), 0
    for _ in range(1500):
        data = mutate(original, structure, rng)
        (tmp_path / "m.onnx").write_bytes(data)
        try:
            model = onnxmill.load(tmp_path / "m.onnx")
        except onnxmill.Error as error:
            assert error.code in ("invalid_model", "limit_exceeded")
            assert "not UTF-8" in error.message or not is_valid(data), error
            continue
        loaded += 1
        onnxmill.save(model, tmp_path / "r.onnx")
        assert meaning((tmp_path / "r.onnx").read_bytes()) == meaning(data)
    assert loaded > 100


def meaning(data):
    """What onnx's parser reads, whatever the order of nodes and the field that holds a tensor's data."""
    model = from_proto(onnx.ModelProto.FromString(data))
    for graph in (model.graph, *model.functions.values()):
        graph.sort()
    for tensor, put, _ in tensor_slots(model):
        put(ir.Tensor(tensor.numpy(), tensor.dtype, name=tensor.name))
    return to_proto(model)


def is_valid(data):
    try:
        onnx.checker.check_model(onnx.ModelProto.FromString(data), full_check=True)
    except (DecodeError, ValueError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def test_scratch_left_by_a_killed_process_is_removed_and_scratch_in_use_is_not(tmp_path):
    script = (
        "import os, pathlib, sys; from onnxmill.files.scratch import scratch_folder\n"
        "with scratch_folder(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    with scratch_folder(tmp_path) as in_use:
        subprocess.run([sys.executable, "-c", script, tmp_path], check=False)
        assert len(list(tmp_path.iterdir())) == 2
        with scratch_folder(tmp_path) as another:
            assert set(tmp_path.iterdir()) == {in_use, another}
    assert not list(tmp_path.iterdir())
