"""Judges a step that claims a `Budget`: on samples that it did not see, and as the result will be run."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import onnx

from onnxmill.core.budget import Accuracy, Budget
from onnxmill.core.claims import Claim
from onnxmill.core.errors import BudgetNotMet, NotVerifiable, listing
from onnxmill.core.evidence import OutputDifference, TrialSummary, Verification
from onnxmill.core.phrases import count
from onnxmill.core.sample_files import find_samples, spread
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.graph.protos import attribute_of, graphs_within, value_infos
from onnxmill.verify.comparison import Tolerance, difference
from onnxmill.verify.failure import blamed, failure
from onnxmill.verify.history import Attribution, History, Segment
from onnxmill.verify.inputs.search import NoTrial
from onnxmill.verify.metrics import MetricTally, chosen_outputs
from onnxmill.verify.running import Feed, FeedFailed, Spool, run_on
from onnxmill.verify.runtime import RunFailed
from onnxmill.verify.samples import Samples, retyped
from onnxmill.verify.saturation import saturating_layers
from onnxmill.verify.snapshot import Snapshot

MOST_SPOOLED_BYTES = 2**30
"""The source's outputs wait on disk, so that only one model is in memory at a time."""

_SAMPLES_FOR_EXACT_STEPS = 3
_MOST_TRIALS_LISTED = 16


class SourceFailed(Exception):
    def __init__(self, cause: RunFailed) -> None:
        super().__init__(str(cause))
        self.out_of_memory = cause.out_of_memory


def spooled_outputs(source: Snapshot, feeds: Sequence[Feed], outputs: Sequence[str]) -> Spool:
    """Run the source on as many of the feeds as there is room for."""
    spool = Spool()
    try:
        with closing(run_on(source, feeds)) as runs:
            for _, values in runs:
                spool.append({name: values[name] for name in outputs})
                if spool.bytes > MOST_SPOOLED_BYTES:
                    break
    except BaseException as error:
        spool.close()
        if isinstance(error, FeedFailed):
            raise error.of_the_source() from None
        raise SourceFailed(error) if isinstance(error, RunFailed) else error from None
    return spool


def ways_to_run(model: Snapshot) -> list[bool]:
    """Return the settings of `optimized` under which a model is judged.

    Users leave onnxruntime's optimizations on, and only then does it use its 8-bit kernels. But on a CPU it then
    computes much of a float16 model in float32, and it has no kernels for bfloat16.
    """
    graphs = graphs_within(model.proto.graph)
    nodes = [node for graph in graphs for node in graph.node]
    computed_with = {name for node in nodes if node.op_type not in ("Cast", "Gather") for name in node.input}
    types = {tensor.data_type for graph in graphs for tensor in graph.initializer if tensor.name in computed_with}
    types |= {
        value.type.tensor_type.elem_type for value in value_infos(model.proto.graph) if value.name in computed_with
    }
    types |= {attribute_of(node, "to").i for node in nodes if node.op_type == "Cast"}
    if onnx.TensorProto.BFLOAT16 in types:
        return [False]
    return [False, True] if onnx.TensorProto.FLOAT16 in types else [True]


def measure(
    source: Snapshot, result: Snapshot, feeds: Sequence[Feed], result_feeds: Sequence[Feed], budget: Budget
) -> tuple[Accuracy, list[OutputDifference]]:
    """Return the figures of the way to run the result that does worst. The source is run as it is written.

    Raises `SourceFailed` if the source does not load, and `RunFailed` or `FeedFailed` for the result.
    """
    outputs = chosen_outputs(budget, [value.name for value in source.proto.graph.output])
    tallies = {optimized: MetricTally(budget) for optimized in ways_to_run(result)}
    done, largest_gaps = 0, dict.fromkeys(outputs, 0.0)
    while done < len(feeds):
        with closing(spooled_outputs(source, feeds[done:], outputs)) as wanted:
            for optimized, tally in tallies.items():
                runs = run_on(result, result_feeds[done : done + len(wanted)], optimized=optimized)
                for index, (_, got) in enumerate(runs):
                    tally.add(got, want := wanted[index])
                    largest_gaps = {
                        name: max(gap, _largest_gap(got[name], want[name])) for name, gap in largest_gaps.items()
                    }
            done += len(wanted)
    worst = max(tallies.values(), key=MetricTally.strain)
    made_up, errors = feeds[0].summary.sample is None, worst.losses("relative_error")
    differences = [
        OutputDifference(tensor=name, absolute=_finite(gap), relative=_finite(errors.get(name, math.inf)))
        for name, gap in largest_gaps.items()
        if gap
    ]
    return Accuracy(budget=budget, samples=done, made_up=made_up, outputs=worst.estimates()), differences


