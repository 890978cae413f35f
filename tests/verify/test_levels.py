import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnxmill
from tests.verify.jobs import ADD_TO_SUB, EXACT_RELU, INFER, WRONG_RELU, rewrite

RELU = "g (float[n, m] x) => (float[n, m] y) { y = Relu(x) }"
CUSTOM = "g (float[n] x) => (float[n] y) { r = Relu(x)  y = local.Unknown(r) }"
# The sine of a huge number turns the last digit of `t` into anything at all.
CHAOTIC = """g (float[n, 64] x) => (float[n, 64] y) {
    t = Tanh(x)
    huge = Constant<value = float {1e7}>()
    scaled = Mul(t, huge)
    y = Sin(scaled)
}"""
EXACT_TANH = rewrite("Tanh(x)", "Sub(Mul(Sigmoid(Add(x, x)), 2), 1)")


def test_an_unchanged_model_is_run_at_several_sizes_that_differ_between_axes(jobs):
    verification = jobs.run(RELU)
    assert (verification.level, verification.reason, verification.regions) == ("numeric", None, 0)
    first, second = (trial.sizes for trial in verification.trials[:2])
    assert len({first["n"], first["m"], second["n"], second["m"]}) == 4


@pytest.mark.parametrize("level", ["none", "structure"])
def test_a_low_level_does_not_run_the_models(jobs, level):
    verification = jobs.run(RELU, WRONG_RELU, level=level)
    assert verification.level == level
    assert "asked" in verification.reason


def test_structure_does_not_import_onnxruntime(jobs):
    pipeline = {"steps": [INFER], "verify": {"level": "structure"}}
    run = f"onnxmill.run({pipeline}, {str(jobs.file(RELU))!r}, {str(jobs.output)!r})"
    subprocess.run(
        [sys.executable, "-c", f"import sys, onnxmill; {run}; assert 'onnxruntime' not in sys.modules"], check=True
    )


def test_a_failure_names_the_step_the_rule_the_tensor_and_how_to_see_it_again(jobs):
    model = "g (float[n, 4] a, float[n, 4] b) => (float[n, 4] y) { s = Add(a, b)  y = Relu(s) }"
    error = jobs.refused(model, INFER, ADD_TO_SUB, EXACT_RELU)
    assert error.step == "rewrite"
    assert "rule 'mine' in step 2" in error.message
    assert error.details.pop("absolute") > 1
    assert error.details.pop("relative") > 0.5
    assert error.details == {"tensor": "s", "sizes": {"n": 2}, "seed": 0, "step_index": 1, "origin": "rule 'mine'"}


def test_auto_settles_for_structure_when_the_source_cannot_be_run(jobs):
    verification = jobs.run(CUSTOM, EXACT_RELU)
    assert (verification.level, verification.short_of_memory) == ("structure", False)
    assert "Unknown" in verification.reason


@pytest.mark.parametrize("level", ["regional", "numeric"])
def test_a_level_that_cannot_be_had_is_refused(jobs, level):
    assert "Unknown" in jobs.refused(CUSTOM, EXACT_RELU, level=level, code="not_verifiable").message


def test_a_result_for_which_the_runtime_has_no_kernel_is_not_verifiable(jobs):
    model = "g (double[n] x) => (double[n] y) { y = Sin(x) }"
    source = jobs.file(model)
    with pytest.raises(onnxmill.Error, match="kernel") as caught:
        jobs.compare(source, "g (double[n] x) => (double[n] y) { y = Asinh(x) }")
    assert caught.value.code == "not_verifiable"


def test_a_result_that_does_not_run_fails_and_names_the_rule(jobs):
    error = jobs.refused(RELU, rewrite("Relu(x)", "Max(x, Transpose(x))"))
    assert (error.step, error.details["origin"]) == ("rewrite", "rule 'mine'")


def test_amplified_rounding_is_regional_and_its_size_is_reported(jobs):
    verification = jobs.run(CHAOTIC, EXACT_TANH)
    assert verification.level == "regional"
    assert verification.differences[0].relative > 0.1
    jobs.refused(CHAOTIC, EXACT_TANH, level="numeric", code="not_verifiable")


