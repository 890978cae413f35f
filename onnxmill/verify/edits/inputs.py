"""Checks edited inputs: the result makes the old ones as numpy does, and then gives what the source gives on them."""

from dataclasses import replace

import numpy as np

from onnxmill.core.claims import Frozen, Recoding
from onnxmill.core.errors import InvalidPipeline
from onnxmill.core.evidence import Caveat, Verification
from onnxmill.core.verify_options import InputOptions
from onnxmill.verify.baseline import Baseline
from onnxmill.verify.comparison import Array, Tolerance, difference, is_float
from onnxmill.verify.default_options import Ran
from onnxmill.verify.edits.arrays import cast, in_new_form, in_old_form, overflows
from onnxmill.verify.edits.runs import Agreement, find_trials, run_made, run_whole, with_one_seed
from onnxmill.verify.failure import blamed
from onnxmill.verify.history import Attribution
from onnxmill.verify.inputs.search import Trial
from onnxmill.verify.inputs.user_inputs import UserInputs
from onnxmill.verify.runtime import Values
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot


def verify_inputs(source: Snapshot, result: Snapshot, step: Attribution, given: UserInputs) -> Verification:
    encode, agreement = step.claim.encode, Agreement(step)
    recoded = {name: edit for name, edit in encode.items() if isinstance(edit, Recoding)}
    frozen = {name: edit.value for name, edit in encode.items() if isinstance(edit, Frozen) and edit.value is not None}
    baseline = _trials_at(frozen, source, step, given)
    trials = baseline.trials
    feeds = [trial.feed | {name: in_new_form(trial.feed[name], recoded[name]) for name in recoded} for trial in trials]
    spread = feeds[0] | {name: _spread(feeds[0][name], recoding) for name, recoding in recoded.items()}
    inner = {name: recoding.inner or name for name, recoding in recoded.items()} | {name: name for name in frozen}
    made = _made_inputs(result, step, [*feeds, spread], inner)
    for trial, feed, values in zip([*trials, trials[0]], [*feeds, spread], made, strict=True):
        for name, got in values.items():
            old = in_old_form(feed[name], recoded[name]) if name in recoded else _filled(frozen[name], trial, name)
            agreement.compare("input", name, got, old, trial.summary)
            if name in recoded and trial.summary.sample:
                _note_overflow(agreement, name, recoded[name], trial)
    # On the result's own values the source must agree closely, however much it amplifies their rounding.
    old_feeds = [trial.feed | values for trial, values in zip(trials, made, strict=False)]
    is_same = all(_is_same(trial.feed, feed) for trial, feed in zip(trials, old_feeds, strict=True))
    wanted = [trial.outputs for trial in trials] if is_same else run_whole(source, old_feeds)
    runs = run_made(result, source, feeds, step)
    for trial, got, want in zip(trials, runs, wanted, strict=True):
        for name in baseline.scope.outputs:
            agreement.compare("output", name, got[name], want[name], trial.summary)
    old_trials = [Trial(old.summary, feed, run) for old, feed, run in zip(trials, old_feeds, wanted, strict=True)]
    agreement.with_default_options(Ran(source, old_trials), result, feeds, runs)
    return agreement.verification(baseline, regions=len(inner))


def _trials_at(frozen: dict[str, Array], source: Snapshot, step: Attribution, given: UserInputs) -> Baseline:
    """Find trials in which the frozen inputs have their values."""
    if not frozen:
        return find_trials(source, given)
    fed = source.copy()
    kept = [tensor for tensor in source.proto.graph.initializer if tensor.name not in frozen]
    del fed.proto.graph.initializer[:]
    fed.proto.graph.initializer.extend(kept)
    values = {name: InputOptions(value=value.tolist()) for name, value in frozen.items()}
    samples = [
        replace(sample, arrays={name: array for name, array in sample.arrays.items() if name not in frozen})
        for sample in given.samples
    ]
    try:
        baseline = find_trials(fed, replace(given, inputs=given.inputs | values, samples=samples))
    except InvalidPipeline as error:
        find_trials(source, given)  # which raises if the frozen values are not to blame
        reason = error.message.partition("(")[2].rpartition(")")[0] or error.message
    else:
        if not _are_empty(baseline) or _are_empty(find_trials(source, given)):
            return baseline
        reason = "it then takes only empty inputs"
    names = " and ".join(map(repr, frozen))
    raise blamed(InvalidPipeline(f"The source runs, but not with {names} frozen so ({reason})."), step)


def _are_empty(baseline: Baseline) -> bool:
    return all(0 in trial.summary.sizes.values() for trial in baseline.trials)


def _made_inputs(result: Snapshot, step: Attribution, feeds: list[Values], inner: dict[str, str]) -> list[Values]:
    """Return the old inputs as the result makes them."""
    if not inner:
        return [{} for _ in feeds]
    scope = Scope.main(with_one_seed(result))
    head = scope.slice({name: scope.declared[name] for name in scope.inputs}, list(inner.values()))
    return [{name: values[inner[name]] for name in inner} for values in run_made(head, head, feeds, step)]


def _filled(value: Array, trial: Trial, name: str) -> Array:
    return value if value.ndim else np.full(trial.feed[name].shape, value, value.dtype)


def _spread(array: Array, recoding: Recoding) -> Array:
    """Draw values that differ from place to place, and that both types hold. A trial's may be all alike."""
    signed = all(dtype.kind != "u" for dtype in (recoding.old, recoding.new))
    return cast(np.random.default_rng(0).integers(-100 if signed else 0, 128, array.shape), recoding.new)


def _note_overflow(agreement: Agreement, name: str, recoding: Recoding, trial: Trial) -> None:
    old = trial.feed[name]
    if is_float(recoding.old) and not is_float(recoding.new):
        step = float(1 / np.abs(recoding.std).min())
        is_lost = bool((np.abs(in_old_form(in_new_form(old, recoding), recoding) - old) > step).any())
    else:
        is_lost = bool(overflows(old, recoding.new).any())
    if is_lost:
        message = f"The sample {trial.summary.sample!r} gives {name!r} values that {recoding.new.name} cannot hold."
        agreement.caveats.setdefault(name, Caveat(kind="range", message=message, trial=trial.summary))


def _is_same(one: Values, other: Values) -> bool:
    return all(difference(one[name], other[name], Tolerance()) is None for name in one)
