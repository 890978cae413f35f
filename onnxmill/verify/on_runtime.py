"""Runs the saved result on the runtime that a step made it for, and holds it against onnxruntime."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from onnxmill.core.claims import Claim, Runtime
from onnxmill.core.evidence import Caveat, RuntimeCheck, Verification
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.graph.protos import nodes_within
from onnxmill.runtimes.installed import InstalledRuntime, NotInstalled, find_runtime
from onnxmill.runtimes.isolation import IsolatedModel, RunFailed
from onnxmill.verify.baseline import run_source
from onnxmill.verify.comparison import Array
from onnxmill.verify.edits.following import given_at
from onnxmill.verify.failure import failure
from onnxmill.verify.half_precision import half_types_in
from onnxmill.verify.history import Attribution, Segment
from onnxmill.verify.inputs.search import NoTrial, Trial
from onnxmill.verify.inputs.user_inputs import UserInputs
from onnxmill.verify.randomness import draws_random
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot

# Another runtime has other kernels for every node, so only whole outputs are compared, by the norm of the difference.
CLOSE, CLOSE_WHEN_COARSE = 1e-3, 5e-2
"""The second is for a model that rounds its values to 16 or 8 bits, where a small difference can become a step."""

_MOST_TRIALS = 4
_SMALLEST_SCALE = 1e-4
_QUANTIZING = ("DynamicQuantize", "QLinear", "QuantizeLinear")


def check_on_runtime(
    verification: Verification,
    path: Path,
    pairs: Sequence[tuple[Snapshot, Snapshot, Segment]],
    claims: Sequence[Claim],
    options: VerifyOptions,
    result: Snapshot,
) -> None:
    """Note in `verification` what ran the result, or that nothing did. Raise if it runs wrong."""
    position, wanted = [(index, claim.runtime) for index, claim in enumerate(claims) if claim.runtime][-1]
    try:
        runtime = _find(wanted, options)
        fixed = [name for _, _, segment in pairs for name in segment.fixed]
        given = UserInputs.of(options, [m for pair in pairs for m in pair[:2]], [c.renames for c in claims], fixed)
        baseline = run_source(result, Scope.main(result), Segment({}), given_at(given, claims, len(claims)))
        baseline.unload()
    except NotInstalled as error:
        verification.caveats.append(_never_ran(wanted, str(error)))
    except (NoTrial, RunFailed) as error:
        verification.caveats.append(_never_ran(wanted, f"onnxruntime gave no outputs to compare with ({error})"))
    else:
        steps = [step for _, _, segment in pairs for step in segment.steps if step.position == position]
        culprit = next(iter(steps), None)
        _compare(verification, runtime, path, result, baseline.trials[:_MOST_TRIALS], culprit, options.rtol or 0)


def _find(wanted: Runtime, options: VerifyOptions) -> InstalledRuntime:
    if options.level == "structure":
        raise NotInstalled("the pipeline asked for no run")
    if wanted.name is None:
        raise NotInstalled("onnxmill cannot drive that runtime, and has its profile only from its maker's tables")
    return find_runtime(wanted.name, wanted.version)


def _never_ran(wanted: Runtime, why: str) -> Caveat:
    return Caveat(kind="runtime", message=f"The result was not run on {wanted.label}: {why}.")


def _compare(
    verification: Verification,
    runtime: InstalledRuntime,
    path: Path,
    result: Snapshot,
    trials: list[Trial],
    culprit: Attribution | None,
    rtol: float,
) -> None:
    scope, graph = Scope.main(result), result.proto.graph
    is_coarse = half_types_in(result.proto) or any(n.op_type.startswith(_QUANTIZING) for n in nodes_within(graph.node))
    allowed, largest, summary = max(CLOSE_WHEN_COARSE if is_coarse else CLOSE, rtol), 0.0, None
    excuse = "draws random numbers" if draws_random(graph.node) else None
    excuse = excuse or ("amplifies rounding" if verification.level == "regional" else None)
    try:
        with closing(
            IsolatedModel(lambda: runtime.arguments(path, scope.inputs, scope.outputs), runtime.backend)
        ) as model:
            for trial in trials:
                summary = trial.summary
                for name, got in zip(scope.outputs, model.run(trial.feed), strict=True):
                    distance = _distance(np.asarray(got), np.asarray(trial.outputs[name]))
                    largest = max(largest, distance)
                    if distance > allowed and excuse is None:
                        how = "in its shape" if np.isinf(distance) else f"by {distance:.2g} of its norm"
                        problem = f"On {runtime}, the output {name!r} differs from onnxruntime's {how}."
                        raise failure(problem, culprit, summary, runtime=str(runtime), tensor=name)
    except RunFailed as error:
        problem = f"The result runs on onnxruntime, but not on {runtime}: {error}."
        raise failure(problem, culprit, summary, runtime=str(runtime)) from None
    if largest > allowed:
        message = f"The result runs on {runtime}, but with other outputs, which may be because the model {excuse}."
        verification.caveats.append(Caveat(kind="runtime", message=message))
    relative = largest if np.isfinite(largest) else None
    verification.runtime = RuntimeCheck(
        name=runtime.name, version=runtime.version, trials=len(trials), relative=relative
    )


def _distance(got: Array, want: Array) -> float:
    """OpenCV 4 gives every output as floats with at least two axes, so neither type nor axes of size 1 count."""
    if got.size != want.size or (want.size and got.squeeze().shape != want.squeeze().shape):
        return np.inf
    if want.dtype.kind in "OSU":
        return float(not np.array_equal(got.ravel(), want.ravel()))
    got, want = got.ravel().astype(np.float64), want.ravel().astype(np.float64)
    finite = np.isfinite(want)
    gaps = np.nan_to_num(got[finite] - want[finite], nan=float(np.finfo(np.float32).max))
    return float(
        np.linalg.norm(gaps) / max(float(np.linalg.norm(want[finite])), _SMALLEST_SCALE * want.size**0.5, 1e-30)
    )
