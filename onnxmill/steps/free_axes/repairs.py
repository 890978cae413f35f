"""Repairs, one operator at a time, the constants that held a size which is now free."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from onnxmill.graph.constants import is_overridable
from onnxmill.graph.editor import Builder
from onnxmill.shapes.sizes import Size
from onnxmill.steps.free_axes.freed import FreedSizes, Unrepairable
from onnxmill.steps.free_axes.reshape_repair import freed_target

SIZE_OPERANDS = {("Expand", 1), ("Reshape", 1), ("Resize", 3), ("Slice", 2)}
"""The operands whose contents a repair rewrites."""

_TO_THE_END = 2**63 - 1


class Repair:
    """One node's repair. Each method named in `REPAIRS` gives `inputs` the values that should replace the node's."""

    def __init__(self, freed: FreedSizes, build: Builder) -> None:
        self._freed = freed
        self._facts = freed.facts
        self._build = build
        self._node = build.anchor
        self.inputs = list(self._node.inputs)

    def reshape(self) -> None:
        source, written = self._shape(0), self._sizes(1)
        if written is None or not any(map(self._freed.moves, source)):
            return
        copies = not self._node.attributes.get_int("allowzero", 0)
        target = [source[k] if size == 0 and copies and k < len(source) else size for k, size in enumerate(written)]
        new = freed_target(self._freed, self._node, source, target)
        if all(size == old for size, old in zip(new, target, strict=True) if old != -1):
            return
        new = [
            0 if copies and k < len(source) and size == source[k] != target[k] else size for k, size in enumerate(new)
        ]
        new = [old if size == kept else size for size, kept, old in zip(new, target, written, strict=True)]
        symbolic = [k for k, size in enumerate(new) if not isinstance(size, int)]
        if symbolic and -1 not in new and copies:
            new[symbolic[-1]] = -1
        self._set_sizes(1, new, written)

    def expand(self) -> None:
        source, written = self._shape(0), self._sizes(1)
        if written is not None:
            aligned = [*[1] * len(written), *source][-len(written) :] if written else []
            pairs = zip(written, aligned, strict=True)
            self._set_sizes(1, [1 if self._freed.held_old_size(size, free) else size for size, free in pairs], written)
            self._narrow_for_broadcast([source, written], self._shapes_of([0]))

    def resize(self) -> None:
        """A size that was a whole multiple of the input's stays so. Any other is taken to be meant."""
        source, written = self._shape(0), self._sizes(3)
        axes = self._node.attributes.get_ints("axes", range(len(source)))
        if written is None or not source or len(written) != len(axes):
            return
        new = list(written)
        for k, free in enumerate(source[axis] for axis in axes):
            old, size = self._freed.old(free), written[k]
            if self._freed.moves(free) and isinstance(old, int) and isinstance(size, int) and old and size % old == 0:
                new[k] = free * (size // old)
            if self._freed.moves(free) and isinstance(size, int):
                meaning = f"stays {size}" if new[k] == size else f"is {new[k]}, and not always {size}"
                self._freed.guess(self._node, free, f"the size of axis {axes[k]} {meaning}")
        self._set_sizes(3, new, written)

    def slice(self) -> None:
        """A slice that ran to the old end runs to the new one."""
        source, ends = self._shape(0), self._sizes(2)
        axes = self._sizes(3) if self._input(3) else range(len(ends or ()))
        if ends is None or axes is None or not source:
            return
        sliced = [source[axis] if isinstance(axis, int) else 0 for axis in axes]
        new = list(ends)
        for k, (end, free) in enumerate(zip(ends, sliced, strict=True)):
            if self._freed.held_old_size(end, free):
                new[k] = _TO_THE_END
                self._freed.guess(self._node, free, f"it runs to the end of {free}, and not to {end}")
        self._set_sizes(2, new, ends)

    def gather(self) -> None:
        source, indices, axis = self._shape(0), self._sizes(1), self._node.attributes.get_int("axis", 0)
        if not -len(source) <= axis < len(source) or not indices or len(indices) > 1 or indices == [0]:
            return
        if self._freed.held_old_size(indices[0] + 1, free := source[axis]):
            self._freed.guess(self._node, free, f"it reads position {indices[0]}, and not the last of {free}")

    def pool(self) -> None:
        for window, free in zip(self._node.attributes.get_ints("kernel_shape", ()), self._shape(0)[2:], strict=False):
            if window > 1 and self._freed.held_old_size(window, free):
                self._freed.guess(self._node, free, f"its window is {window}, and not the whole of {free}")

    def squeeze(self) -> None:
        squeezes_all = self._input(1) is None and "axes" not in self._node.attributes
        if squeezes_all and any(self._freed.held_old_size(1, size) for size in self._shape(0)):
            raise Unrepairable("it removes that axis")

    def broadcast(self) -> None:
        shapes = self._shapes_of(range(len(self.inputs)))
        self._narrow_for_broadcast(list(shapes.values()), shapes)

    def matmul(self) -> None:
        shapes = self._shapes_of([0, 1])
        self._narrow_for_broadcast(list(shapes.values()), shapes, last_axes_apart=2)

    def concat(self) -> None:
        self._match_beside(self._node.attributes.get_int("axis", 1))

    def gather_elements(self) -> None:
        self._match_beside(self._node.attributes.get_int("axis", 0))

    def recurrent(self) -> None:
        batch_axis = 1 - self._node.attributes.get_int("layout", 0)
        for index, axis in ((4, 0), (5, batch_axis), (6, batch_axis)):  # the lengths, and the two initial states
            self._stretch(index, axis, like=(0, batch_axis))

    def _input(self, index: int) -> ir.Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def _shape(self, index: int) -> Sequence[Size]:
        """An unknown rank, like a scalar, has nothing to repair."""
        value = self._input(index)
        return () if value is None else self._facts.shape(value) or ()

    def _shapes_of(self, indices: Sequence[int]) -> dict[int, Sequence[Size]]:
        return {index: self._shape(index) for index in indices}

    def _sizes(self, index: int) -> list[Size] | None:
        if (value := self._input(index)) is None:
            return None
        # Old exporters list every initializer as an input. The default is what held the old size.
        has_default = is_overridable(value, self._facts.model) and value.const_value is not None
        elements = value.const_value.numpy() if has_default and value.const_value else self._facts.elements(value)
        return None if elements is None else elements.ravel().tolist()

    def _set_sizes(self, index: int, new: Sequence[Size], written: Sequence[Size]) -> None:
        old, data = self.inputs[index], self.inputs[0]
        if list(new) == list(written) or old is None or data is None:
            return
        if len(numbers := [size for size in new if isinstance(size, int)]) == len(new):
            dtype = self._facts.dtype(old)
            limit = np.iinfo(np.int32).max if dtype is ir.DataType.INT32 else _TO_THE_END
            self.inputs[index] = self._build.constant([min(size, limit) for size in numbers], dtype)
            return
        parts = [
            self._build.op("Gather", old, self._build.constant([k]))
            if size == written[k] and not isinstance(size, int)
            else self._freed.compute(self._build, size, near=data)
            for k, size in enumerate(new)
        ]
        self.inputs[index] = self._build.op("Concat", *parts, axis=0)

    def _narrow_for_broadcast(
        self, shapes: Sequence[Sequence[Size]], operands: dict[int, Sequence[Size]], last_axes_apart: int = 0
    ) -> None:
        for index, shape in operands.items():
            for axis in range(-len(shape), -last_axes_apart):
                others = [other[axis] for other in shapes if len(other) >= -axis]
                if shape[axis] != 1 and any(self._freed.held_old_size(shape[axis], other) for other in others):
                    self._narrow(index, axis + len(shape))

    def _match_beside(self, own_axis: int) -> None:
        """Stretch the inputs of an operator that does not broadcast, along every axis but its own."""
        shapes = self._shapes_of(range(len(self.inputs)))
        rank = max(map(len, shapes.values()))
        for axis in (axis for axis in range(rank) if axis != own_axis % rank):
            leader = next((index for index, shape in shapes.items() if shape and self._freed.moves(shape[axis])), None)
            for index in shapes if leader is not None else ():
                self._stretch(index, axis, like=(leader or 0, axis))

    def _stretch(self, index: int, axis: int, like: tuple[int, int]) -> None:
        """Repeat an input that kept the old size along an axis, to the size that another input has."""
        shape, leader_shape, leader = self._shape(index), self._shape(like[0]), self.inputs[like[0]]
        if leader is None or len(shape) <= axis or len(leader_shape) <= like[1]:
            return
        if self._freed.held_old_size(shape[axis], free := leader_shape[like[1]]):
            if shape[axis] != 1:
                self._narrow(index, axis)
            sizes = [self._freed.compute(self._build, free if k == axis else 1, leader) for k in range(len(shape))]
            self.inputs[index] = self._build.op("Expand", self.inputs[index], self._build.op("Concat", *sizes, axis=0))

    def _narrow(self, index: int, axis: int) -> None:
        """Keep one slice of an input that is the same all along an axis."""
        value = self.inputs[index]
        if value is None:
            return
        if (array := self._facts.constant(value)) is not None and (array == array.take([0], axis)).all():
            self.inputs[index] = self._build.constant(array.take([0], axis))
        elif self._is_repeated(value, axis - len(self._shape(index))):
            self.inputs[index] = self._build.op("Gather", value, self._build.constant([0]), axis=axis)
        else:
            raise Unrepairable(
                f"its input {value.name!r} holds different values along that axis, for the old size only"
            )

    def _is_repeated(self, value: ir.Value, axis_from_end: int) -> bool:
        node = value.producer()
        if node is None or node.domain or node.op_type not in ("Expand", "Tile") or node.inputs[0] is None:
            return node is not None and node.op_type == "ConstantOfShape"
        shape = self._facts.shape(node.inputs[0])
        return shape is not None and (len(shape) < -axis_from_end or shape[axis_from_end] == 1)


_BROADCASTING = (
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min "
    "Mod Mul Or Pow PRelu Sub Sum Where Xor"
)
REPAIRS: dict[str, Callable[[Repair], None]] = {
    "Concat": Repair.concat,
    "Expand": Repair.expand,
    "Gather": Repair.gather,
    "GatherElements": Repair.gather_elements,
    "MatMul": Repair.matmul,
    "Reshape": Repair.reshape,
    "Resize": Repair.resize,
    "Slice": Repair.slice,
    "Squeeze": Repair.squeeze,
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), Repair.pool),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), Repair.recurrent),
    **dict.fromkeys(_BROADCASTING.split(), Repair.broadcast),
}
