"""Words the errors of verification, with the facts that reproduce them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from onnxmill.core.errors import Error, VerificationFailed
from onnxmill.core.evidence import Caveat, TrialSummary
from onnxmill.verify.history import Attribution
from onnxmill.verify.snapshot import Snapshot

ErrorT = TypeVar("ErrorT", bound=Error)

_EDGE_SIZES = {
    "empty": "an empty axis",
    "axis_name": "two sizes for one axis name",
    "short_input": "an input that is too short for a window or a scale",
}


@dataclass(frozen=True)
class Counterexample:
    """Two models that should give the same outputs, in order, and inputs on which they do not.

    Each takes those of the values that are its inputs.
    """

    source: Snapshot
    result: Snapshot
    feed: Mapping[str, Any]
    default_options: bool = False
    """Whether it takes onnxruntime's default options to show."""


class Mismatch(VerificationFailed):
    problem = ""
    """The message, without the cause and the trial."""
    counterexample: Counterexample | None = None


def failure(
    problem: str,
    culprit: Attribution | None,
    trial: TrialSummary | None = None,
    counterexample: Counterexample | None = None,
    **details: Any,
) -> Mismatch:
    message = problem if culprit is None else f"{problem} The cause is {culprit}."
    if trial is not None:
        message += f" Seen with {describe_trial(trial)}."
        details |= trial.model_dump(exclude_none=True)
    if culprit is not None and culprit.origin is not None and culprit.origin.by_user:
        message += " Mend the rule, or narrow it with `where`."
    error = Mismatch(message, details=details)
    error.problem, error.counterexample = problem, counterexample
    return blamed(error, culprit)


def edge_caveat(error: Mismatch, kind: str, trial: TrialSummary) -> Caveat:
    is_by_size = kind != "empty" or 0 in trial.sizes.values()
    inputs = _EDGE_SIZES[kind] if kind in _EDGE_SIZES and is_by_size else trial.values
    problem = error.problem[0].lower() + error.problem[1:]
    return Caveat(kind=kind, message=f"With {inputs}, {problem}", trial=trial)


def blamed(error: ErrorT, culprit: Attribution | None) -> ErrorT:
    if culprit is not None:
        error.step = culprit.step
        error.details |= {"step_index": culprit.position, "origin": culprit.origin and culprit.origin.label}
    return error


def describe_trial(trial: TrialSummary) -> str:
    sizes = ", ".join(f"{axis}={size}" for axis, size in trial.sizes.items())
    origin = f"sample {trial.sample!r}" if trial.sample else f"seed {trial.seed}"
    origin = f"{trial.values} ({origin})" if trial.values else origin
    return f"{origin} at {sizes}" if sizes else origin
