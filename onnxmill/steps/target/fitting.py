"""Takes a whole model into a profile, or leaves it as it was and says what stands in the way."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import onnx_ir as ir

from onnxmill.core.claims import Recoding
from onnxmill.core.errors import UnsupportedConversion
from onnxmill.files.soundness import put_in_order
from onnxmill.graph.constants import FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS, set_ir_version, stored_constant
from onnxmill.graph.schemas import NEWEST_OPSET
from onnxmill.graph.walk import all_nodes, default_opset
from onnxmill.opsets.conversion import check_range, convert, label
from onnxmill.profiles.misfits import node_misfits, problems
from onnxmill.profiles.spec import Profile
from onnxmill.profiles.traps import avoid_traps
from onnxmill.shapes.analysis import analyze
from onnxmill.simplifier.context import EditCounts
from onnxmill.simplifier.folding import QUANTIZATION_PAIR
from onnxmill.simplifier.rounds import simplify_model
from onnxmill.steps.target.fitter import Findings, Fitter, Obstacle
from onnxmill.steps.target.interface import retype
from onnxmill.steps.target.joints import cancel_joints
from onnxmill.steps.target.refusal import refusal

MAX_ROUNDS = 4
"""The way around a trap may need fitting, and what is fitted may fall into a trap."""


@dataclass
class Fitting:
    model: ir.Model
    is_simplified: bool
    findings: Findings = field(default_factory=Findings)
    traps: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    encode: dict[str, Recoding] = field(default_factory=dict)
    decode: dict[str, Recoding] = field(default_factory=dict)
    obstacles: list[Obstacle] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What is wrong, other than the obstacles."""

    @property
    def faults(self) -> int:
        return len(self.obstacles) + len(self.problems)


def fit(model: ir.Model, profile: Profile, *, keep_io: bool) -> Fitting | None:
    """Change the model, or return None if it fits as it is."""
    must_fold = profile.fold_constants and _has_foldable_nodes(model)
    if not must_fold and not problems(model, profile):
        return None
    put_in_order(model)
    failed = []
    for opset, simplify in _plans(model, profile, must_fold=must_fold):
        attempt = _attempt(model, profile, opset, simplify=simplify, keep_io=keep_io)
        if not attempt.faults:
            model.graph, model.ir_version = attempt.model.graph, attempt.model.ir_version
            model.functions.clear()
            return attempt
        failed.append(attempt)
    nearest = min(failed, key=lambda attempt: attempt.faults)
    raise refusal(model, profile, nearest.obstacles, nearest.problems)


def _plans(model: ir.Model, profile: Profile, *, must_fold: bool) -> Iterator[tuple[int, bool]]:
    """Yield an opset and whether to simplify first, from the least change to the most."""
    source = default_opset(model) or profile.preferred_opset or NEWEST_OPSET
    nearest = profile.opsets.nearest(source) if profile.opsets else source
    check_range(source, nearest)
    preferred = profile.preferred_opset or nearest
    # An operator that is broken only at this opset is better converted than rebuilt.
    limited = {
        name for name, each in profile.operators.items() if each.opset and each.opset.nearest(nearest) != nearest
    }
    if not limited.isdisjoint(node.op_type for node in all_nodes(model)):
        nearest = preferred
    yield from dict.fromkeys([(nearest, must_fold), (nearest, True), (preferred, True)])


def _has_foldable_nodes(model: ir.Model) -> bool:
    facts = analyze(model)
    return any(
        all(facts.constant(value) is not None for value in node.outputs)
        if node.op_type in ("Shape", "Size")
        else bool(node.inputs)
        and all(value is None or stored_constant(value, model) is not None for value in node.inputs)
        for node in all_nodes(model)
        if node.op_type not in (*QUANTIZATION_PAIR, "Cast")
    )


def _attempt(source: ir.Model, profile: Profile, opset: int, *, simplify: bool, keep_io: bool) -> Fitting:
    attempt = Fitting(model := source.clone(), simplify)
    set_ir_version(model, max(model.ir_version, FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS))
    if simplify:
        simplify_model(model, EditCounts())
    if not keep_io:
        attempt.encode, attempt.decode = retype(model, profile)
    for _ in range(MAX_ROUNDS):
        _fit_nodes(attempt, profile, opset)
        fired = [] if attempt.obstacles else avoid_traps(model, profile)
        for outcome in fired:
            attempt.traps[outcome.name] += outcome.matches
        if not fired:
            break
    _label(attempt)
    known = {obstacle.operator for obstacle in attempt.obstacles}
    attempt.problems += [problem for problem in problems(model, profile) if not known or _is_of_the_whole(problem)]
    return attempt


def _is_of_the_whole(problem: str) -> bool:
    return problem.startswith(("the input", "the output", "inputs "))


def _fit_nodes(attempt: Fitting, profile: Profile, opset: int) -> None:
    model = attempt.model
    for spare_joints in (True, False):
        fitter = Fitter(model, opset, profile, attempt.findings, spare_joints=spare_joints)
        fitter.run()
        label(model, opset)
        attempt.warnings += fitter.warnings
        if fitter.obstacles:
            attempt.obstacles = fitter.obstacles[::-1]
            return
        facts = analyze(model)
        misfits = set(node_misfits(profile, facts))
        cancel_joints(facts, misfits)
        if not misfits:
            return


def _label(attempt: Fitting) -> None:
    model = attempt.model
    for domain in set(model.opset_imports) - {"", *(node.domain for node in all_nodes(model))}:
        del model.opset_imports[domain]  # a runtime may refuse a domain that no node is in
    if attempt.obstacles:
        return
    try:
        convert(model, default_opset(model) or NEWEST_OPSET, None)  # for the lowest IR version that will do
    except UnsupportedConversion as error:
        attempt.problems.append(error.message)
