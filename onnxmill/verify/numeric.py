"""The `numeric` and `regional` levels: both models run, one after the other, and every change is judged."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from onnxmill.core.errors import NotVerifiable, VerificationFailed
from onnxmill.core.evidence import OutputDifference, Verification
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.graph.protos import names_within
from onnxmill.verify.baseline import Baseline, run_source
from onnxmill.verify.changes import Changes
from onnxmill.verify.comparison import Difference, Tolerance, difference, worst
from onnxmill.verify.declarations import input_sizes
from onnxmill.verify.failure import blamed, failure
from onnxmill.verify.fingerprints import Digests
from onnxmill.verify.frames import Frame
from onnxmill.verify.freed import FreedAxes
from onnxmill.verify.history import Leg
from onnxmill.verify.inlining import inline_functions
from onnxmill.verify.inputs.given import Given
from onnxmill.verify.inputs.search import NoTrial, Trial, distinct_sizes
from onnxmill.verify.judging import Judge
from onnxmill.verify.memory import spare_bytes
from onnxmill.verify.randomness import draws_random, seed_random_nodes
from onnxmill.verify.runtime import RunFailed, Session
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot

_ADVICE = "Give inputs that suit it in verify.samples, verify.inputs or verify.axis_sizes."


def verify_by_running(pairs: Sequence[tuple[Snapshot, Snapshot, Leg]], options: VerifyOptions) -> list[Verification]:
    """Verify each leg's end against its start."""
    legs = [leg for _, _, leg in pairs]
    given = Given.of(options, [model for pair in pairs for model in pair[:2]], legs)
    tolerance, found = Tolerance(options.rtol, options.atol), []
    for index, (source, result, leg) in enumerate(pairs):
        given = given.renamed(leg.tensor_names, leg.axis_names)
        found.append(_Comparison(source, result, leg, _for_leg(given, legs, index), tolerance).verify())
    return found


def _for_leg(given: Given, legs: list[Leg], index: int) -> Given:
    """Undo the renames that are still to come. Samples are the source's inputs, so they serve the first leg only."""
    for later in reversed(legs[index + 1 :]):
        given = given.renamed(
            *({new: old for old, new in names.items()} for names in (later.tensor_names, later.axis_names))
        )
    return replace(given, samples=[]) if index else given


class _Runs(NamedTuple):
    """What the result did."""

    on_trials: list[Trial]
    resized: list[Trial]
    """At new sizes of freed axes."""
    warnings: list[str]


