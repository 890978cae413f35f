import hashlib
import os

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.files import writing
from onnxmill.files.loading import weights_files
from onnxmill.files.slots import tensor_slots
from tests.support.models import floats, parse, run_model, write
from tests.support.zoo import TINY, zoo_path


def save_external(proto, path, **options):
    path.parent.mkdir(exist_ok=True, parents=True)
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    onnx.save(copy, path, save_as_external_data=True, convert_attribute=True, **options)
    return path


def all_bytes(path):
    return [slot.tensor.tobytes() for slot in tensor_slots(ir.from_proto(onnx.load(path)))]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_single_file_leaves_its_large_tensors_on_disk(weighty, tmp_path):
    onnx.save(weighty, tmp_path / "m.onnx")
    tensors = [slot.tensor for slot in tensor_slots(onnxmill.load(tmp_path / "m.onnx"))]
    assert [isinstance(tensor, ir.ExternalTensor) for tensor in tensors] == [t.size > 2 for t in tensors]
    assert [tensor.numpy().tobytes() for tensor in tensors] == all_bytes(tmp_path / "m.onnx")
    assert weights_files(tmp_path / "m.onnx") == []


@pytest.mark.parametrize("weights", ["keep", "inline", "external"])
@pytest.mark.parametrize("source", ["single", "one file", "many files", "subfolder"])
def test_every_layout_keeps_the_weights_bit_for_bit(weighty, feed, tmp_path, source, weights):
    path = tmp_path / "in" / "m.onnx"
    (tmp_path / "in" / "sub dir").mkdir(parents=True)
    onnx.save(weighty, tmp_path / "plain.onnx")
    if source == "single":
        onnx.save(weighty, path)
    else:
        location = "sub dir/wé ights" if source == "subfolder" else "m.data"
        save_external(weighty, path, location=location, all_tensors_to_one_file=source != "many files")
    result = tmp_path / "out" / "r.onnx"
    onnxmill.save(onnxmill.load(path), result, weights=weights)

    assert all_bytes(result) == all_bytes(tmp_path / "plain.onnx")
    np.testing.assert_array_equal(run_model(result, feed)[0], run_model(weighty, feed)[0])
    is_single = weights == "inline" or (source, weights) == ("single", "keep")
    assert len(weights_files(result)) == (0 if is_single else 5 if source == "many files" else 1)
    assert names_in(result.parent) == ["r.onnx", *weights_files(result)]


def test_an_untouched_weights_file_is_passed_on_under_its_hash(weighty, tmp_path):
    source = save_external(weighty, tmp_path / "in" / "m.onnx", location="m.data")
    onnxmill.save(onnxmill.load(source), tmp_path / "out" / "r.onnx")
    original = (tmp_path / "in" / "m.data").read_bytes()
    assert (tmp_path / "out" / f"weights-{hashlib.sha256(original).hexdigest()}.data").read_bytes() == original


def test_a_weights_file_with_an_unused_tensor_is_repacked(weighty, tmp_path):
    weighty.graph.initializer.append(onnx.numpy_helper.from_array(floats(64, 64, seed=9), "spare"))
    model = onnxmill.load(save_external(weighty, tmp_path / "in" / "m.onnx", location="m.data"))
    del model.graph.initializers["spare"]
    onnxmill.save(model, tmp_path / "r.onnx", weights_name="{name}_data")
    assert (tmp_path / "r.onnx_data").stat().st_size == 5 * 64 * 64 * 4


def test_weights_name_gathers_many_files_into_one(weighty, feed, tmp_path):
    source = save_external(weighty, tmp_path / "in" / "m.onnx", all_tensors_to_one_file=False)
    onnxmill.save(onnxmill.load(source), tmp_path / "out" / "r.onnx", weights_name="{stem}.bin")
    assert names_in(tmp_path / "out") == ["r.bin", "r.onnx"]
    np.testing.assert_array_equal(run_model(tmp_path / "out" / "r.onnx", feed)[0], run_model(weighty, feed)[0])


def test_weights_name_never_overwrites_another_models_weights(weighty, tmp_path):
    source = save_external(weighty, tmp_path / "m.onnx", location="m.data")
    before = (tmp_path / "m.data").read_bytes()
    model = onnxmill.load(source)
    model.graph.initializers["first"].const_value = ir.tensor(floats(64, 64, seed=7))
    with pytest.raises(onnxmill.Error, match="holds other weights"):
        onnxmill.save(model, tmp_path / "other.onnx", weights_name="m.data")
    assert (tmp_path / "m.data").read_bytes() == before
    assert names_in(tmp_path) == ["m.data", "m.onnx"]
    onnxmill.save(model, source, weights_name="m.data")
    assert (tmp_path / "m.data").read_bytes() != before


