"""Checks a merge or a split: the whole gives what its members give, when each runs alone on the values before it."""

from collections.abc import Callable, Sequence
from functools import partial

from onnxmill.core.claims import Member, Wiring
from onnxmill.core.errors import VerificationFailed
from onnxmill.core.evidence import Verification
from onnxmill.graph.protos import required_inputs
from onnxmill.verify.baseline import Baseline
from onnxmill.verify.default_options import Ran
from onnxmill.verify.edits.members import snapshot_of
from onnxmill.verify.edits.runs import ADVICE, Agreement, find_trials, loads, run_made, run_whole
from onnxmill.verify.failure import failure
from onnxmill.verify.history import Attribution
from onnxmill.verify.inputs.search import NoTrial, Trial
from onnxmill.verify.inputs.user_inputs import UserInputs
from onnxmill.verify.runtime import RunFailed, Values
from onnxmill.verify.snapshot import Snapshot

_Run = Callable[[Member, Snapshot, Sequence[Values]], list[Values]]


def verify_split(
    source: Snapshot, result: Snapshot, step: Attribution, wiring: Wiring, given: UserInputs
) -> Verification:
    baseline, agreement = find_trials(source, given), Agreement(step)

    def run_part(member: Member, part: Snapshot, feeds: Sequence[Values]) -> list[Values]:
        runs = run_made(part, source, feeds, step, member.name)
        agreement.with_default_options(Ran(source, baseline.trials), part, feeds, runs)
        return runs

    _compare(baseline, wiring, [snapshot_of(member, source) for member in wiring.members], agreement, run_part)
    return agreement.verification(baseline, regions=0)


def verify_merge(
    source: Snapshot, result: Snapshot, step: Attribution, wiring: Wiring, given: UserInputs
) -> Verification:
    """Only the whole shows what each input is for, so it is the whole on which the trials are found."""
    members = [snapshot_of(member, source) for member in wiring.members]
    try:
        baseline = find_trials(result, given)
    except (NoTrial, RunFailed) as error:
        if isinstance(error, RunFailed) and error.out_of_memory:
            raise
        for member in members:
            find_trials(member, UserInputs({}, {}, []))
        raise failure(f"Each model runs alone, but joined they do not: {error}. {ADVICE}", step) from None
    if not loads(result) and all(map(loads, members)):
        run_made(result, source, [], step)

    def compare(models: list[Snapshot]) -> Verification:
        agreement = Agreement(step)
        first = _compare(baseline, wiring, models, agreement, partial(_run_member, step))
        feeds, runs = [trial.feed for trial in baseline.trials], [trial.outputs for trial in baseline.trials]
        agreement.with_default_options(first, result, feeds, runs)
        return agreement.verification(baseline, regions=0)

    try:
        return compare(members)
    except VerificationFailed:
        if not any(member.converted for member in wiring.members):
            raise
    # Each conversion has a segment of its own, which checks its regions.
    pairs = zip(wiring.members, members, strict=True)
    converted = [Snapshot.of(member.converted) if member.converted else model for member, model in pairs]
    verification = compare(converted)
    if verification.level == "numeric":
        verification.level, verification.fidelity = "regional", None
        verification.reason = "Every changed region agrees, but the models amplify the rounding of their conversion."
    return verification


def _run_member(step: Attribution, member: Member, model: Snapshot, feeds: Sequence[Values]) -> list[Values]:
    try:
        return run_whole(model, feeds)
    except RunFailed as error:
        if error.out_of_memory or error.unsupported:
            raise
        raise failure(f"The joined model runs on values that {member.name} refuses: {error}.", step) from None


def _compare(baseline: Baseline, wiring: Wiring, models: list[Snapshot], agreement: Agreement, run: _Run) -> Ran:
    """One model is in memory at a time, and runs every trial. Returns the first, and what it was fed."""
    chains, fed = [dict(trial.feed) for trial in baseline.trials], []
    for member, model in zip(wiring.members, models, strict=True):
        inputs = [value.name for value in required_inputs(model.proto.graph)]
        fed.append([{name: values[member.wires.get(name, name)] for name in inputs} for values in chains])
        for values, outputs in zip(chains, run(member, model, fed[-1]), strict=True):
            values.update({member.wires.get(name, name): value for name, value in outputs.items()})
    for trial, values in zip(baseline.trials, chains, strict=True):
        for name in wiring.outputs:
            agreement.compare("output", name, values[name], trial.outputs[name], trial.summary)
    return Ran(models[0], [Trial(trial.summary, feed, {}) for trial, feed in zip(baseline.trials, fed[0], strict=True)])
