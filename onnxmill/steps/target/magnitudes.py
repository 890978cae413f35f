"""Bounds the integers that a value can hold, so that a narrower type is used only where they fit."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import onnx_ir as ir

from onnxmill.decompose.tracking import ValueTracker

SMALL = 2**15
"""What a dynamic size, and where need be an element of an int32 input, counts as in arithmetic."""

MOVING = frozenset(
    """Compress DepthToSpace Expand Flatten Gather GatherElements GatherND Identity MaxPool ReduceMax ReduceMin Reshape
    ReverseSequence Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze""".split()  # noqa: SIM905
)
"""Their outputs' elements are those of their first input."""
_MIXING = {"Clip": (0, 1, 2), "Pad": (0, 2), "Where": (1, 2), "Range": (0, 1), "OneHot": (2,), "Mod": (1,)}
_MIXING |= dict.fromkeys(["Abs", "Div", "Neg", "Relu", "Sign"], (0,))
_COUNTING = frozenset({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape"})
_COMBINING: dict[str, Callable[..., float]] = {"Add": sum, "Sub": sum, "Mul": math.prod}
_COMBINING |= dict.fromkeys(["Concat", "Max", "Min"], max)
_DEEPEST = 200


class Magnitude(NamedTuple):
    certain: float
    likely: float
    """If the int32 inputs in `inputs` hold small numbers."""
    inputs: frozenset[str] = frozenset()


class Magnitudes:
    def __init__(self, tracker: ValueTracker) -> None:
        self._tracker = tracker
        self._known: dict[ir.Value, Magnitude] = {}

    def of(self, value: ir.Value, depth: int = 0) -> Magnitude:
        if value not in self._known:
            dtype = self._tracker.dtype(value)
            most = 1 if dtype is ir.DataType.BOOL else int(dtype.max) if dtype and dtype.is_integer() else math.inf
            found = self._work_out(value, depth) if depth < _DEEPEST and most > 1 else None
            found = found or Magnitude(most, most)
            self._known[value] = found._replace(certain=min(found.certain, most), likely=min(found.likely, most))
        return self._known[value]

    def _work_out(self, value: ir.Value, depth: int) -> Magnitude | None:
        dtype, node = self._tracker.dtype(value), value.producer()
        array = self._tracker.contents(value)
        if array is None and value.is_initializer() and dtype is not None and dtype.is_integer():
            array = self._tracker.facts.constant(value)
        if array is not None:
            largest = max(abs(array.min().item()), abs(array.max().item())) if array.size else 0
            return Magnitude(largest, largest)
        if node is None:
            is_user_input = value.is_graph_input() and value.graph is self._tracker.facts.model.graph
            is_int32_input = is_user_input and dtype is ir.DataType.INT32
            return Magnitude(2**31 - 1, SMALL, frozenset([value.name or ""])) if is_int32_input else None
        if node.domain or dtype is None or not dtype.is_integer():
            return None
        return self._of_result(node, value, depth + 1)

    def _of_result(self, node: ir.Node, value: ir.Value, depth: int) -> Magnitude | None:
        def operands(places: Sequence[int] | None = None) -> list[Magnitude]:
            chosen = (each for index, each in enumerate(node.inputs) if places is None or index in places)
            return [self.of(each, depth) for each in chosen if each is not None]

        first, name = node.inputs[0] if node.inputs else None, node.op_type
        if first is None:
            return None
        if name in _COUNTING or (name == "TopK" and value.index() == 1):
            return _fixed(max(self._sizes(first), default=SMALL))
        if name == "Size" or (name == "ReduceProd" and (maker := first.producer()) and maker.op_type == "Shape"):
            return _fixed(2**31 - 1)
        if name == "ConstantOfShape":
            fill = node.attributes.get_tensor("value")
            return _fixed(0 if fill is None else abs(fill.numpy().item()))
        if name in ("ReduceSum", "CumSum"):
            return _combined(math.prod, [*operands([0]), _fixed(self._terms(node, first))])
        if name in MOVING or name in ("Cast", "TopK") or name in _MIXING:
            return _combined(max, operands(_MIXING.get(name, (0,))))
        return _combined(_COMBINING[name], operands()) if name in _COMBINING else None

    def _sizes(self, value: ir.Value) -> list[int]:
        return [size if isinstance(size, int) else SMALL for size in self._tracker.facts.shape(value) or ()]

    def _terms(self, node: ir.Node, data: ir.Value) -> float:
        """Return how many elements one sum may add up."""
        sizes, before, after = self._sizes(data), *(self._tracker.facts.shape(v) for v in (data, node.outputs[0]))
        if before is None or after is None:
            return math.inf
        if node.op_type == "CumSum":
            return max(sizes, default=1)
        return math.prod(sizes) / max(math.prod(self._sizes(node.outputs[0])), 1)


def _fixed(number: float) -> Magnitude:
    return Magnitude(number, number)


def _combined(combine: Callable[..., float], parts: Sequence[Magnitude]) -> Magnitude:
    certain, likely, inputs = zip(*parts, strict=True)
    return Magnitude(combine(certain), combine(likely), frozenset().union(*inputs))
