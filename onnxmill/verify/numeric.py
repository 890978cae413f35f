"""The `numeric` and `regional` levels: both models run, one after the other, and every change is judged."""

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import psutil

from onnxmill.core.claims import Approximate, Claim
from onnxmill.core.errors import NotVerifiable, VerificationFailed
from onnxmill.core.evidence import OutputDifference, Verification
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.graph.protos import names_within
from onnxmill.verify.baseline import Baseline, run_source
from onnxmill.verify.comparison import Difference, Tolerance, difference, worst
from onnxmill.verify.declarations import input_sizes
from onnxmill.verify.failure import blamed, failure
from onnxmill.verify.fingerprints import Digests
from onnxmill.verify.frames import Frame
from onnxmill.verify.freed import FreedAxes
from onnxmill.verify.graph_diff import GraphDiff
from onnxmill.verify.history import Segment
from onnxmill.verify.inlining import inline_functions
from onnxmill.verify.inputs.search import NoTrial, Trial, distinct_sizes
from onnxmill.verify.inputs.user_inputs import UserInputs
from onnxmill.verify.randomness import draws_random, seed_random_nodes
from onnxmill.verify.regions import RegionChecker
from onnxmill.verify.runtime import RunFailed, Session
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot

_ADVICE = "Give inputs that suit it in verify.samples, verify.inputs or verify.axis_sizes."


def verify_by_running(
    pairs: Sequence[tuple[Snapshot, Snapshot, Segment]], claims: Sequence[Claim], options: VerifyOptions
) -> list[Verification]:
    """Verify each segment's end against its start. One that is nested in another can only fail the job."""
    renames = [claim.renames for claim in claims]
    fixed = [name for _, _, segment in pairs for name in segment.fixed]
    given = UserInputs.of(options, [model for pair in pairs for model in pair[:2]], renames, fixed)
    asked, found = Tolerance(options.rtol, options.atol), []
    # A tolerance that was loosened for an approximate change is no excuse for an exact one.
    exact = Tolerance() if any(isinstance(claim.fidelity, Approximate) for claim in claims) else asked
    for source, result, segment in pairs:
        own = given.named_as_after(renames, segment.stop)
        own = own if segment.takes_samples else replace(own, samples=[])
        at_outputs = replace(asked if segment.is_approximate else exact, whole_model=True)
        found.append(_Comparison(source, result, segment, own, exact, at_outputs).verify())
    return [verification for verification, pair in zip(found, pairs, strict=True) if not pair[2].is_nested]


class _Runs(NamedTuple):
    """What the result did."""

    on_trials: list[Trial]
    resized: list[Trial]
    """At new sizes of freed axes."""
    warnings: list[str]


