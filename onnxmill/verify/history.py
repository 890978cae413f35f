"""Cuts a run into segments by the steps' claims, and notes which step touched which value.

It tells verification how to line two graphs up and whom to name. What changed is read from the graphs alone.
"""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import onnx_ir as ir

from onnxmill.core.budget import Budget
from onnxmill.core.claims import Approximate, Claim, InputDomain, Renames
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.graph.origin import Origin, origin_of
from onnxmill.graph.protos import Dims
from onnxmill.graph.walk import defined_values, graphs_within, required_inputs
from onnxmill.shapes.declared import declared_size
from onnxmill.verify.inlining import name_in_function
from onnxmill.verify.snapshot import Snapshot


class Attribution(NamedTuple):
    """The step, and within it the rule or adapter, that a fault is put down to."""

    step: str
    position: int
    claim: Claim
    origin: Origin | None = None
    rival: str | None = None
    """Another step that changed the same value, and is less likely to be at fault."""

    def __str__(self) -> str:
        step = f"step {self.position + 1} ({self.step})"
        named = f"{self.origin.label} in {step}" if self.origin else step
        return f"{named}, or else {self.rival}" if self.rival else named

    @property
    def is_by_rule(self) -> bool:
        return self.claim.edits == "nodes by rule"

    def after(self, earlier: "Attribution | None") -> "Attribution":
        """Suspect a user's rule before any other step, and otherwise the later one."""
        if earlier is None:
            return self
        first, second = (earlier, self) if earlier.is_by_rule and not self.is_by_rule else (self, earlier)
        return first._replace(rival=str(second._replace(rival=None)))


class _State(NamedTuple):
    node: ir.Node | None
    origin: Origin | None
    inputs: tuple[ir.Value | None, ...]


_States = dict[tuple[str, ir.Graph], _State]
_NO_STATE = _State(None, None, ())