class _Comparison:
    def __init__(self, source: Snapshot, result: Snapshot, leg: Leg, given: Given, tolerance: Tolerance) -> None:
        self._leg, self._given, self._tolerance = leg, given, tolerance
        self._saved = _with_inputs_required(result, given.names)
        self._source, flat = _with_inputs_required(source, given.names), self._saved.copy()
        for model in (self._source, flat):
            inline_functions(model.proto)
        if draws_random([*self._source.proto.graph.node, *flat.proto.graph.node]):
            shared = names_within(self._source.proto.graph) & names_within(flat.proto.graph)
            for model in (self._source, flat):
                seed_random_nodes(model.proto.graph, shared)
            self._saved = flat
        self._result = Scope.main(flat)
        self._digests: Digests = {}

    def verify(self) -> Verification:
        needed, spare = (self._saved if self._leg.extracted else self._source).weights_bytes, spare_bytes()
        if needed > spare:
            return _short_of_memory(f"its weights take {needed:,} bytes, and {spare:,} are free")
        try:
            baseline = run_source(self._source, self._result, self._leg, self._given)
        except NoTrial as error:
            return Verification(level="structure", reason=f"The source ran on no input tried ({error}). {_ADVICE}")
        except RunFailed as error:
            if error.out_of_memory:
                return _short_of_memory(str(error))
            return Verification(level="structure", reason=f"onnxruntime cannot run the source: {error}.")
        try:
            return self._compare(baseline)
        except RunFailed as error:
            cause = "ran out of memory" if error.out_of_memory else "lacks a kernel or an opset that the result needs"
            problem = NotVerifiable(
                f"The source runs, but onnxruntime {cause}: {error}. "
                "To publish the result without running it, set verify.level to `structure`.",
                details={"short_of_memory": error.out_of_memory},
            )
            raise blamed(problem, None if error.out_of_memory else self._leg.last_of("convert_opset")) from None

    def _compare(self, baseline: Baseline) -> Verification:
        changes, judge = self._changes(baseline.scope), Judge(self._tolerance)
        for name in (name for inner in changes.within() for name in inner.altered_weights):
            raise failure(
                f"The weights in {name!r} are not the source's, though no step replaced them.", None, tensor=name
            )
        try:
            runs, resized, warnings = self._run_result(baseline)
        finally:  # also if it does not run, since a region can name the culprit
            judge.judge(changes, self._frames(baseline), baseline.layout.types)
        self._check_declarations(resized)
        differences = self._differences(baseline, runs)
        verification = Verification(
            level="numeric",
            trials=[trial.summary for trial in baseline.trials + resized],
            differences=[OutputDifference(tensor=name, **found.facts) for name, (found, _) in differences.items()],
            warnings=baseline.warnings + warnings + _size_warnings(baseline),
        )
        for name, (found, trial) in differences.items():
            if not found.is_tolerated:
                self._excuse(baseline, changes, name, found, trial)
                verification.level = "regional"
                verification.reason = (
                    f"Every changed region agrees, but the model amplifies rounding: {name!r} {found.text}."
                )
                break
        doubt = self._doubt(baseline, changes, judge)
        verification.regions = judge.regions
        if not baseline.is_informative:
            doubt = "The source's outputs were empty, not finite or the same on every input that was tried."
        if doubt is not None:
            verification.level, verification.reason = "structure", f"{doubt} {_ADVICE}"
        return verification

    def _doubt(self, baseline: Baseline, changes: Changes, judge: Judge) -> str | None:
        """Give the changes that met no real values another chance, and say which, if any, still has not."""
        if not judge.untested(changes):
            return None
        judge.spare_tested()
        if frames := self._frames(replace(baseline, trials=list(baseline.at_other_scales()))):
            judge.judge(changes, frames, baseline.layout.types)
        untested = judge.untested(changes)
        for region in untested:
            if region.is_by_user:
                way_out = "To publish the result untested, set verify.level to `structure`."
                doubt = f"{judge.doubt_about(region)} So {region.culprit} is untested."
                raise blamed(NotVerifiable(f"{doubt} {_ADVICE} {way_out}"), region.culprit)
        return judge.doubt_about(untested[0]) if untested else None

    def _changes(self, source: Scope, *, everything: bool = False) -> Changes:
        outputs = list(zip(source.outputs, self._result.outputs, strict=True))
        return Changes(source, self._result, self._leg, self._digests, outputs=outputs, everything=everything)

    def _frames(self, baseline: Baseline) -> list[Frame]:
        return [
            Frame(
                trial.summary,
                dict(trial.feed),
                input_sizes(self._result, trial.outputs | trial.feed),
                input_sizes(baseline.scope, trial.feed),
            )
            for trial in baseline.trials
        ]

    def _run_result(self, baseline: Baseline) -> _Runs:
        runs, summary = [], None
        try:
            with closing(self._load_result()) as session:
                for trial in baseline.trials:
                    summary, values = trial.summary, trial.outputs | trial.feed
                    feed = {name: values[name] for name in self._result.inputs}
                    runs.append(Trial(summary, feed, session.run(feed)))
                tolerance = replace(self._tolerance, whole_model=True)
                freed = FreedAxes(self._result, session, self._leg, tolerance)
                return _Runs(runs, freed.trials(runs, self._given), freed.warnings)
        except RunFailed as error:
            if error.out_of_memory or error.unsupported:
                raise
            problem = f"The source runs, but the result does not: {error}."
            raise failure(problem, self._leg.last_of("rewrite"), summary) from None

    def _load_result(self) -> Session:
        try:
            return Session(self._saved)
        except RunFailed as error:
            if error.out_of_memory or self._leg.extracted or _loads(self._source):
                raise
        # The source too runs only without its stale declarations and dead nodes.
        inputs = {name: self._result.declared[name] for name in self._result.inputs}
        return Session(self._result.slice(inputs, self._result.outputs))

    def _check_declarations(self, resized: list[Trial]) -> None:
        result = self._result
        frames = [Frame(trial.summary, dict(trial.feed), input_sizes(result, trial.feed), {}) for trial in resized]
        if frames:
            against_itself = Changes(replace(result, declared={}), result, self._leg, self._digests)
            Judge(self._tolerance).judge(
                against_itself, frames, {name: result.declared[name] for name in result.inputs}
            )

    def _differences(self, baseline: Baseline, runs: list[Trial]) -> dict[str, tuple[Difference, Trial]]:
        tolerance, differences = replace(self._tolerance, whole_model=True), {}
        for name in self._result.outputs:
            found = [
                difference(run.outputs[name], trial.outputs[name], tolerance)
                for run, trial in zip(runs, baseline.trials, strict=True)
            ]
            if (largest := worst(found)) is not None:
                differences[name] = (largest, runs[found.index(largest)])
        return differences

    def _excuse(self, baseline: Baseline, changes: Changes, name: str, found: Difference, trial: Trial) -> None:
        """Raise unless every node of the result, changed or not, reproduces the source's values to rounding."""
        regions = [region for inner in changes.within() for region in inner.regions]
        approximate = [region.culprit for region in regions if region.is_approximate]
        hint = " If that is close enough, raise verify.rtol or verify.atol." if approximate else ""
        culprit = next(iter(approximate or [region.culprit for region in regions]), self._leg.last_of())
        problem = failure(
            f"The output {name!r} {found.text}.{hint}", culprit, trial.summary, tensor=name, **found.facts
        )
        if approximate or not regions:
            raise problem
        everything, judge = self._changes(baseline.scope, everything=True), Judge(Tolerance())
        try:
            judge.judge(everything, self._frames(baseline), baseline.layout.types)
        except VerificationFailed:
            raise problem from None
        if not judge.has_run(everything.regions):
            raise problem


def _with_inputs_required(model: Snapshot, fed: set[str]) -> Snapshot:
    """Return a copy without the defaults of the inputs that the user feeds."""
    model = model.copy()
    graph = model.proto.graph
    fed = fed & {value.name for value in graph.input}
    for index in reversed(range(len(graph.initializer)) if fed else ()):
        if graph.initializer[index].name in fed:
            del graph.initializer[index]
    return model


def _loads(model: Snapshot) -> bool:
    try:
        Session(model)
    except RunFailed:
        return False
    return True


def _short_of_memory(detail: str) -> Verification:
    reason = f"The source is too large to run in the memory at hand: {detail}."
    return Verification(level="structure", reason=reason, short_of_memory=True)


def _size_warnings(baseline: Baseline) -> list[str]:
    if len(distinct_sizes(baseline.trials)) > 1 or not set(baseline.layout.axes) - baseline.layout.pinned.keys():
        return []
    return ["The models were compared at only one size of their dynamic axes."]