class _Comparison:
    def __init__(
        self,
        source: Snapshot,
        result: Snapshot,
        segment: Segment,
        given: UserInputs,
        in_regions: Tolerance,
        at_outputs: Tolerance,
    ) -> None:
        self._segment, self._given, self._in_regions, self._at_outputs = segment, given, in_regions, at_outputs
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
        needed, spare = (self._saved if self._segment.is_cut else self._source).weights_bytes, spare_bytes()
        if needed > spare:
            return _short_of_memory(f"its weights take {needed:,} bytes, and {spare:,} are free")
        try:
            baseline = run_source(self._source, self._result, self._segment, self._given)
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
            raise blamed(problem, None if error.out_of_memory else self._segment.last_to_edit("opset")) from None

    def _compare(self, baseline: Baseline) -> Verification:
        changes, checker = self._changes(baseline.scope), RegionChecker(self._in_regions)
        for name in (name for inner in changes.within() for name in inner.altered_weights):
            raise failure(
                f"The weights in {name!r} are not the source's, though no step replaced them.", None, tensor=name
            )
        try:
            runs, resized, warnings = self._run_result(baseline)
        finally:  # also if it does not run, since a region can name the culprit
            checker.check(changes, self._frames(baseline), baseline.layout.types)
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
        doubt = self._doubt(baseline, changes, checker)
        verification.regions = checker.regions
        if not baseline.is_informative:
            doubt = "The source's outputs were empty, not finite or the same on every input that was tried."
        if doubt is not None:
            verification.level, verification.reason = "structure", f"{doubt} {_ADVICE}"
        return verification

    def _doubt(self, baseline: Baseline, changes: GraphDiff, checker: RegionChecker) -> str | None:
        """Give the changes that met no real values another chance, and say which, if any, still has not."""
        if not checker.untested(changes):
            return None
        checker.spare_tested()
        if frames := self._frames(replace(baseline, trials=list(baseline.at_other_scales()))):
            checker.check(changes, frames, baseline.layout.types)
        untested = checker.untested(changes)
        for region in untested:
            if region.is_by_user:
                way_out = "To publish the result untested, set verify.level to `structure`."
                doubt = f"{checker.doubt_about(region)} So {region.culprit} is untested."
                raise blamed(NotVerifiable(f"{doubt} {_ADVICE} {way_out}"), region.culprit)
        return checker.doubt_about(untested[0]) if untested else None

    def _changes(self, source: Scope, *, everything: bool = False) -> GraphDiff:
        outputs = list(zip(source.outputs, self._result.outputs, strict=True))
        return GraphDiff(source, self._result, self._segment, self._digests, outputs=outputs, everything=everything)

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
                freed = FreedAxes(self._result, session, self._segment, self._at_outputs)
                return _Runs(runs, freed.trials(runs, self._given), freed.warnings)
        except RunFailed as error:
            if error.out_of_memory or error.unsupported:
                raise
            problem = f"The source runs, but the result does not: {error}."
            raise failure(problem, self._segment.last_to_edit("nodes by rule"), summary) from None

    def _load_result(self) -> Session:
        try:
            return Session(self._saved)
        except RunFailed as error:
            if error.out_of_memory or self._segment.is_cut or _loads(self._source):
                raise
        # The source too runs only without its stale declarations and dead nodes.
        inputs = {name: self._result.declared[name] for name in self._result.inputs}
        return Session(self._result.slice(inputs, self._result.outputs))

    def _check_declarations(self, resized: list[Trial]) -> None:
        result = self._result
        frames = [Frame(trial.summary, dict(trial.feed), input_sizes(result, trial.feed), {}) for trial in resized]
        if frames:
            against_itself = GraphDiff(replace(result, declared={}), result, self._segment, self._digests)
            RegionChecker(self._in_regions).check(
                against_itself, frames, {name: result.declared[name] for name in result.inputs}
            )

    def _differences(self, baseline: Baseline, runs: list[Trial]) -> dict[str, tuple[Difference, Trial]]:
        differences = {}
        for name in self._result.outputs:
            found = [
                difference(run.outputs[name], trial.outputs[name], self._at_outputs)
                for run, trial in zip(runs, baseline.trials, strict=True)
            ]
            if (largest := worst(found)) is not None:
                differences[name] = (largest, runs[found.index(largest)])
        return differences

    def _excuse(self, baseline: Baseline, changes: GraphDiff, name: str, found: Difference, trial: Trial) -> None:
        """Raise unless every node of the result, changed or not, reproduces the source's values to rounding."""
        regions = [region for inner in changes.within() for region in inner.regions]
        approximate = [region.culprit for region in regions if region.is_approximate]
        hint = " If that is close enough, raise verify.rtol or verify.atol." if approximate else ""
        culprit = next(iter(approximate or [region.culprit for region in regions]), self._segment.last())
        problem = failure(
            f"The output {name!r} {found.text}.{hint}", culprit, trial.summary, tensor=name, **found.facts
        )
        if approximate or not regions:
            raise problem
        everything, checker = self._changes(baseline.scope, everything=True), RegionChecker(Tolerance())
        try:
            checker.check(everything, self._frames(baseline), baseline.layout.types)
        except VerificationFailed:
            raise problem from None
        if not checker.has_run(everything.regions):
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


def spare_bytes() -> int:
    """Return the memory that this process may still take."""
    spare: int = psutil.virtual_memory().available
    if sys.platform == "linux":
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_DATA)
        if limit != psutil.RLIM_INFINITY:
            spare = min(spare, limit - process.memory_info().data)
    return max(spare, 0)