def test_a_result_past_protobufs_limit_gets_external_data(weighty, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_GRAPH_FILE_BYTES", 50_000)
    onnx.save(weighty, tmp_path / "m.onnx")
    model = onnxmill.load(tmp_path / "m.onnx")
    onnxmill.save(model, tmp_path / "r.onnx")
    assert len(weights_files(tmp_path / "r.onnx")) == 1
    with pytest.raises(onnxmill.Error, match="weights: external") as refusal:
        onnxmill.save(model, tmp_path / "s.onnx", weights="inline")
    assert refusal.value.code == "limit_exceeded"


def test_a_model_stays_usable_after_it_is_saved_over_its_source(weighty, tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(weighty, path)
    expected = all_bytes(path)
    model = onnxmill.load(path)
    model.producer_name = "moves every offset"
    onnxmill.save(model, path)
    onnxmill.save(model, tmp_path / "again.onnx")
    assert all_bytes(path) == all_bytes(tmp_path / "again.onnx") == expected


def test_a_source_that_changes_under_a_model_is_noticed(weighty, tmp_path):
    onnx.save(weighty, tmp_path / "m.onnx")
    model = onnxmill.load(tmp_path / "m.onnx")
    weighty.producer_name = "moves every offset"
    onnx.save(weighty, tmp_path / "m.onnx")
    with pytest.raises(onnxmill.Error, match="has changed"):
        onnxmill.save(model, tmp_path / "r.onnx")
    assert names_in(tmp_path) == ["m.onnx"]


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("weights", ["keep", "external"])
@pytest.mark.parametrize(
    "type_name",
    ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT64", "BOOL", "INT4", "UINT4", "FLOAT4E2M1", "FLOAT8E4M3FN"],
)
def test_element_types_in_raw_and_typed_fields(tmp_path, type_name, weights, raw):
    dtype = ir.DataType[type_name]
    array = (np.arange(9001) % 4).astype(dtype.numpy())
    tensor = onnx.numpy_helper.from_array(array, "w") if raw else onnx.helper.make_tensor("w", dtype, [9001], array)
    proto = ir.to_proto(parse("g () => (int64 y) <float w = {0}> { y = Size (w) }", opset=23, ir_version=11))
    proto.graph.initializer[0].CopyFrom(tensor)
    del proto.graph.value_info[:]
    onnx.save(proto, tmp_path / "m.onnx")
    model = onnxmill.load(tmp_path / "m.onnx")
    loaded = model.graph.initializers["w"].const_value
    assert isinstance(loaded, ir.ExternalTensor) == (raw or type_name in ("FLOAT", "DOUBLE"))
    np.testing.assert_array_equal(loaded.numpy(), array)
    onnxmill.save(model, tmp_path / "r.onnx", weights=weights)
    np.testing.assert_array_equal(
        onnx.numpy_helper.to_array(onnx.load(tmp_path / "r.onnx").graph.initializer[0]), array
    )


def test_sparse_tensors_stay_sparse(tmp_path):
    def sparse(name):
        values = onnx.numpy_helper.from_array(np.float32([5, 7]), name)
        return onnx.helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(np.int64([[0, 1], [1, 0]])), [2, 2])

    text = (
        "g (float[2,2] x) => (float[2,2] y) <float w = {0}> { c = Constant <value_float = 0.0> () y = Sum (x, w, c) }"
    )
    proto = ir.to_proto(parse(text))
    del proto.graph.initializer[:], proto.graph.value_info[:]
    proto.graph.sparse_initializer.append(sparse("w"))
    proto.graph.node[0].attribute[0].CopyFrom(onnx.helper.make_attribute("sparse_value", sparse("v")))
    onnx.save(proto, tmp_path / "m.onnx")

    model = onnxmill.load(tmp_path / "m.onnx")
    assert model.graph.initializers["w"].const_value.numpy().tolist() == [[0, 5], [7, 0]]
    onnxmill.save(model, tmp_path / "r.onnx")
    assert onnx.load(tmp_path / "r.onnx").graph == proto.graph
    assert run_model(tmp_path / "r.onnx", {"x": np.ones((2, 2), np.float32)})[0].tolist() == [[1, 11], [15, 1]]


def test_map_types_survive(tmp_path):
    proto = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
        g (float[n,2] x) => (seq(map(int64, float)) y) { y = ai.onnx.ml.ZipMap <classlabels_int64s = [3, 4]> (x) }
    """)
    onnx.save(proto, tmp_path / "m.onnx")
    onnxmill.save(onnxmill.load(tmp_path / "m.onnx"), tmp_path / "r.onnx")
    assert onnx.load(tmp_path / "r.onnx").graph.output == proto.graph.output
    assert run_model(tmp_path / "r.onnx", {"x": np.float32([[1, 2]])}) == [[{3: 1, 4: 2}]]


def test_metadata_and_doc_strings_survive_at_every_level(weighty, tmp_path):
    def parts(proto):
        graph = proto.graph
        return [proto, graph, graph.node[1], graph.input[1], *graph.initializer, proto.functions[0]]

    for index, part in enumerate(parts(weighty)):
        part.doc_string = f"doc {index}"
        part.metadata_props.add(key="k", value=str(index))
    onnx.save(weighty, tmp_path / "m.onnx")
    onnxmill.save(onnxmill.load(tmp_path / "m.onnx"), tmp_path / "r.onnx")
    for got, want in zip(parts(onnx.load(tmp_path / "r.onnx")), parts(weighty), strict=True):
        assert (got.doc_string, got.metadata_props) == (want.doc_string, want.metadata_props)


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("extension", ["onnxtxt", "textproto", "json"])
def test_text_formats_load_by_extension_also_as_windows_saves_them(tmp_path, extension):
    path = write(parse("g (float[n] x) => (float[n] y) { y = Relu (x) }"), tmp_path / f"m.{extension}")
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert [node.op_type for node in onnxmill.load(path).graph] == ["Relu"]


def test_a_model_in_the_hugging_face_cache_loads(weighty, tmp_path):
    save_external(weighty, tmp_path / "blobs" / "aaa", location="model.onnx_data")
    (tmp_path / "blobs" / "model.onnx_data").rename(tmp_path / "blobs" / "bbb")
    snapshot = tmp_path / "snapshots" / "1234" / "onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/aaa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bbb")
    os.link(tmp_path / "blobs" / "bbb", tmp_path / "hard link")
    weight = onnxmill.load(snapshot / "model.onnx").graph.initializers["first"].const_value
    np.testing.assert_array_equal(weight.numpy(), floats(64, 64, seed=0))


@pytest.mark.parametrize("shared", [["model.onnx"], ["w.bin"], ["model.onnx", "w.bin"]], ids=" and ".join)
def test_a_model_whose_blobs_the_whole_hugging_face_cache_shares_runs(weighty, tmp_path, shared):
    save_external(weighty, tmp_path / "saved" / "model.onnx", location="w.bin")
    blobs, snapshot = tmp_path / "models--acme--ranker" / "blobs", tmp_path / "models--acme--ranker" / "snapshots" / "1"
    for name, blob in {"model.onnx": "aa11", "w.bin": "bb22"}.items():
        home = tmp_path / "blobs" / blob[:2] if name in shared else blobs
        for folder in (home, blobs, snapshot):
            folder.mkdir(parents=True, exist_ok=True)
        (tmp_path / "saved" / name).rename(home / blob)
        if name in shared:
            (blobs / blob).symlink_to(f"../../blobs/{blob[:2]}/{blob}")
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    report = onnxmill.run({"steps": [{"type": "infer_shapes"}]}, snapshot / "model.onnx", tmp_path / "result.onnx")
    assert report.verification.level == "numeric"

    (blobs / "bb22").resolve().rename(tmp_path / "private")
    (blobs / "bb22").unlink(missing_ok=True)
    (blobs / "bb22").symlink_to(tmp_path / "private")
    with pytest.raises(onnxmill.Error, match="leaves the model's folder"):
        onnxmill.load(snapshot / "model.onnx")


def test_nodes_out_of_order_are_sorted(tmp_path):
    (tmp_path / "m.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["" : 18]> g (float x) => (float y) { y = Neg (a) a = Abs (x) }'
    )
    assert [node.op_type for node in onnxmill.load(tmp_path / "m.onnxtxt").graph] == ["Abs", "Neg"]


@pytest.mark.parametrize("name", TINY)
def test_an_export_comes_back_as_onnx_ir_would_write_it(name, tmp_path):
    onnxmill.save(onnxmill.load(zoo_path(name)), tmp_path / "r.onnx")
    assert onnx.load(tmp_path / "r.onnx") == ir.to_proto(ir.load(zoo_path(name)))
