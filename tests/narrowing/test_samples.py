import numpy as np
import onnx
import pytest

import onnxmill
from tests.narrowing.support import cast, convolutional, language, model_of, perceptron, quantize, rows, tokens
from tests.support.models import floats

STATIC = quantize("static")
TWO_INPUTS = "g (float[n, 64] x, float[n, 8] z) => (float[n, 8] y) { a = MatMul(x, w)  y = Add(a, z) }"


def as_npz(folder, seed):
    np.savez_compressed(folder / f"{seed}.npz", x=rows(seed)["x"].astype(np.float64))


def as_unnamed_npz(folder, seed):
    np.savez(folder / f"{seed}.npz", rows(seed)["x"])


def as_npy(folder, seed):
    np.save(folder / f"{seed}.npy", np.asfortranarray(rows(seed)["x"]))


def as_test_data(folder, seed):
    (own := folder / f"test_data_set_{seed}").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(rows(seed)["x"], "stale"), own / "input_0.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(floats(2)), own / "output_0.pb")


@pytest.mark.parametrize(
    ("save", "entry"), [(as_npz, ""), (as_unnamed_npz, "**/*.npz"), (as_npy, "day*/?.npy"), (as_test_data, "*/test_*")]
)
def test_samples_are_found_in_each_form_among_other_files(mill, save, entry):
    root = mill.folder / "my [data]"
    for seed in range(8):
        (folder := root / f"day{seed % 2}").mkdir(parents=True, exist_ok=True)
        save(folder, seed)
    for clutter in ("._0.npz", "labels.txt"):
        (folder / clutter).write_text("no sample")
    report = mill.run(perceptron(), STATIC, samples=[str(root / entry)])
    assert (report.steps[0].samples, report.verification.accuracy[0].samples) == (6, 2)
    assert all(trial.sample.startswith("day") for trial in report.verification.trials)


def test_an_exact_step_tries_some_of_many_samples(mill):
    samples = mill.samples(lambda seed: {"x": floats(1 + seed % 2, 64, seed=seed)}, count=300)
    trials = mill.run(perceptron(), {"type": "infer_shapes"}, samples=[samples]).verification.trials
    assert len({trial.sample for trial in trials if trial.sample}) == 64


@pytest.mark.parametrize(
    ("arrays", "code", "words"),
    [
        ({"x": floats(64)}, "invalid_pipeline", "gives 'x' the shape [64], but it takes [n, 64]"),
        ({"xx": floats(2, 64)}, "unknown_name", "Did you mean 'x'"),
        ({"x": np.full((2, 64), "a")}, "invalid_pipeline", "do not fit its type"),
        ({"x": np.array([{}])}, "invalid_pipeline", "plain arrays"),
    ],
)
def test_one_sample_that_does_not_fit_is_named(mill, arrays, code, words):
    folder = mill.samples(rows)
    np.savez(f"{folder}/odd.npz", **arrays)
    message = mill.refused(code, perceptron(), STATIC, samples=[folder]).message
    assert "'odd.npz'" in message
    assert words in message


@pytest.mark.parametrize("token", [200, 201, 202, 203, 204])
def test_a_sample_on_which_the_source_fails_is_named_in_whichever_share_it_lands(mill, token):
    folder = mill.samples(tokens, count=3)
    np.savez(f"{folder}/odd.npz", ids=[[token]])
    error = mill.refused("invalid_pipeline", language(), STATIC | {"budget": {"relative_error": 9}}, samples=[folder])
    assert "does not run on sample 'odd.npz'" in error.message


@pytest.mark.parametrize("entry", ["", "*.npz"])
def test_a_folder_or_glob_without_samples_is_an_error(mill, entry):
    error = mill.refused("invalid_pipeline", perceptron(), STATIC, samples=[str(mill.folder / entry)])
    assert "finds no sample" in error.message


def test_verify_inputs_supplies_what_the_samples_lack(mill):
    model = model_of(TWO_INPUTS, w=(64, 8))
    assert "lacks 'z'" in mill.refused("invalid_pipeline", model, STATIC, samples=rows).message
    assert mill.run(model, STATIC, samples=rows, inputs={"z": {"value": 0}}).verification.fidelity == "budget"


def test_samples_follow_renames_and_cuts(mill):
    steps = [
        {"type": "rename_tensors", "names": {"x": "pixels"}},
        {"type": "extract", "inputs": ["b"]},
        {"type": "rename_tensors", "names": {"b": "features"}},
    ]
    report = mill.run(perceptron(), *steps, STATIC, samples=rows)
    assert (report.steps[-1].samples, report.verification.accuracy[0].made_up) == (9, False)
    zero_point = next(node for node in mill.result.graph.node if node.op_type == "QuantizeLinear").input[2]
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in mill.result.graph.initializer}
    assert stored[zero_point] == 0, "it was calibrated on what the Relu gives"


def test_samples_follow_an_edit_of_the_inputs(mill):
    def photo(seed):
        return {"x": np.float32(np.random.default_rng(seed).integers(256, size=(2, 3, 12, 12)) - 128) / 64}

    edit = {"type": "edit_inputs", "inputs": {"x": {"dtype": "uint8", "layout": "NHWC", "mean": [128], "std": [64]}}}
    report = mill.run(convolutional(), edit, STATIC, samples=photo)
    assert report.after.inputs[0].type == "uint8"
    assert report.verification.accuracy[0].outputs["y"]["relative_error"].value < 0.03


def test_variants_are_each_judged_by_their_own_budget(mill):
    onnx.save(perceptron(), mill.source)
    pipeline = {
        "steps": [{"type": "rename_tensors", "names": {"x": "pixels"}}],
        "variants": {"half": [cast()], "small": [STATIC]},
        "verify": {"samples": [mill.samples(rows)]},
    }
    report = onnxmill.run(pipeline, mill.source, mill.output)
    judged = [(each.step, each.samples) for result in report.results for each in result.verification.accuracy]
    assert (report.verification.fidelity, judged) == ("identical", [("cast", 3), ("quantize", 3)])
