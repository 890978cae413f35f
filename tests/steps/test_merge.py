import numpy as np
import onnx
import pytest

import onnxmill
from onnxmill.steps.merge import Merge
from tests.support.models import floats, run_model
from tests.verify.jobs import Jobs

BODY = "g (float[N, 2, 3] input) => (float[N, 2, 3] output) { t = Relu(input) output = Neg(t) }"
HEAD = "g (float[B, 2, 3] input) => (float[B, 2, 3] output) { t = Softmax<axis = 1>(input) output = Exp(t) }"
X = floats(4, 2, 3)


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)


def merge(jobs, second, opset=18, **options):
    return {"type": "merge", "model": str(jobs.file(second, "head.onnx", opset)), **options}


def merged(jobs, first, step, opset=18, **verify):
    report = onnxmill.run({"steps": [step], "verify": verify}, jobs.file(first, opset=opset), jobs.output)
    assert (report.verification.level, report.verification.caveats) == ("numeric", [])
    onnx.checker.check_model(jobs.output, full_check=True)
    return report.steps[0], {value.name: value.shape for value in (*report.after.inputs, *report.after.outputs)}


def test_a_head_at_another_opset_keeps_its_meaning(jobs):
    step, ends = merged(jobs, BODY, merge(jobs, HEAD, 11, connect={"input": "output"}))
    assert (step.position, step.converted, ends) == (
        "after",
        {"second": 11},
        {"input": ["N", 2, 3], "output": ["N", 2, 3]},
    )
    (want,) = run_model(jobs.folder / "head.onnx", {"input": -np.maximum(X, 0)})
    np.testing.assert_allclose(run_model(jobs.output, {"input": X})[0], want, rtol=1e-5)


def test_a_model_goes_before_where_the_names_say_so(jobs):
    prepare = "g (uint8[B, 2, 3] raw) => (float[B, 2, 3] t) { t = Cast<to = 1>(raw) }"
    np.savez(jobs.folder / "raw.npz", raw=np.ones((7, 2, 3), np.uint8))
    step = merge(jobs, prepare, connect={"input": "t"})
    report, ends = merged(jobs, HEAD.replace("B", "N"), step, opset=11, samples=[str(jobs.folder / "raw.npz")])
    assert (report.position, report.converted, ends) == (
        "before",
        {"source": 11},
        {"raw": ["N", 2, 3], "output": ["N", 2, 3]},
    )
    np.testing.assert_allclose(run_model(jobs.output, {"raw": np.ones((1, 2, 3), np.uint8)})[0], np.exp(1 / 6), 1e-5)


def test_models_side_by_side_keep_their_tensors_axes_and_functions_apart(jobs):
    model = """g (float[N] x) => (float[N] y) {{ y = local.f(x) }}
        <domain: "local", opset_import: ["": 18]> f (a) => (b) {{ b = {}(a) }}"""
    step, ends = merged(jobs, model.format("Neg"), merge(jobs, model.format("Abs")))
    assert ends == {"x": ["N"], "head_x": ["head_N"], "y": ["N"], "head_y": ["head_N"]}
    assert (step.renamed_functions, "add it to `connect`" in step.warnings[0]) == ({"f": "head_f"}, True)
    outputs = run_model(jobs.output, {"x": np.float32([1]), "head_x": np.float32([2, -3])})
    assert [output.tolist() for output in outputs] == [[-1], [2, 3]]
    step, ends = merged(jobs, model.format("Neg"), merge(jobs, model.format("Abs"), connect={"x": "x"}))
    assert (step.position, ends) == ("beside", {"x": ["N"], "y": ["N"], "head_y": ["N"]})


def test_a_static_end_fixes_the_axis_that_it_meets(jobs):
    step, ends = merged(jobs, BODY, merge(jobs, HEAD.replace("B", "1"), connect={"input": "output"}))
    assert (ends["input"], step.warnings[0][:26]) == ([1, 2, 3], "The axis 'N' is fixed at 1")


def test_weights_files_of_one_name_in_two_folders_stay_apart(jobs):
    paths = []
    for seed, folder in enumerate([jobs.folder / "a", jobs.folder / "b"]):
        model = onnx.load(jobs.file("g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(floats(64, 64, seed=seed), "w"))
        folder.mkdir()
        onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.data")
        paths.append(folder / "m.onnx")
    pipeline = jobs.folder / "b" / "pipeline.yaml"
    pipeline.write_text("steps: [{type: merge, model: m.onnx, connect: {x: y}}, {type: infer_shapes}]")
    assert onnxmill.run(pipeline, paths[0], jobs.output).verification.level == "numeric"
    want = floats(1, 64) @ floats(64, 64, seed=0) @ floats(64, 64, seed=1)
    np.testing.assert_allclose(run_model(jobs.output, {"x": floats(1, 64)})[0], want, atol=1e-3)


@pytest.mark.parametrize(
    ("second", "connect", "code", "words"),
    [
        (
            HEAD.replace("float", "double"),
            "output",
            "shape_conflict",
            "is float32 [N, 2, 3], and 'input' of 'head.onnx' takes float64",
        ),
        (HEAD.replace("2, 3", "2, 4"), "output", "shape_conflict", "'output' of the source is float32 [N, 2, 3], and"),
        (HEAD.replace("2, 3", "K, K"), "output", "shape_conflict", "takes float32 [B, K, K]"),
        (HEAD, "t", "unknown_name", "The source has no output 't'"),
    ],
    ids=range(4),
)
def test_ends_that_do_not_meet_are_both_named(jobs, second, connect, code, words):
    assert words in jobs.refused(BODY, merge(jobs, second, connect={"input": connect}), code=code).message


def test_a_second_model_that_is_not_there_is_named(jobs):
    error = jobs.refused(BODY, {"type": "merge", "model": str(jobs.folder / "none.onnx")}, code="source_not_found")
    assert (error.step, error.message[:33]) == ("merge", "The second model cannot be loaded")


def test_a_join_that_only_relabels_the_opset_fails(jobs, monkeypatch):
    def relabel(side, opset, warnings):
        side.model.opset_imports[""] = opset
        return False

    monkeypatch.setattr("onnxmill.steps.merge.joining.bring_to_opset", relabel)
    error = jobs.refused(BODY, Merge.parse(merge(jobs, HEAD, 11, connect={"input": "output"})))
    assert (error.step, error.message[:27]) == ("merge", "The output 'output' differs")
