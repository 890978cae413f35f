"""Measures candidate models against their source, on the samples that a step may see."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator, Sequence

from onnxmill.core.budget import Budget, Metric
from onnxmill.core.errors import NotVerifiable
from onnxmill.verify.accuracy import SourceFailed, spooled_outputs, ways_to_run
from onnxmill.verify.inputs.search import NoTrial
from onnxmill.verify.metrics import MetricTally, chosen_outputs
from onnxmill.verify.running import Feed, FeedFailed, run_on
from onnxmill.verify.runtime import RunFailed
from onnxmill.verify.samples import Samples, retyped
from onnxmill.verify.snapshot import Snapshot

MOST_CALIBRATION_SAMPLES = 256
MOST_SEARCH_SAMPLES = 64
MARGIN = 1.645 * math.sqrt(2)
"""In standard errors. Both the search's and the held-out samples err, and the budget should hold 19 times in 20."""

_SEARCH_SHARE = 3


class Bench:
    """Calibration flatters a model on its own samples, so the search has others, where there are enough."""

    def __init__(
        self, source: Snapshot, feeds: Sequence[Feed], budget: Budget, say: Callable[[str], object], calibrates: bool
    ) -> None:
        self.budget, self.say = budget, say
        searched = min(-(-len(feeds) // _SEARCH_SHARE) if calibrates else len(feeds), MOST_SEARCH_SAMPLES)
        self.calibration = feeds[searched : searched + MOST_CALIBRATION_SAMPLES] or feeds
        self._feeds = feeds[:searched]
        self.samples = min(len(feeds), searched + MOST_CALIBRATION_SAMPLES * calibrates)
        """How many it uses, for calibration and for the search together."""
        say("Running the source")
        outputs = chosen_outputs(budget, [value.name for value in source.proto.graph.output])
        self._wanted = spooled_outputs(source, self._feeds, outputs)

    def tally(
        self, model: Snapshot, metrics: Collection[Metric], samples: Sequence[int], *, optimized: bool = False
    ) -> MetricTally:
        tally, feeds = MetricTally(self.budget, metrics), retyped(self._feeds, model)
        try:
            runs = run_on(model, (feeds[index] for index in samples), optimized=optimized)
            for (_, got), index in zip(runs, samples, strict=True):
                tally.add(got, self._wanted[index])
        except (RunFailed, FeedFailed) as error:
            details = {"short_of_memory": getattr(error, "out_of_memory", False)}
            raise NotVerifiable(
                f"The source runs, but onnxruntime does not run it with narrower types: {error}. "
                "Name the node in keep_float.",
                details=details,
            ) from None
        return tally

    def judge(self, model: Snapshot) -> MetricTally:
        """Measure as the verifier will, and return the way to run the model that does worst."""
        tallies = []
        for optimized in ways_to_run(model):
            tallies.append(self.tally(model, self.budget.limits, range(len(self._wanted)), optimized=optimized))
            if not is_within(tallies[-1]):
                break
        return max(tallies, key=lambda tally: tally.strain(MARGIN))

    def close(self) -> None:
        self._wanted.close()


def is_within(tally: MetricTally) -> bool:
    return tally.strain(MARGIN) <= 1


@contextlib.contextmanager
def bench_for(
    source: Snapshot, samples: Samples, budget: Budget, say: Callable[[str], object], *, calibrates: bool
) -> Iterator[Bench | str]:
    """Yield the bench, or the reason why the source cannot be run."""
    try:
        bench = Bench(source, samples.feeds(source), budget, say, calibrates)
    except (NoTrial, RunFailed, SourceFailed) as error:
        if getattr(error, "out_of_memory", False):
            problem = f"The source is too large to run in the memory at hand: {error}."
            raise NotVerifiable(problem, details={"short_of_memory": True}) from None
        reason = str(error)
    else:
        try:
            yield bench
        except FeedFailed as error:
            raise error.of_the_source() from None
        except RunFailed as error:
            problem = f"The source's inner values cannot be measured: {error}."
            raise NotVerifiable(problem, details={"short_of_memory": error.out_of_memory}) from None
        finally:
            bench.close()
        return
    yield reason


def unmeasured(reason: str, *, is_required: bool) -> str:
    """Return the warning for a step that must go on blind, or raise if it cannot."""
    problem = f"No accuracy can be measured, since onnxruntime does not run the source ({reason})."
    if is_required:
        raise NotVerifiable(f"{problem} If it needs particular inputs, give them in verify.samples.")
    return f"{problem} The result rests on rules alone."
