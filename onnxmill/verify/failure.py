"""Words the errors of verification, with the facts that reproduce them."""

from typing import Any, TypeVar

from onnxmill.core.errors import Error, VerificationFailed
from onnxmill.core.evidence import TrialSummary
from onnxmill.verify.history import Attribution

ErrorT = TypeVar("ErrorT", bound=Error)


def failure(problem: str, culprit: Attribution | None, trial: TrialSummary | None = None, **details: Any) -> Error:
    message = problem if culprit is None else f"{problem} The cause is {culprit}."
    if trial is not None:
        message += f" Seen with {describe_trial(trial)}."
        details |= trial.model_dump(exclude_none=True)
    if culprit is not None and culprit.origin is not None and culprit.origin.by_user:
        message += " Mend the rule, or narrow it with `where`."
    return blamed(VerificationFailed(message, details=details), culprit)


def blamed(error: ErrorT, culprit: Attribution | None) -> ErrorT:
    if culprit is not None:
        error.step = culprit.step
        error.details |= {"step_index": culprit.position, "origin": culprit.origin and culprit.origin.label}
    return error


def describe_trial(trial: TrialSummary) -> str:
    sizes = ", ".join(f"{axis}={size}" for axis, size in trial.sizes.items())
    origin = f"sample {trial.sample!r}" if trial.sample else f"seed {trial.seed}"
    return f"{origin} at {sizes}" if sizes else origin
