"""A failure comes with two small models and inputs, on which plain onnxruntime shows it."""

import io
import runpy
import zipfile

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import onnxmill
from onnxmill.verify import reproduction
from onnxmill.verify.failure import Counterexample
from onnxmill.verify.shrinking import shrink
from onnxmill.verify.snapshot import Snapshot
from tests.verify.jobs import EXACT_RELU, WRONG_RELU, rewrite

LAYERS = "g (float[n, 64] x) => (float[n, 64] y) { a = Sin(x)  b = Relu(a)  y = Tanh(b) }"


def failed(jobs, model, step, **options):
    path = jobs.folder / "new" / "failure.zip"
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.run({"steps": [step], "verify": options}, jobs.file(model), jobs.output, reproduction=path)
    assert caught.value.code == "verification_failed"
    return caught.value.details, path


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        models = [onnx.load_from_string(archive.read(f"{name}.onnx")) for name in ("source", "result")]
        return *models, dict(np.load(io.BytesIO(archive.read("inputs.npz"))))


def operators(model):
    return [node.op_type for node in model.graph.node]


def assert_script_sees_it(path):
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(str(path), run_name="__main__")


def test_a_wrong_rule_is_shown_on_one_round_number(jobs, capsys):
    details, path = failed(jobs, LAYERS, WRONG_RELU)
    source, result, feed = unpacked(path)
    assert details["reproduction"] == {"path": str(path)}
    assert (operators(source), operators(result), feed["a"].size) == (["Relu"], ["Abs"], 1)
    assert feed["a"].item() == pytest.approx(round(feed["a"].item(), 2))
    old, new = (onnxruntime.InferenceSession(m.SerializeToString()).run(None, feed)[0] for m in (source, result))
    assert old == 0 < new
    assert_script_sees_it(path)
    assert "Output 'b' differs." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("graph", "step"),
    [
        ("g (float16[n] x) => (float16[n] y) { y = Abs(x) }", rewrite("Abs(x)", "Div(Abs(Mul(x, 60000.0)), 60000.0)")),
        ("g (bfloat16[n] x) => (bfloat16[n] y) { y = Relu(x) }", WRONG_RELU),
        ("g (string[n] file) => (string[?] y) { y = Concat <axis = 0> (file, file) }",
         rewrite("Concat(a, a, axis=0)", "a")),
        ("g (seq(float[2]) x) => (float[?] y) { y = ConcatFromSequence <axis = 0> (x) }",
         rewrite("ConcatFromSequence(s, axis=0)", "SequenceAt(s, 0)")),
    ],
    ids=["float16", "bfloat16", "strings", "a sequence"],
)  # fmt: skip
def test_the_script_shows_it_for_every_kind_of_value(jobs, graph, step):
    assert_script_sees_it(failed(jobs, graph, step)[1])


def test_a_result_that_stops_under_default_options_stops_the_script(jobs):
    graph = """<ir_version: 7, opset_import: ["": 10]>
        g (float[b, ?] x) => (float[b, ?] y) <int64[1] z = {0}, int64[1] e = {2}, int64[1] a = {1}> {
            s = Slice(x, z, e, a)  m = ReduceMean <axes = [1]> (s)  p = Sub(x, m)  y = Abs(p)
        }"""
    _, path = failed(jobs, graph, {"type": "rename_axes", "axes": {"x": {1: "t"}}})
    with pytest.raises(Exception, match="re-use buffer"):
        runpy.run_path(str(path), run_name="__main__")


def test_weights_are_packed_up_to_a_limit(jobs, monkeypatch):
    model = onnx.load(jobs.file("g (float[n, 256] x) => (float[n, 256] y) { y = MatMul(x, w) }"))
    weights = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    step = rewrite("MatMul(x, w)", "Gemm(x, w, transB=1)")
    source, _, feed = unpacked(path := failed(jobs, model, step)[1])
    assert np.array_equal(onnx.numpy_helper.to_array(source.graph.initializer[0]), weights)
    assert feed["x"].shape == (1, 256)
    path.unlink()
    monkeypatch.setattr(reproduction, "MAX_REPRODUCTION_BYTES", weights.nbytes)
    assert "the limit is 262,144" in failed(jobs, model, step)[0]["no_reproduction"]
    assert not path.exists()


def test_nodes_before_and_after_the_fault_are_dropped(tmp_path):
    def chain(middle):
        nodes = " ".join(f"v{i + 1} = {middle if i == 23 else 'Neg'}(v{i})" for i in range(40))
        graph = f"g (float[n] v0, float[n] z) => (float[n] w, float[n] v40) {{ w = Neg(z) {nodes} }}"
        return Snapshot(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {graph}'), tmp_path, 0)

    values = np.linspace(-3.14, 2.72, 50, dtype=np.float32)
    pair, _ = shrink(Counterexample(chain("Floor"), chain("Round"), {"v0": values, "z": values}))
    assert (operators(pair.example.source.proto), operators(pair.example.result.proto)) == (["Floor"], ["Round"])
    assert [value.size for value in pair.example.feed.values()] == [1]
    assert shrink(Counterexample(chain("Floor"), chain("Floor"), {"v0": values, "z": values})) is None


def test_nothing_is_written_unasked_or_over_a_model(jobs):
    assert "reproduction" not in jobs.refused(LAYERS, WRONG_RELU).details
    onnxmill.run({"steps": [EXACT_RELU]}, jobs.file(LAYERS), jobs.output, reproduction=jobs.folder / "a.zip")
    assert sorted(path.name for path in jobs.folder.rglob("*")) == ["out", "result.onnx", "source.onnx"]
    with pytest.raises(onnxmill.Error, match=r"must end in \.zip"):
        onnxmill.run({"steps": [WRONG_RELU]}, jobs.file(LAYERS), jobs.output, reproduction=jobs.file(LAYERS))


def test_a_place_that_cannot_be_written_does_not_hide_the_failure(jobs):
    (jobs.folder / "new").write_text("a file")
    assert "could not be written" in failed(jobs, LAYERS, WRONG_RELU)[0]["no_reproduction"]
