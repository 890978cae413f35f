"""Judges one model's outputs against another's, whoever made them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from onnxmill.core.budget import Accuracy, Budget
from onnxmill.core.errors import InvalidPipeline, NotVerifiable, listing
from onnxmill.core.evidence import TrialSummary
from onnxmill.core.sample_files import SamplePaths, entries_of
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.verify.accuracy import SourceFailed, measure
from onnxmill.verify.failure import describe_trial
from onnxmill.verify.inputs.search import NoTrial
from onnxmill.verify.metrics import chosen_outputs, relative_error
from onnxmill.verify.running import Feed, FeedFailed, flattened, inner_values
from onnxmill.verify.runtime import RunFailed
from onnxmill.verify.samples import Samples, retyped
from onnxmill.verify.saturation import saturating_layers
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot

DEFAULT_ERROR = 1e-3

_PathLike = str | os.PathLike[str]
_MOST_SAMPLES_TRACED = 4


class Divergence(BaseModel):
    """The first value that both models compute under one name, and that is too far apart."""

    tensor: str
    operator: str
    """That of the node which makes it in the second model."""
    relative_error: float | None
    """None if the shapes differ, or a finite element is no longer so."""
    threshold: float
    trial: TrialSummary


class ModelComparison(Accuracy):
    within_budget: bool
    first_divergence: Divergence | None
    saturating_layers: list[str]
    """The second model's 8-bit layers that can go wrong on x86 without VNNI, whatever was measured here."""


def compare(
    a: _PathLike,
    b: _PathLike,
    *,
    samples: SamplePaths = (),
    budget: Mapping[str, Any] | None = None,
) -> ModelComparison:
    """Measure the outputs of the model at `b`, run as users run it, against those of the one at `a`.

    Without `samples`, inputs are made up. Without a `budget`, a relative error of 0.001 is allowed.
    """
    options = VerifyOptions.parse({"samples": entries_of(samples)})
    limits = Budget.parse(budget or {}).or_default(DEFAULT_ERROR)
    first, second = Snapshot.as_loaded(Path(a)), Snapshot.as_loaded(Path(b))
    _require_same_interface(Scope.main(first), Scope.main(second), limits)
    try:
        feeds = Samples.for_model(options, first).feeds(first)
    except (NoTrial, RunFailed) as error:
        raise NotVerifiable(
            f"{Path(a).name!r} runs on no made-up input ({error}). Give samples that suit it."
        ) from None
    try:
        accuracy, differences = measure(first, second, feeds, retyped(feeds, second), limits)
    except SourceFailed as error:
        raise NotVerifiable(f"onnxruntime cannot run {Path(a).name!r}: {error}.") from None
    except RunFailed as error:
        raise NotVerifiable(f"onnxruntime cannot run {Path(b).name!r}: {error}.") from None
    except FeedFailed as error:
        raise NotVerifiable(f"{Path(b).name!r} does not run on {describe_trial(error.summary)}: {error}.") from None
    threshold = DEFAULT_ERROR if limits.relative_error is None else limits.relative_error
    return ModelComparison(
        **dict(accuracy),
        within_budget=accuracy.is_met,
        first_divergence=_trace(first, second, feeds, threshold) if differences else None,
        saturating_layers=saturating_layers(second),
    )


def _require_same_interface(first: Scope, second: Scope, budget: Budget) -> None:
    if extra := [name for name in second.inputs if name not in first.inputs]:
        raise InvalidPipeline(
            f"The second model takes {listing(map(repr, extra))}, but the first takes "
            f"{listing(map(repr, first.inputs)) or 'no input'}. Give them the same names, with `onnxmill rename`."
        )
    if lacking := [name for name in chosen_outputs(budget, first.outputs) if name not in second.outputs]:
        raise InvalidPipeline(
            f"The second model has no output {listing(map(repr, lacking))}, only {listing(map(repr, second.outputs))}. "
            "Name the outputs to compare in the budget, or rename them with `onnxmill rename`."
        )


def _trace(first: Snapshot, second: Snapshot, feeds: Sequence[Feed], threshold: float) -> Divergence | None:
    """Both run as they are written here, since optimization removes inner values."""
    ours, theirs = Scope.main(flattened(first)), Scope.main(flattened(second))
    order = {name: ours.producers[name] for name in ours.producers if name in ours.varying and name in theirs.producers}
    for feed in feeds[:_MOST_SAMPLES_TRACED]:
        wanted, got = inner_values(first, [feed], order), inner_values(second, retyped([feed], second), order)
        early: dict[str, Any] = {}
        try:
            for name, want in wanted:
                while name not in early:
                    early.update([next(got)])
                if (error := relative_error(early.pop(name), want)) > threshold:
                    return Divergence(
                        tensor=name,
                        operator=theirs.nodes[theirs.producers[name]].op_type,
                        relative_error=error if error < float("inf") else None,
                        threshold=threshold,
                        trial=feed.summary,
                    )
        except (RunFailed, FeedFailed):
            return None  # the outputs' figures stand without it
    return None
