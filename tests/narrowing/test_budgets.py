"""The verifier's judgement of a step with a budget, which may try to fool it."""

from typing import ClassVar, Literal

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.core.budget import Budget
from onnxmill.verify.metrics import MetricTally
from onnxmill.verify.snapshot import Snapshot
from tests.narrowing.support import cast, model_of, perceptron, quantize, rows
from tests.support.models import floats, parse


class Memorize(onnxmill.Step[onnxmill.StepReport]):
    """Gives the right answer on every sample that it was shown, and 0 on any other."""

    uses_samples: ClassVar[bool] = True
    type: Literal["memorize"] = "memorize"

    def apply(self, model, context):
        seen = [float(feed.values["x"][0]) for feed in context.samples.feeds(Snapshot.of(model))]
        model.graph = parse(f"""g (float[1] x) => (float[1] y) <float[{len(seen)}] seen = {{{str(seen)[1:-1]}}}> {{
            same = Equal(x, seen)  hits = Cast<to=1>(same)  known = ReduceMax(hits)  y = Mul(x, known)
        }}""").graph
        return onnxmill.StepReport(type=self.type, changed=True), onnxmill.Claim(fidelity=Budget(relative_error=0.1))


class Miscount(onnxmill.Step[onnxmill.StepReport]):
    """Hides a small fault in what it calls an exact preparation."""

    type: Literal["miscount"] = "miscount"

    def apply(self, model, context):
        relu = model.graph[1]
        relu.op_type, relu.attributes["alpha"] = "LeakyRelu", ir.AttrFloat32("alpha", 0.005)
        context.checkpoint(onnxmill.Claim())
        return onnxmill.StepReport(type=self.type, changed=True), onnxmill.Claim(fidelity=Budget(relative_error=0.5))


def test_a_step_is_judged_on_samples_that_it_did_not_see_even_if_each_is_there_twice(mill):
    identity = model_of("g (float[1] x) => (float[1] y) { y = Identity(x) }")
    samples = [mill.samples(lambda seed: {"x": np.float32([1 + seed % 8])}, count=16)]
    error = mill.refused("budget_not_met", identity, Memorize(), samples=samples)
    assert "On 2 samples that the step did not see, relative_error of 'y' is 1" in error.message
    assert error.step == "memorize"


def test_what_a_step_calls_exact_is_held_to_that(mill):
    assert mill.refused("verification_failed", perceptron(), Miscount()).step == "miscount"


@pytest.mark.parametrize("is_first", [True, False])
def test_a_budget_does_not_excuse_the_steps_beside_it(mill, is_first):
    rule = {"name": "leak", "match": "Relu(x)", "replace": "LeakyRelu(x, alpha=0.005)"}
    steps = [{"type": "rewrite", "rules": [rule]}, quantize("dynamic", budget={"relative_error": 0.5})]
    assert mill.refused("verification_failed", perceptron(), *steps[:: 1 if is_first else -1]).step == "rewrite"


def test_each_budget_is_reported_with_its_uncertainty(mill):
    budget = {"relative_error": 0.05, "cosine": 0.99, "top1": 0.8, "kl": 0.01}
    report = mill.run(perceptron(), quantize("weights", budget=budget), {"type": "simplify"}, cast(), samples=rows)
    first, second = report.verification.accuracy
    assert [(each.step, each.samples) for each in (first, second)] == [("quantize", 3), ("cast", 3)]
    assert {metric: found.limit for metric, found in first.outputs["y"].items()} == budget
    assert all(found.low <= found.value <= found.high for found in first.outputs["y"].values())
    assert onnxmill.Report.model_validate_json(report.model_dump_json()).verification == report.verification


def measured(got, want, **budget):
    tally = MetricTally(Budget(**budget))
    tally.add({"y": np.array(got)}, {"y": np.array(want)})
    return {metric: found.value for metric, found in tally.estimates()["y"].items()}


def test_the_metrics_have_their_textbook_values():
    found = measured([[0.5, 0.5], [0.9, 0.1]], [[0.5, 0.5], [0.2, 0.8]])
    assert found["relative_error"] == pytest.approx(np.sqrt(0.98 / 1.18))
    assert found["cosine"] == pytest.approx((1 + 0.26 / np.sqrt(0.82 * 0.68)) / 2)
    assert found["top1"] == 0.5
    assert found["kl"] == pytest.approx((0.2 * np.log(0.2 / 0.9) + 0.8 * np.log(8)) / 2)
    assert measured(np.log([[0.9, 0.1]]) + 7, np.log([[0.2, 0.8]]))["kl"] == pytest.approx(2 * found["kl"])


def test_the_classes_may_lie_along_another_axis():
    want, got = floats(1, 3, 4, 4), floats(1, 3, 4, 4) + floats(1, 1, 4, 4, seed=1) * 9
    assert measured(got, want, axis=1)["top1"] == 1 > measured(got, want)["top1"]
    assert measured([[[2.0], [1.0]]], [[[1.0], [2.0]]])["top1"] == 0


def test_only_the_source_may_be_infinite():
    assert set(measured([[np.nan, 1]], [[0.0, 1]]).values()) == set(measured([[1.0]], [[1.0, 1]]).values()) == {None}
    assert measured([[-np.inf, 1, 2]], [[-np.inf, 1, 2]]) == {"relative_error": 0, "cosine": 1, "top1": 1, "kl": 0}
    assert measured([[9.0, 1, 2]], [[-np.inf, 1, 2]])["top1"] == 0


def test_labels_are_judged_though_the_budget_names_only_an_error():
    tally = MetricTally(Budget(relative_error=0.1))
    tally.add({"label": np.array([1, 2, 3, 4])}, {"label": np.array([1, 2, 3, 5])})
    assert not tally.estimates()["label"]["top1"].is_met


def test_a_limit_that_nothing_could_break_is_refused():
    with pytest.raises(onnxmill.Error, match="single numbers"):
        measured([[0.1], [0.9]], [[0.9], [0.1]], top1=0.9)


def test_the_interval_holds_the_true_error_about_19_times_in_20():
    random, hits = np.random.default_rng(0), 0
    for _ in range(200):
        tally = MetricTally(Budget(), ["relative_error"])
        for size in np.sqrt(random.uniform(0.5, 1.5, 8)):
            tally.add({"y": np.full(1, 1 + size / 10)}, {"y": np.ones(1)})
        found = tally.estimates()["y"]["relative_error"]
        hits += found.low < 0.1 < found.high
    assert 180 <= hits <= 198


def test_a_result_that_would_saturate_is_refused_on_any_processor(mill, monkeypatch):
    monkeypatch.setattr("onnxmill.steps.quantize.quantizing.LARGEST_SAFE_WEIGHT", 127)
    step = quantize("dynamic", signed=True, budget={"relative_error": 5})
    assert "without VNNI" in mill.refused("verification_failed", perceptron(), step).message


def test_a_long_step_says_what_it_is_doing_and_can_be_stopped_there(mill):
    def stop(doing):
        if doing.startswith("Measuring sensitivity 2 of 3"):
            raise KeyboardInterrupt

    onnx.save(perceptron(), mill.source)
    with pytest.raises(KeyboardInterrupt):
        onnxmill.run({"steps": [quantize("dynamic")]}, mill.source, mill.output, activity=stop)
    assert list(mill.folder.iterdir()) == [mill.source]
