"""What the steps did to names and inputs, and which step touched which value.

It tells verification how to line two graphs up and whom to name. What changed is read from the graphs alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import onnx_ir as ir

from onnxmill.core.report import StepReport
from onnxmill.graph.origin import Origin, origin_of
from onnxmill.graph.protos import Dims
from onnxmill.graph.walk import defined_values, graphs_within
from onnxmill.pipeline.document import Pipeline
from onnxmill.pipeline.steps import Extract, FixAxes, FreeAxes, RenameAxes, RenameTensors, StepOptions
from onnxmill.shapes.declared import declared_size
from onnxmill.verify.inlining import name_in_function
from onnxmill.verify.snapshot import Snapshot


class Culprit(NamedTuple):
    step: str
    position: int
    origin: Origin | None = None
    rival: str | None = None
    """Another step that changed the same value, and is less likely to be at fault."""

    def __str__(self) -> str:
        step = f"step {self.position + 1} ({self.step})"
        named = f"{self.origin.label} in {step}" if self.origin else step
        return f"{named}, or else {self.rival}" if self.rival else named

    def after(self, earlier: "Culprit | None") -> "Culprit":
        """Suspect a user's rule before any other step, and otherwise the later one."""
        if earlier is None:
            return self
        first, second = (earlier, self) if earlier.step == "rewrite" != self.step else (self, earlier)
        return first._replace(rival=str(second._replace(rival=None)))


@dataclass
class Leg:
    """A run of steps whose end can be compared with its start. Most pipelines are one leg.

    Every key is a value's latest name, except in `survivors`.
    """

    survivors: dict[str, str]
    """The latest name of each of the start's values that no step has removed."""
    steps: list[Culprit] = field(default_factory=list)
    """The steps that changed anything."""
    culprits: dict[str, Culprit] = field(default_factory=dict)
    """The step that made, changed or removed each value."""
    rewired: dict[str, Culprit] = field(default_factory=dict)
    """The last step to give other inputs to each value's node."""
    input_dims: dict[str, Dims] = field(default_factory=dict)
    """The shapes that the user has given to inputs, by fixing or naming their axes."""
    fixed: dict[str, int] = field(default_factory=dict)
    """The size of each named axis that was fixed."""
    narrowed: dict[str, None] = field(default_factory=dict)
    """The inputs that were told to take less than they could."""
    freed: dict[str, dict[int, int]] = field(default_factory=dict)
    """The old size of each freed axis."""
    axis_names: dict[str, str] = field(default_factory=dict)
    """The latest name of each renamed axis, by any earlier name."""
    tensor_names: dict[str, str] = field(default_factory=dict)
    """The latest name of each renamed value, by any earlier name."""
    extracted: bool = False
    end: Snapshot | None = None
    """None for the last leg, which ends in the saved result."""

    def last_of(self, *types: str) -> Culprit | None:
        """Return the last step of one of these types, or failing that the last of all."""
        return next(
            (step for step in reversed(self.steps) if step.step in types), self.steps[-1] if self.steps else None
        )


class _State(NamedTuple):
    node: ir.Node | None
    origin: Origin | None
    inputs: tuple[ir.Value | None, ...]


class History:
    def __init__(self, model: ir.Model, pipeline: Pipeline) -> None:
        self._steps = pipeline.steps if pipeline.verify.level != "none" else []
        self._runs_models = pipeline.verify.level != "structure"
        self._recorded = 0
        self._states = _states(model) if self._steps else {}
        self.legs = [Leg({name: name for name, _ in self._states})]

    def record(self, model: ir.Model, options: StepOptions, report: StepReport) -> None:
        """Note what a step has just done."""
        if not self._steps:
            return
        step = Culprit(options.type, self._recorded)
        self._recorded += 1
        if report.changed:
            self.legs[-1].steps.append(step)
            self._follow_interface(model, options, report)
            self._follow_values(model, step)
        if self._recorded == len(self._steps):
            self._states = {}  # they hold the whole model
        elif self._runs_models and self._needs_new_leg(self._steps[self._recorded]):
            self.legs[-1].end = Snapshot.of(model)
            self.legs.append(Leg({name: name for name, _ in self._states}))

    def _needs_new_leg(self, following: StepOptions) -> bool:
        """Say whether, after the next step, the model would take inputs that the leg's start could not supply."""
        leg = self.legs[-1]
        if leg.freed and isinstance(following, Extract | FixAxes | FreeAxes):
            return True
        if isinstance(following, Extract):
            new = {name for name, _ in self._states} - set(leg.survivors.values())
            return not new.isdisjoint([*(following.inputs or ()), *(following.outputs or ())])
        return isinstance(following, FreeAxes) and (leg.extracted or bool(leg.narrowed))

    def _follow_interface(self, model: ir.Model, options: StepOptions, report: StepReport) -> None:
        leg, findings = self.legs[-1], dict(report)
        if isinstance(options, RenameTensors):
            self._rename(findings["renamed"])
        elif isinstance(options, RenameAxes):
            leg.axis_names = _followed(leg.axis_names, findings["renamed"])
        elif isinstance(options, FixAxes):
            leg.narrowed |= dict.fromkeys(findings["fixed"])
            for name, sizes in findings["fixed"].items():
                dims = dict(enumerate(leg.input_dims.get(name, ())))
                leg.fixed |= {dim: size for axis, size in sizes.items() if isinstance(dim := dims.get(axis), str)}
        elif isinstance(options, FreeAxes):
            leg.freed = findings["freed"]
        elif isinstance(options, Extract):
            leg.extracted = True
            leg.narrowed |= dict.fromkeys(options.shapes)
        if isinstance(options, RenameAxes | FixAxes | Extract):
            for value in model.graph.inputs:
                if value.name and value.shape is not None:
                    leg.input_dims[value.name] = [declared_size(size) for size in value.shape]

    def _rename(self, renamed: Mapping[str, str]) -> None:
        leg = self.legs[-1]
        leg.survivors = {first: renamed.get(name, name) for first, name in leg.survivors.items()}
        leg.tensor_names = _followed(leg.tensor_names, renamed)
        for table in (leg.culprits, leg.rewired, leg.input_dims, leg.narrowed, leg.freed):
            moved = {new: table.pop(old) for old, new in renamed.items() if old in table}
            table.update(moved)  # type: ignore[arg-type]
        self._states = {(renamed.get(name, name), graph): state for (name, graph), state in self._states.items()}

    def _follow_values(self, model: ir.Model, step: Culprit) -> None:
        leg, before, after = self.legs[-1], self._states, _states(model)
        present = {name for name, _ in after}
        leg.survivors = {first: name for first, name in leg.survivors.items() if name in present}
        for (name, _), old in before.items():
            if name not in present:
                leg.culprits[name] = step._replace(origin=None if old.node is None else origin_of(old.node))
        for key, new in after.items():
            name, old = key[0], before.get(key, _NO_STATE)
            if old is _NO_STATE or new.node is not old.node or new.origin != old.origin:
                leg.culprits[name] = step._replace(origin=new.origin).after(leg.culprits.get(name))
            elif new.inputs != old.inputs:
                leg.rewired[name] = step
        self._states = after


_NO_STATE = _State(None, None, ())


def _followed(latest: Mapping[str, str], renamed: Mapping[str, str]) -> dict[str, str]:
    return {**renamed, **{old: renamed.get(name, name) for old, name in latest.items()}}


def _states(model: ir.Model) -> dict[tuple[str, ir.Graph], _State]:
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
