"""Several results from one pipeline."""

import numpy as np
import pytest

import onnxmill
from tests.support.layered import LAYER_BYTES, layered_feed, layered_model, run_by_name
from tests.verify.jobs import INFER, Jobs, rewrite

STATIC = {
    "prefill": [{"type": "fix_axes", "sizes": {"batch": 1, "seq": 5, "past": 1}}, {"type": "simplify"}],
    "decode": [{"type": "fix_axes", "sizes": {"batch": 1, "seq": 1, "past": 6}}, {"type": "split", "parts": 2}],
}


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)


def run(jobs, steps, variants, **rest):
    return onnxmill.run({"steps": steps, "variants": variants, **rest}, jobs.file(layered_model(2)), jobs.output)


def test_variants_and_their_parts_lie_beside_the_result_over_one_copy_of_the_weights(jobs):
    np.savez(jobs.folder / "prompt.npz", **layered_feed(2, seq=5, past=1))
    given = {"samples": [str(jobs.folder / "prompt.npz")], "axis_sizes": {"seq": [2, 3]}}
    report = run(jobs, [INFER], STATIC, save={"weights": "external"}, verify=given)
    assert [
        (result.name, result.kind, result.verification and result.verification.level) for result in report.results
    ] == [
        ("prefill", "variant", "numeric"),
        ("decode", "variant", "numeric"),
        ("decode.part1", "part", None),
        ("decode.part2", "part", None),
    ]
    assert [any(trial.sample for trial in result.verification.trials) for result in report.results[:2]] == [True, False]
    assert (report.after.inputs[0].shape[1], report.results[0].after.inputs[0].shape[1]) == ("seq", 5)
    assert sum(file.stat().st_size for file in jobs.output.parent.glob("*.data")) == 2 * LAYER_BYTES
    feed = layered_feed(2, seq=1, past=6)
    got, want = (run_by_name(jobs.output.with_name(name), feed) for name in ("result.decode.onnx", "result.onnx"))
    np.testing.assert_array_equal(got["logits"], want["logits"])


def test_a_new_weight_that_two_variants_make_alike_is_stored_once(jobs):
    negated = rewrite(
        "MatMul(x, w)", "Neg(MatMul(x, const(-value(w), like=w)))", where="is_const(w) and value(w)[0][0] > 0"
    )
    report = run(jobs, [], {"a": [negated], "b": [negated]}, save={"weights": "external"})
    new_bytes = report.results[0].steps[0].rules[0].matches * LAYER_BYTES // 2
    assert sum(file.stat().st_size for file in jobs.output.parent.glob("*.data")) == 2 * LAYER_BYTES + new_bytes


def test_one_wrong_variant_is_named_and_nothing_is_written(jobs):
    with pytest.raises(onnxmill.Error, match=r"^In the variant 'bad': .* step 2 \(rewrite\)") as caught:
        run(jobs, [INFER], {"good": [{"type": "simplify"}], "bad": [rewrite("Tanh(x)", "Sin(x)")]})
    assert (caught.value.code, caught.value.details["variant"]) == ("verification_failed", "bad")
    assert not list(jobs.output.parent.iterdir())


def test_a_variant_is_no_better_verified_than_the_shared_steps(jobs):
    rough = rewrite("Sigmoid(x)", "Add(Sigmoid(x), 0.001)", approximate=True)
    report = run(jobs, [rough], {"named": [{"type": "set_metadata", "doc_string": "x"}]}, verify={"atol": 0.1})
    assert report.results[0].verification.fidelity == "loosened"


@pytest.mark.parametrize("names", [["../x"], ["a.b"], ["part1"], ["a", "A"], [""], ["a\n"]], ids=repr)
def test_a_variants_name_must_suit_a_file(names):
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.Pipeline.parse({"steps": [], "variants": {name: [INFER] for name in names}})
    assert caught.value.code == "invalid_pipeline"