@dataclass
class Segment:
    """A run of steps whose end can be compared with its start. Most pipelines are one segment.

    Every key is a value's latest name, except in `survivors`.
    """

    survivors: dict[str, str]
    """The latest name of each of the start's values that no step has removed."""
    start: Snapshot | None = None
    """None for the source."""
    end: Snapshot | None = None
    """None for the saved result."""
    stop: int = 0
    """How many of the pipeline's steps have run at its end."""
    takes_samples: bool = True
    """Whether its start takes the source's inputs."""
    is_approximate: bool = False
    is_nested: bool = False
    """It holds exact steps of an approximate segment to their own, stricter claim."""
    is_cut: bool = False
    budget: Budget | None = None
    """That of its one step, if it has one."""
    edit: Attribution | None = None
    """Its one step, if that changed the interface or the wiring."""
    is_variant: bool = False
    """The user's samples and sizes are for all the pipeline's results, so some may not fit this one."""
    other_names: Collection[str] = ()
    """The inputs and axes that the pipeline's other results have."""
    steps: list[Attribution] = field(default_factory=list)
    """The steps that changed anything."""
    makers: dict[str, Attribution] = field(default_factory=dict)
    """The step that made, changed or removed each value."""
    rewired: dict[str, Attribution] = field(default_factory=dict)
    """The last step to give other inputs to each value's node."""
    input_dims: dict[str, Dims] = field(default_factory=dict)
    """The shapes that the user has given to inputs, by fixing or naming their axes."""
    fixed: dict[str, int] = field(default_factory=dict)
    """The size of each named axis that was fixed."""
    narrowed: dict[str, None] = field(default_factory=dict)
    """The inputs that were told to take less than they could."""
    freed: dict[str, Mapping[int, int]] = field(default_factory=dict)
    """The old size of each freed axis."""
    axis_names: dict[str, str] = field(default_factory=dict)
    """The latest name of each renamed axis, by any earlier name."""

    @property
    def is_interface_only(self) -> bool:
        return self.edit is not None and self.edit.claim.edits == "interface"

    def last(self, fits: Callable[[Claim], object] = bool) -> Attribution | None:
        """Return the last step whose claim fits, or failing that the last of all."""
        return next((step for step in reversed(self.steps) if fits(step.claim)), self.steps[-1] if self.steps else None)

    def last_to_edit(self, edits: str) -> Attribution | None:
        return self.last(lambda claim: claim.edits == edits)

    def can_take(self, domain: InputDomain, values: _States) -> bool:
        """Say whether, after a step with this claim, the start could still supply the inputs that the model takes."""
        if self.freed and domain != InputDomain():
            return False
        if domain.cut is not None:
            return ({name for name, _ in values} - set(self.survivors.values())).isdisjoint(domain.cut)
        return not (domain.freed and (self.is_cut or self.narrowed))

    def follow(self, step: Attribution, model: ir.Model, before: _States, after: _States) -> None:
        self.steps.append(step)
        self.budget = step.claim.fidelity if isinstance(step.claim.fidelity, Budget) else None
        self.edit = step if step.claim.changes_interface else None
        self._follow_renames(step.claim.renames)
        self._follow_inputs(step.claim, model)
        present = {name for name, _ in after}
        self.survivors = {first: name for first, name in self.survivors.items() if name in present}
        for (name, _), old in before.items():
            if name not in present:
                self.makers[name] = self._attributed(step, None if old.node is None else origin_of(old.node))
        for key, new in after.items():
            name, old = key[0], before.get(key, _NO_STATE)
            if old is _NO_STATE or new.node is not old.node or new.origin != old.origin:
                self.makers[name] = self._attributed(step, new.origin).after(self.makers.get(name))
            elif new.inputs != old.inputs:
                self.rewired[name] = step

    def _attributed(self, step: Attribution, origin: Origin | None) -> Attribution:
        """An approximate change answers for all that is later made of its nodes, but only in its own segment."""
        if origin and self.is_approximate:
            return step._replace(origin=origin.within or origin)
        return step._replace(origin=None if origin and origin.approximate else origin)

    def _follow_renames(self, renames: Renames) -> None:
        self.axis_names = {**renames.axes, **{old: renames.axes.get(new, new) for old, new in self.axis_names.items()}}
        self.survivors = {first: renames.tensors.get(name, name) for first, name in self.survivors.items()}
        for table in (self.makers, self.rewired, self.input_dims, self.narrowed, self.freed):
            moved = {new: table.pop(old) for old, new in renames.tensors.items() if old in table}
            table.update(moved)  # type: ignore[arg-type]

    def _follow_inputs(self, claim: Claim, model: ir.Model) -> None:
        domain = claim.domain
        self.is_cut |= domain.cut is not None
        self.narrowed |= dict.fromkeys([*domain.fixed, *domain.narrowed])
        self.freed |= domain.freed
        for name, sizes in domain.fixed.items():
            dims = dict(enumerate(self.input_dims.get(name, ())))
            self.fixed |= {dim: size for axis, size in sizes.items() if isinstance(dim := dims.get(axis), str)}
        if claim.renames.axes or domain.fixed or domain.cut is not None:
            for value in model.graph.inputs:
                if value.name and value.shape is not None:
                    self.input_dims[value.name] = [declared_size(size) for size in value.shape]


