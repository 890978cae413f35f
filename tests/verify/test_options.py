import numpy as np
import pytest

from tests.verify.jobs import EXACT_RELU, WRONG_RELU, rewrite

RELU = "g (float[n, m] x) => (float[n, m] y) { y = Relu(x) }"
TWO = "g (float[n, 4] x, int32[n] k) => (float[n, 4] y, int32[n] z) { y = Relu(x)  z = Neg(k) }"
ONLY_37 = "g (float[n, m] x) => (float[n, 37] y) <int64[2] to = {0, 37}> { r = Reshape(x, to)  y = Relu(r) }"
RENAMES = [{"type": "rename_tensors", "names": {"x": "pixels"}}, {"type": "rename_axes", "names": {"m": "width"}}]
CLIPPED = rewrite("Relu(x)", "Clip(x, 0, 500)")


def sample(jobs, name="real.npz", **arrays):
    np.savez(jobs.folder / name, **arrays)
    return str(jobs.folder / name)


def test_tolerances_are_obeyed(jobs):
    slightly_off = rewrite("Relu(x)", "Mul(Max(x, 0), 1.01)")
    jobs.refused(RELU, slightly_off)
    assert jobs.run(RELU, slightly_off, rtol=0.02).level == "numeric"
    assert jobs.run(RELU, slightly_off, atol=1, inputs={"x": {"low": -50, "high": 50}}).level == "numeric"
    jobs.refused(RELU, slightly_off, atol=1)
    jobs.refused(RELU, rewrite("Relu(x)", "Div(Mul(Max(x, 0), 0.3), 0.3)"), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["m", "width"])
def test_axis_sizes_are_tried_under_either_name(jobs, name):
    verification = jobs.run(RELU, *RENAMES, axis_sizes={name: [4, 0, 9, 2], "n": [6]})
    assert [trial.sizes for trial in verification.trials] == [{"n": 6, "width": size} for size in (4, 0, 9, 2)]


def test_axis_sizes_reach_a_model_that_no_guess_does(jobs):
    assert jobs.run(ONLY_37, EXACT_RELU, axis_sizes={"m": [37]}).level == "numeric"


@pytest.mark.parametrize("name", ["x", "pixels"])
@pytest.mark.parametrize("given", [{"value": 600}, {"value": [[1, 600]]}, {"low": 400, "high": 700}])
def test_given_values_are_fed_under_either_name(jobs, name, given):
    assert jobs.run(RELU, *RENAMES, EXACT_RELU, inputs={name: given}).level == "numeric"
    jobs.refused(RELU, *RENAMES, CLIPPED, inputs={name: given})


def test_a_given_value_overrides_a_default(jobs):
    model = "g (float[n] x, float gain) => (float[n] y) <float gain = {1}> { s = Mul(x, gain)  y = Relu(s) }"
    small = {"x": {"low": -1, "high": 1}}
    assert jobs.run(model, CLIPPED, inputs=small).level == "numeric"
    jobs.refused(model, CLIPPED, inputs=small | {"gain": {"value": 1e4}})


@pytest.mark.parametrize("name", ["x", "pixels"])
def test_a_sample_is_tried_before_made_up_inputs(jobs, name):
    samples = [sample(jobs, **{name: np.array([[1.0, 600.0]])})]
    assert jobs.refused(RELU, *RENAMES, CLIPPED, samples=samples).details["sample"] == "real.npz"


def test_samples_at_two_sizes_replace_the_plain_trials_but_not_the_aimed_ones(jobs):
    samples = [sample(jobs, f"{n}.npz", x=np.full((n, 2), n)) for n in (1, 2)]
    jobs.refused(RELU, WRONG_RELU, samples=samples)
    verification = jobs.run(RELU, EXACT_RELU, samples=samples)
    assert (verification.level, [trial.sample for trial in verification.trials]) == ("numeric", ["1.npz", "2.npz"])


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"rtol": -1}, "invalid_pipeline", "rtol"),
        ({"atol": float("nan")}, "invalid_pipeline", "atol"),
        ({"axis_sizes": {"n": []}}, "invalid_pipeline", "axis_sizes"),
        ({"axis_sizes": {"nn": [1]}}, "unknown_name", "Did you mean 'n'"),
        ({"axis_sizes": {"n": [10**12]}}, "limit_exceeded", "elements"),
        ({"inputs": {"xx": {"value": 1}}}, "unknown_name", "Did you mean 'x'"),
        ({"inputs": {"x": {"low": 1}}}, "invalid_pipeline", "both"),
        ({"inputs": {"x": {"low": 2, "high": 1}}}, "invalid_pipeline", "below"),
        ({"inputs": {"x": {"value": "one"}}}, "invalid_pipeline", "float32"),
        ({"inputs": {"x": {"value": [1, 2]}}}, "invalid_pipeline", "takes [n, 4]"),
        ({"inputs": {"x": {"value": [[1], [2, 3]]}}}, "invalid_pipeline", "unequal"),
        ({"inputs": {"k": {"value": 1.5}}}, "invalid_pipeline", "int32"),
        ({"inputs": {"k": {"low": 0, "high": 2**40}}}, "invalid_pipeline", "int32"),
        ({"inputs": {"k": {"low": 0.1, "high": 0.9}}}, "invalid_pipeline", "no integer"),
        ({"samples": ["absent.npz"]}, "invalid_pipeline", "No such file"),
    ],
)
def test_a_bad_option_is_an_error(jobs, options, code, words):
    assert words in jobs.refused(TWO, code=code, **options).message


def test_sizes_at_which_the_source_does_not_run_are_an_error(jobs):
    assert "m=5" in jobs.refused(ONLY_37, axis_sizes={"m": [37, 5]}, code="invalid_pipeline").message


def test_sizes_that_contradict_a_fixed_axis_are_an_error(jobs):
    fix = {"type": "fix_axes", "sizes": {"m": 8}}
    assert "fixes it at 8" in jobs.refused(RELU, fix, axis_sizes={"m": [3]}, code="invalid_pipeline").message


@pytest.mark.parametrize(
    ("arrays", "code", "words"),
    [
        ({"x": np.ones((2, 4))}, "invalid_pipeline", "lacks 'k'"),
        ({}, "invalid_pipeline", "no array"),
        ({"x": np.ones((2, 5)), "k": np.ones(2)}, "invalid_pipeline", "takes [n, 4]"),
        ({"arr_0": np.ones((2, 4))}, "unknown_name", "It has: 'x', 'k'"),
        ({"x": np.array([{"pickled": True}])}, "invalid_pipeline", "plain arrays"),
    ],
)
def test_a_bad_sample_is_an_error(jobs, arrays, code, words):
    assert words in jobs.refused(TWO, samples=[sample(jobs, **arrays)], code=code).message


def test_one_array_for_two_inputs_is_an_error(jobs):
    np.save(jobs.folder / "x.npy", np.ones((2, 4)))
    assert "numpy.savez" in jobs.refused(TWO, samples=[str(jobs.folder / "x.npy")], code="invalid_pipeline").message
