"""Finds trials for one model, runs others on them, and gathers what their comparison shows."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import onnx

from onnxmill.core.errors import NotVerifiable
from onnxmill.core.evidence import Caveat, OutputDifference, TrialSummary, Verification
from onnxmill.graph.protos import all_scopes, attribute_of, bodies, nodes_within
from onnxmill.verify.baseline import Baseline, run_source
from onnxmill.verify.comparison import Difference, Tolerance, difference, worst
from onnxmill.verify.default_options import Ran, check_default_options
from onnxmill.verify.failure import blamed, failure
from onnxmill.verify.history import Attribution, Segment
from onnxmill.verify.inlining import inline_functions
from onnxmill.verify.inputs.search import Trial
from onnxmill.verify.inputs.user_inputs import UserInputs
from onnxmill.verify.randomness import draws_random
from onnxmill.verify.runtime import RunFailed, Session, Values
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot

ADVICE = "Give inputs that suit it in verify.samples, verify.inputs or verify.axis_sizes."


def with_one_seed(model: Snapshot) -> Snapshot:
    """Write functions out, and give random nodes one seed, which holds whatever they are called."""
    model = model.copy()
    inline_functions(model.proto)
    for node in nodes_within(model.proto.graph.node):
        if not bodies(node) and draws_random([node]) and not attribute_of(node, "seed").name:
            node.attribute.append(onnx.helper.make_attribute("seed", 1 if node.op_type == "Dropout" else 1.0))
    return model


def find_trials(model: Snapshot, given: UserInputs, outputs: Sequence[str] | None = None) -> Baseline:
    """Raise `RunFailed` or `NoTrial` if the model cannot be run. `outputs` may name inner values."""
    model = with_one_seed(model)
    graph = model.proto.graph
    if outputs is not None:
        graph.value_info.extend(graph.output)
        declared = {value.name: value.type for value in (*graph.input, *graph.value_info)}
        wanted = [onnx.ValueInfoProto(name=name, type=declared.get(name)) for name in outputs]
        del graph.output[:]
        graph.output.extend(wanted)
    return run_source(model, Scope.main(model), Segment({}), given)


def _open(model: Snapshot) -> Session:
    is_random = any(draws_random(owner.node) for owner in all_scopes(model.proto))
    return Session(with_one_seed(model) if is_random else model)


def run_whole(model: Snapshot, feeds: Sequence[Values]) -> list[Values]:
    """Run a model as it is written, or else without its stale declarations and dead nodes, as a source may need."""
    try:
        session = _open(model)
    except RunFailed as error:
        if error.out_of_memory or error.unsupported:
            raise
        scope = Scope.main(with_one_seed(model))
        session = Session(scope.slice({name: scope.declared[name] for name in scope.inputs}, scope.outputs))
    with closing(session):
        return [session.run(feed) for feed in feeds]


def loads(model: Snapshot) -> bool:
    try:
        Session(model).close()
    except RunFailed:
        return False
    return True


def run_made(
    model: Snapshot, source: Snapshot, feeds: Sequence[Values], step: Attribution, name: str = "the result"
) -> list[Values]:
    """Run what a step made of a source that runs. It must load as it is written, if the source does."""
    try:
        try:
            session = _open(model)
        except RunFailed as error:
            if error.out_of_memory or loads(source):
                raise
            return run_whole(model, feeds)
        with closing(session):
            return [session.run(feed) for feed in feeds]
    except RunFailed as error:
        if not (error.out_of_memory or error.unsupported):
            raise failure(f"The source runs, but {name} does not: {error}.", step) from None
        cause = "ran out of memory" if error.out_of_memory else f"lacks a kernel that {name} needs"
        problem = NotVerifiable(
            f"The source runs, but onnxruntime {cause}: {error}. "
            "To publish the result without running it, set verify.level to `structure`.",
            details={"short_of_memory": error.out_of_memory},
        )
        raise blamed(problem, step) from None


@dataclass
class Agreement:
    """Fails at the first value that is too far off, and remembers how far the others were."""

    step: Attribution
    caveats: dict[str, Caveat] = field(default_factory=dict)
    """One for each tensor."""
    _differences: dict[str, Difference] = field(default_factory=dict)

    def compare(self, role: str, name: str, got: Any, want: Any, trial: TrialSummary) -> None:
        if (found := difference(got, want, Tolerance())) is None:
            return
        if not found.is_tolerated:
            raise failure(f"The {role} {name!r} {found.text}.", self.step, trial, tensor=name, **found.facts)
        self._differences[name] = worst([found, self._differences.get(name)]) or found

    def with_default_options(
        self, source: Ran, made: Snapshot, feeds: Sequence[Values], runs: Sequence[Values]
    ) -> None:
        """Run what the step made once more, as users will."""
        trials = [Trial(old.summary, feed, run) for old, feed, run in zip(source.trials, feeds, runs, strict=True)]
        for caveat in check_default_options(source, Ran(made, trials), self.step):
            self.caveats.setdefault(caveat.kind, caveat)

    def verification(self, baseline: Baseline, regions: int) -> Verification:
        verification = Verification(
            level="numeric",
            fidelity="rounding" if self._differences else "identical",
            caveats=list(self.caveats.values()),
            trials=[trial.summary for trial in baseline.trials],
            regions=regions,
            differences=[OutputDifference(tensor=name, **found.facts) for name, found in self._differences.items()],
            warnings=baseline.warnings,
        )
        if not baseline.search.is_informative(baseline.trials):
            doubt = "The source's outputs were empty, not finite or the same on every input that was tried."
            verification.level, verification.reason = "structure", f"{doubt} {ADVICE}"
        return verification
