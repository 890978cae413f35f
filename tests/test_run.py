import subprocess
import sys

import onnx
import onnx_ir as ir
import pytest

import onnxmill
from tests.support.models import assert_same_outputs, floats, op_types, parse, shape_of, write
from tests.support.zoo import zoo_path

TEXT = "g (float[n,2] a, float[n,2] b) => (float[n,2] y) { sum = Add (a, b) y = Relu (sum) }"
STEPS = [
    {"type": "infer_shapes"},
    {"type": "rename_axes", "names": {"n": "rows"}},
    {"type": "convert_opset", "opset": 13},
    {"type": "rewrite", "rules": [{"name": "clamp", "match": "Relu(x)", "replace": "Max(x, 0)"}]},
]
WRONG = {"steps": [{"type": "rewrite", "rules": [{"name": "wrong", "match": "Add(a, b)", "replace": "Sub(a, b)"}]}]}


@pytest.fixture
def source(tmp_path):
    return write(parse(TEXT), tmp_path / "in.onnx")


def test_a_run_reports_its_steps_its_evidence_and_both_models(source, tmp_path):
    stages = []
    output = tmp_path / "new" / "out.onnx"
    report = onnxmill.run({"steps": STEPS}, source, output, progress=lambda *stage: stages.append(stage))
    assert [(step.type, step.changed) for step in report.steps] == [(step["type"], True) for step in STEPS]
    assert report.verification.level == "numeric"
    assert (report.before.opsets, report.after.opsets) == ({"ai.onnx": 18}, {"ai.onnx": 13})
    assert report.after.operators == {"Add": 1, "Max": 1}
    assert report.after.inputs[0].model_dump() == {"name": "a", "type": "float32", "shape": ["rows", 2]}
    assert (report.before.bytes, report.after.bytes) == (source.stat().st_size, output.stat().st_size)
    assert stages == [("load", None), *(("transform", index) for index in range(4)), ("save", None), ("verify", None)]
    assert onnxmill.Report.model_validate_json(report.model_dump_json()).steps[1].renamed == {"n": "rows"}
    assert_same_outputs(source, output, {"a": floats(3, 2), "b": floats(3, 2, seed=1)})


def test_a_result_that_fails_never_reaches_its_destination(source, tmp_path):
    (tmp_path / "old.onnx").write_bytes(b"earlier result")
    for output in (tmp_path / "new" / "out.onnx", tmp_path / "old.onnx"):
        with pytest.raises(onnxmill.Error) as caught:
            onnxmill.run(WRONG, source, output)
        assert (caught.value.code, caught.value.step) == ("verification_failed", "rewrite")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.onnx", "old.onnx"]
    assert (tmp_path / "old.onnx").read_bytes() == b"earlier result"


def test_a_model_can_be_replaced_by_its_result(source):
    onnxmill.run({"steps": STEPS}, source, source)
    assert op_types(onnxmill.load(source)) == ["Add", "Max"]


@pytest.mark.parametrize(
    ("name", "code"), [("", "write_failed"), ("in.onnx/x", "write_failed"), ("x.json", "invalid_pipeline")]
)
def test_an_output_that_cannot_be_written(source, tmp_path, name, code):
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.run({"steps": []}, source, tmp_path / name)
    assert caught.value.code == code


def test_a_pipeline_is_an_onnx_ir_pass():
    model = parse(TEXT)
    assert ir.passes.Sequential(onnxmill.Pipeline(steps=STEPS).as_pass())(model).modified
    assert (op_types(model), shape_of(model, "sum")) == (["Add", "Max"], ["rows", 2])


def test_the_same_source_and_pipeline_give_the_same_bytes_in_any_process(tmp_path, monkeypatch):
    steps = [{"type": "infer_shapes"}, {"type": "convert_opset", "opset": 13}, {"type": "simplify"}]
    pipeline = {"steps": steps, "verify": {"level": "none"}, "save": {"weights": "external"}}
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        script = f"import sys, onnxmill; onnxmill.run({pipeline}, *sys.argv[1:])"
        subprocess.run([sys.executable, "-c", script, zoo_path("llama_op23"), tmp_path / seed / "m.onnx"], check=True)
    first, second = ({path.name: path.read_bytes() for path in (tmp_path / seed).iterdir()} for seed in "12")
    assert first == second and len(first) == 2


def test_a_step_reads_a_small_tensor_from_external_data(tmp_path):
    model = parse("g (float[n,2] x) => (float[n,1] y) <int64[1] last = {-1}> { y = ReduceMean (x, last) }")
    model.graph.initializers["last"].const_value = ir.tensor([-1], name="last")
    source = write(model, tmp_path / "in.onnx", save_as_external_data=True, size_threshold=0)
    report = onnxmill.run({"steps": [{"type": "convert_opset", "opset": 17}]}, source, tmp_path / "out.onnx")
    assert report.verification.level == "numeric"
    assert onnx.helper.get_node_attr_value(onnx.load(tmp_path / "out.onnx").graph.node[0], "axes") == [-1]


def test_every_public_name_exists_and_importing_the_package_loads_no_engine():
    assert all(callable(getattr(onnxmill, name)) for name in onnxmill.__all__)
    script = "import sys, onnxmill; onnxmill.Pipeline, onnxmill.Report; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