class History:
    """Call `begin` before each step, `record` after it, and `finish` after the last."""

    def __init__(self, model: ir.Model, options: VerifyOptions, *, follows_samples: bool = False) -> None:
        self._level, self._follows_samples = options.level, follows_samples
        self.required_inputs = [value.name or "" for value in required_inputs(model.graph)]
        self.inputs = [[value.name or "" for value in model.graph.inputs]]
        """The names of the source's inputs, and of those after each step."""
        self.before_cuts: dict[int, Snapshot] = {}
        """If it `follows_samples`: the model that each cutting step found, which gives the values at the cut."""
        self._latest: Snapshot | None = None
        self._states = _states(model) if options.level != "none" else {}
        self._before: Snapshot | None = None
        self._current = self._new_segment()
        self._nested: Segment | None = None
        self.claims: list[Claim] = []
        self.segments: list[Segment] = []
        """In the order in which they end."""

    def begin(self, model: ir.Model) -> None:
        """Keep the model as it is, since the claim that comes with the next step may end a segment here."""
        if self._current.steps and self._before is None and self._level != "none":
            self._before = Snapshot.of(model)
        if self._follows_samples:
            self._latest = self._before or Snapshot.of(model)

    def checkpoint(self, model: ir.Model, step_type: str, claim: Claim) -> None:
        """Note a part of the step that is under way."""
        self._follow(model, step_type, claim)
        self.begin(model)

    def record(self, model: ir.Model, step_type: str, claim: Claim, *, changed: bool = True) -> None:
        if changed:
            self._follow(model, step_type, claim)
        if self._latest is not None and claim.domain.cut is not None:
            self.before_cuts[len(self.claims)] = self._latest
        self.inputs.append([value.name or "" for value in model.graph.inputs])
        self.claims.append(claim)

    def _follow(self, model: ir.Model, step_type: str, claim: Claim) -> None:
        if self._level != "none":
            self._cut_for(claim)
            renamed = claim.renames.tensors
            before = {(renamed.get(name, name), graph): state for (name, graph), state in self._states.items()}
            self._states, self._before = _states(model), None
            for segment in filter(None, (self._nested, self._current)):
                segment.follow(Attribution(step_type, len(self.claims), claim), model, before, self._states)

    def branch(self, model: ir.Model) -> "History":
        """Start the history of a variant. Its source is the result of this one, of which `model` is a copy."""
        other = copy.copy(self)
        vars(other).update(
            {name: copy.copy(held) for name, held in vars(self).items() if isinstance(held, list | dict)}
        )
        other._states, other.segments = _states(model) if self._level != "none" else {}, []
        other._current = other._new_segment(takes_samples=self._current.takes_samples and not self._current.is_cut)
        return other

    def finish(self) -> None:
        self._states, self._before, self._latest = {}, None, None  # they hold the whole model
        self._close(self._nested, self._current)

    def _cut_for(self, claim: Claim) -> None:
        stands_alone = claim.changes_interface or isinstance(claim.fidelity, Budget)
        if self._before and (stands_alone or self._current.edit or self._current.budget):
            self._close(self._nested, self._current)
            self._current = self._new_segment(takes_samples=self._current.takes_samples and not self._current.is_cut)
        if self._level == "structure":
            return
        open_segments = filter(None, (self._nested, self._current))
        if self._before and not all(segment.can_take(claim.domain, self._states) for segment in open_segments):
            self._close(self._nested, self._current)
            self._current = self._new_segment(takes_samples=False)
        current = self._current
        if isinstance(claim.fidelity, Approximate):
            if self._before and current.steps and not current.is_approximate:
                self._nested = Segment(**{name: copy.copy(value) for name, value in vars(current).items()})
                self._nested.is_nested = True
            self._close(self._nested)
            current.is_approximate = True
        elif self._before and current.is_approximate and self._nested is None:
            self._nested = self._new_segment(takes_samples=current.takes_samples and not current.is_cut)
            self._nested.is_nested = True

    def _new_segment(self, *, takes_samples: bool = True) -> Segment:
        return Segment({name: name for name, _ in self._states}, start=self._before, takes_samples=takes_samples)

    def _close(self, *segments: Segment | None) -> None:
        for segment in filter(None, segments):
            segment.end, segment.stop = self._before, len(self.claims)
            self.segments.append(segment)
        self._nested = None


def _states(model: ir.Model) -> _States:
    states = {}
    for name, graph, value in _named_values(model):
        node = value.producer()
        states[name, graph] = (
            _State(node, origin_of(node), tuple(node.inputs)) if node is not None else _State(None, None, ())
        )
    return states


def _named_values(model: ir.Model) -> Iterator[tuple[str, ir.Graph, ir.Value]]:
    for graph in graphs_within(model.graph):
        yield from ((value.name or "", graph, value) for value in defined_values(graph))
    for function in model.functions.values():
        for graph in graphs_within(function.graph):
            for value in defined_values(graph):
                yield name_in_function(function.name, value.name or ""), graph, value