def test_a_loose_tolerance_does_not_pass_a_fault_off_as_rounding(jobs):
    jobs.refused(CHAOTIC, rewrite("Tanh(x)", "Mul(Sub(Mul(Sigmoid(Add(x, x)), 2), 1), 1.01)"), rtol=0.05)


@pytest.mark.parametrize(
    "body",
    [
        "r = Relu(x)  one = Constant<value = float {1}>()  p = Add(r, one)  m = Neg(p)  y = Sqrt(m)",
        "r = Relu(x)  y = Sub(r, r)",
        "r = Relu(x)  zero = Constant<value = int64[1] {0}>()  y = Slice(r, zero, zero)",
    ],
    ids=["nan", "blind", "empty"],
)
def test_outputs_that_prove_nothing_are_not_numeric(jobs, body):
    verification = jobs.run(f"g (float[n] x) => (float[m] y) {{ {body} }}", EXACT_RELU)
    assert verification.level == "structure"
    assert "verify.samples" in verification.reason


def test_a_change_that_only_large_inputs_reach_is_judged_on_those(jobs):
    model = """g (float[n] x) => (float[n] y, float[n] z) <float far = {100}> {
        moved = Sub(x, far)  root = Sqrt(moved)  y = Sin(root)  z = Abs(x)
    }"""
    assert jobs.refused(model, rewrite("Sin(x)", "Cos(x)")).details["tensor"] == "y"
    assert jobs.run(model, rewrite("Sin(x)", "Neg(Sin(Neg(x)))")).level == "numeric"


def test_a_changed_value_that_is_always_nan_is_not_numeric(jobs):
    model = """g (float[n] x) => (float[n] y, float[n] z) {
        e = Cosh(x)  m = Cosh(e)  nan = Asin(m)  y = Add(nan, x)  z = Abs(x)
    }"""
    assert "rule 'mine'" in jobs.refused(model, ADD_TO_SUB, code="not_verifiable").message
    verification = jobs.run(model.replace("Add(nan, x)", "Gelu(nan)"), {"type": "convert_opset", "opset": 18}, opset=20)
    assert verification.level == "structure"
    assert "'y'" in verification.reason


@pytest.mark.parametrize(
    "model",
    [
        "g (float[n, m] x) => (int64[2] y) { y = Shape(x) }",
        "g () => (float[2] y) { c = Constant<value = float[2] {1, -2}>()  y = Relu(c) }",
        "g (float[n] x) => (float[n] x) { }",
    ],
)
def test_outputs_that_owe_nothing_to_arithmetic_on_inputs_are_still_numeric(jobs, model):
    assert jobs.run(model, INFER).level == "numeric"


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA bounds mappings only on Linux")
def test_a_source_too_large_for_memory_settles_for_structure(jobs):
    model = onnx.load(jobs.file("g (float[n, 32768] x) => (float[n, 32768] y) { y = MatMul(x, w) }"))
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[2**15, 2**15], data_location=1)
    weight.external_data.add(key="location", value="w.data")
    with (jobs.folder / "w.data").open("wb") as file:
        file.truncate(2**32)
    script = f"""
import resource, pathlib, onnxmill
from onnxmill.core import verify_options as options
from onnxmill.verify import history, verifier
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
path = pathlib.Path({str(jobs.file(model))!r})
no_steps = history.History(onnxmill.load(path), options.VerifyOptions())
no_steps.finish()
found = verifier.verify(path, path, options.VerifyOptions(), no_steps)
assert (found.level, found.short_of_memory) == ("structure", True), found
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_weights_are_used_where_they_lie_behind_links(jobs):
    """The layout of the Hugging Face cache."""
    model = onnx.load(jobs.file("g (float[n, 64] x) => (float[n, 64] y) { p = MatMul(x, w)  y = Relu(p) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype=np.float32), "w"))
    blobs, snapshot = jobs.folder / "blobs", jobs.folder / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    onnx.save(model, snapshot / "model.onnx", save_as_external_data=True, location="model.data")
    for name, blob in (("model.onnx", "aa"), ("model.data", "bb")):
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    (jobs.folder / "hard link").hardlink_to(blobs / "bb")
    assert jobs.run(snapshot / "model.onnx", EXACT_RELU).level == "numeric"