def _largest_gap(got: Any, want: Any) -> float:
    found = difference(got, want, Tolerance())
    return 0 if found is None else math.inf if found.absolute is None else found.absolute


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def with_few_samples(options: VerifyOptions) -> VerifyOptions:
    """Beside a step with a budget the samples are many, and there for calibration. Exact steps need only a few."""
    few = spread(find_samples(options.samples), _SAMPLES_FOR_EXACT_STEPS)
    return options.model_copy(update={"samples": [str(file.path) for file in few]})


def verify_budgets(
    ends: Sequence[tuple[Snapshot, Snapshot, Segment]], saved: Snapshot, history: History, options: VerifyOptions
) -> list[Verification]:
    found = []
    for start, end, segment in ends:
        if segment.budget is not None:
            step = segment.steps[-1]
            # Even an exact edit can change which kernels run, so the saved file is judged wherever it can stand in.
            later = history.claims[step.position + 1 :]
            result = saved if all(claim == Claim(edits=claim.edits, caveats=claim.caveats) for claim in later) else end
            samples = Samples.of(options, history, step.position).held_out()
            found.append(_verify_budget(start, result, step, segment.budget, samples))
    return found


def _verify_budget(
    source: Snapshot, result: Snapshot, step: Attribution, budget: Budget, samples: Samples
) -> Verification:
    if (hazards := saturating_layers(result)) and not saturating_layers(source):
        raise failure(f"On x86 without VNNI, the 8-bit products of {listing(map(repr, hazards))} saturate.", step)
    try:
        feeds = samples.feeds(source)
    except (NoTrial, RunFailed) as error:
        return _unjudged(error)
    try:
        accuracy, differences = measure(source, result, feeds, retyped(feeds, result), budget)
    except SourceFailed as error:
        return _unjudged(error)
    except (FeedFailed, RunFailed) as error:
        if isinstance(error, RunFailed) and (error.out_of_memory or error.unsupported):
            problem = f"The source runs, but onnxruntime cannot run the result, to judge its budget: {error}."
            raise blamed(NotVerifiable(problem, details={"short_of_memory": error.out_of_memory}), step) from None
        shown_by = error.summary if isinstance(error, FeedFailed) else None
        raise failure(f"The source runs, but the result does not: {error}.", step, shown_by) from None
    accuracy.step = step.step
    if not accuracy.is_met:
        raise blamed(_missed(accuracy), step)
    return Verification(
        level="numeric",
        fidelity="budget",
        accuracy=[accuracy],
        trials=_summaries(feeds),
        differences=differences,
        warnings=list(_doubts(accuracy)),
    )


def _summaries(feeds: Sequence[Feed]) -> list[TrialSummary]:
    return [feed.summary for feed in feeds[:_MOST_TRIALS_LISTED]]


def _unjudged(error: Exception) -> Verification:
    return Verification(
        level="structure",
        reason=f"The budget was not judged, since the source does not run ({error}). Give verify.samples that suit it.",
        short_of_memory=getattr(error, "out_of_memory", False),
    )


def _missed(accuracy: Accuracy) -> BudgetNotMet:
    inputs = count(accuracy.samples, "made-up input" if accuracy.made_up else "sample")
    missed = [
        words for words, (_, _, found) in zip(accuracy.in_words(), accuracy.worst(), strict=True) if not found.is_met
    ]
    return BudgetNotMet(
        f"On {inputs} that the step did not see, {', and '.join(missed)}. "
        "Allow that much, or give more samples in verify.samples, so that those it learns from stand for the rest.",
        details={"accuracy": accuracy.model_dump(mode="json")},
    )


def _doubts(accuracy: Accuracy) -> Iterator[str]:
    if accuracy.made_up:
        yield "The budget was judged on made-up inputs, which may say little about real ones. Give verify.samples."
    for output, metric, found in accuracy.worst():
        if found.low is None or found.high is None:
            yield f"One sample cannot say how sure the {metric} of {output!r} is. Give more."
        elif found.limit is not None and found.low < found.limit < found.high:
            yield f"The {metric} of {output!r}, {found}, may be past the budget on other inputs. Give more samples."
