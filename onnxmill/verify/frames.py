"""The values of one graph during one run, and the frames with which its sub-graphs start."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx

from onnxmill.core.evidence import TrialSummary
from onnxmill.graph.protos import attribute_of, bodies
from onnxmill.verify.parts import Part
from onnxmill.verify.runtime import Values
from onnxmill.verify.scope import Scope

Types = dict[str, onnx.TypeProto]


@dataclass
class Frame:
    trial: TrialSummary
    values: Values
    sizes: dict[str, int]
    """What the result's axis names stand for."""
    source_sizes: dict[str, int]
    is_forced: bool = False
    """The model itself would not have entered this graph on these inputs."""
    edge: str | None = None
    """The kind of caveat that a difference here is, if the inputs are not ordinary ones."""

    @property
    def is_aimed(self) -> bool:
        return self.trial.values is not None

    def entering(self, values: Values | None = None, *, is_forced: bool = False) -> "Frame":
        values = self.values | (values or {})
        return replace(self, values=values, sizes=dict(self.sizes), is_forced=self.is_forced or is_forced)


def branch_frames(node: onnx.NodeProto, branch: str, frames: list[Frame]) -> list[Frame]:
    """Return the frames that take this branch of an If. If no ordinary one does, the plain ones are made to."""
    taking = [frame for frame in frames if frame.values[node.input[0]].all() == (branch == "then_branch")]
    is_reached = not all(frame.edge for frame in taking)
    forced = [] if is_reached else [frame.entering(is_forced=True) for frame in frames if not frame.is_aimed]
    return forced + [frame.entering() for frame in taking]


class Iterations:
    """Steps through a Loop or Scan node of the source."""

    def __init__(self, node: onnx.NodeProto, body: Scope, outer_types: Types) -> None:
        self._node, self._body = node, body
        self._names = [value.name for value in bodies(node)["body"].input]
        self._scanned = attribute_of(node, "num_scan_inputs").i
        self.types = outer_types | {
            name: outer_types[outer] for name, outer in zip(self._names, node.input, strict=True) if outer
        }
        if node.op_type == "Loop":
            self.types[self._names[0]] = onnx.helper.make_tensor_type_proto(onnx.TensorProto.INT64, None)
            self.types[self._names[1]] = onnx.helper.make_tensor_type_proto(onnx.TensorProto.BOOL, None)
        self._carried = self._names[1:] if node.op_type == "Loop" else self._names[: -self._scanned]
        self._next = body.outputs[: len(self._carried)]
        computed = [name for name in dict.fromkeys(self._next) if name not in body.inputs]
        inputs = {name: self.types[name] for name in body.inputs}
        self._step = Part.computing(body, inputs, computed)

    def frames(self, outer: Frame) -> Iterator[Frame]:
        """Yield a frame for each iteration. A Loop that makes none is made to make one."""
        state = {
            name: outer.values[given] if given else np.array(True)
            for name, given in zip(self._names, self._node.input, strict=True)
            if name in self._carried
        }
        for index, fresh in enumerate(self._fresh_values(outer.values)):
            has_ended = self._has_ended(index, state, outer.values)
            if has_ended and index:
                return
            frame = outer.entering(state | fresh, is_forced=has_ended)
            values = dict(frame.values)
            yield frame
            if has_ended:
                return
            values |= self._step.run(values)
            state = {name: values[output] for name, output in zip(self._carried, self._next, strict=True)}

    def _has_ended(self, index: int, state: Values, outer: Values) -> bool:
        if self._node.op_type != "Loop":
            return False
        limit = self._node.input[0]
        return bool(limit and index >= outer[limit].item()) or not state[self._names[1]].all()

    def _fresh_values(self, outer: Mapping[str, np.ndarray]) -> Iterator[Values]:
        if self._node.op_type == "Loop":
            rank = len(bodies(self._node)["body"].input[0].type.tensor_type.shape.dim)
            return ({self._names[0]: np.full([1] * rank, index)} for index in range(2**63 - 1))
        axes = attribute_of(self._node, "scan_input_axes").ints or [0] * self._scanned
        backwards = attribute_of(self._node, "scan_input_directions").ints or [0] * self._scanned
        scanned = [
            np.moveaxis(outer[name], axis, 0)[:: -1 if is_backwards else 1]
            for name, axis, is_backwards in zip(self._node.input[-self._scanned :], axes, backwards, strict=True)
        ]
        names = self._names[-self._scanned :]
        return (dict(zip(names, map(np.array, rows), strict=True)) for rows in zip(*scanned, strict=True))
