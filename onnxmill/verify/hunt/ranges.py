"""Bounds the values that can reach a point of the graph, so that no change is blamed for values that cannot."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from onnxmill.graph.protos import attribute_of
from onnxmill.verify.comparison import Array, is_float
from onnxmill.verify.parts import Part
from onnxmill.verify.runtime import RunFailed
from onnxmill.verify.scope import Scope

_DEPTH = 16
_INF = math.inf


class Interval(NamedTuple):
    low: float = -_INF
    high: float = _INF
    is_whole: bool = False

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def confine(self, values: Array) -> Array:
        """Move each element to the nearest number that is inside."""
        if self == ANY or not is_float(values.dtype):
            return values
        wide = values.astype(np.float64)
        return np.asarray(np.clip(np.round(wide) if self.is_whole else wide, self.low, self.high)).astype(values.dtype)


ANY = Interval()
_UNIT, _SIGNED_UNIT, _NOT_NEGATIVE, _TRUTH = Interval(0, 1), Interval(-1, 1), Interval(0), Interval(0, 1, True)

_FIXED = {
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax"), _UNIT),
    **dict.fromkeys(("Tanh", "Sin", "Cos", "Erf", "Softsign", "LpNormalization"), _SIGNED_UNIT),
    **dict.fromkeys(("Softplus", "ReduceL1", "ReduceL2", "ReduceSumSquare"), _NOT_NEGATIVE),
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "And", "Or", "Not"), _TRUTH),
    **dict.fromkeys(("Shape", "Size", "ArgMax", "ArgMin", "NonZero"), Interval(0, _INF, True)),
    "Sign": Interval(-1, 1, True),
    "LogSoftmax": Interval(high=0),
}
_SELECTING = {
    *("DepthToSpace", "Dropout", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "GlobalMaxPool"),
    *("Identity", "MaxPool", "ReduceMax", "ReduceMin", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile"),
    *("Transpose", "Unsqueeze"),
}
_LINEAR = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_RISING: dict[str, Callable[[float], float]] = {
    "Relu": lambda x: max(x, 0),
    "Exp": lambda x: math.exp(x) if x < 700 else _INF,
    "Sqrt": lambda x: math.sqrt(max(x, 0)),
}


class Ranges:
    """`scopes` are a graph and some of its sub-graphs. `given` are the ranges that the user stated for inputs."""

    def __init__(self, scopes: Sequence[Scope], given: Mapping[str, Interval]) -> None:
        self._scopes, self._given = scopes, given
        self._known: dict[tuple[str, int], Interval] = {}

    def of(self, name: str, depth: int = _DEPTH) -> Interval:
        if (name, depth) not in self._known:
            self._known[name, depth] = self._given.get(name) or (self._derive(name, depth - 1) if depth else ANY)
        return self._known[name, depth]

    def _derive(self, name: str, depth: int) -> Interval:
        scope = next((scope for scope in self._scopes if name in scope.producers or name in scope.static), None)
        if scope is None:
            return self._of_type(next((s.declared[name] for s in self._scopes if name in s.declared), None))
        if name in scope.static:
            array = _evaluated(scope, name)
            return ANY if array is None else Interval(array.min(), array.max(), not (array % 1).any())
        node = scope.nodes[scope.producers[name]]
        if node.domain or (name != node.output[0] and node.op_type != "Split"):
            return ANY
        return _FIXED.get(node.op_type) or self._of_node(scope, node, lambda place: self.of(node.input[place], depth))

    @staticmethod
    def _of_type(kind: onnx.TypeProto | None) -> Interval:
        element = 0 if kind is None else kind.tensor_type.elem_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(element) if element else np.dtype(object)
        if dtype.kind in "iu":
            return Interval(np.iinfo(dtype.name).min, np.iinfo(dtype.name).max, True)
        return _TRUTH if dtype.kind == "b" else ANY

    def _of_node(self, scope: Scope, node: onnx.NodeProto, operand: Callable[[int], Interval]) -> Interval:
        op_type, places = node.op_type, [place for place, name in enumerate(node.input) if name]
        if op_type in _SELECTING:
            return operand(0)
        if op_type in _RISING:
            rising, (low, high, is_whole) = _RISING[op_type], operand(0)
            return Interval(rising(low), rising(high), is_whole and op_type == "Relu")
        if op_type in _LINEAR or op_type == "LayerNormalization":
            return _of_weighted(scope, node, operand)
        if op_type in ("Add", "Sub", "Mul", "Div", "Max", "Min") and len(places) == 2:
            return _of_arithmetic(op_type, operand(0), operand(1), is_square=node.input[0] == node.input[1])
        if op_type in ("Concat", "Where"):
            return _hull(*map(operand, places[op_type == "Where" :]))
        return _of_other(node, operand, places)


def _of_other(node: onnx.NodeProto, operand: Callable[[int], Interval], places: list[int]) -> Interval:
    op_type, first = node.op_type, operand(0) if 0 in places else ANY
    if op_type == "Clip":
        bounds = {attribute.name: Interval(attribute.f, attribute.f) for attribute in node.attribute}
        bounds |= {name: operand(place) for place, name in ((1, "min"), (2, "max")) if place in places}
        raised = _of_arithmetic("Max", first, bounds.get("min", first))
        return _of_arithmetic("Min", raised, bounds.get("max", raised))
    if op_type == "Cast":
        target = Ranges._of_type(onnx.helper.make_tensor_type_proto(attribute_of(node, "to").i, None))
        fits = target.low <= first.low and first.high <= target.high and target != _TRUTH
        return first if target == ANY else _rounded(first) if fits else target
    if op_type in ("Floor", "Ceil", "Round"):
        return _rounded(first)
    if op_type in ("Abs", "Neg"):
        low, high = (0, first.magnitude) if op_type == "Abs" else (-first.high, -first.low)
        return Interval(low, high, first.is_whole)
    if op_type in ("AveragePool", "GlobalAveragePool", "ReduceMean"):
        return _hull(first, Interval(0, 0))
    if op_type in ("ReduceSum", "CumSum"):
        return Interval(0 if first.low >= 0 else -_INF, 0 if first.high <= 0 else _INF, first.is_whole)
    if op_type == "Pow" and (first.low >= 0 or operand(1)[:2] in ((2, 2), (4, 4))):
        return _NOT_NEGATIVE
    return ANY


def _of_arithmetic(op_type: str, a: Interval, b: Interval, *, is_square: bool = False) -> Interval:
    is_whole = a.is_whole and b.is_whole and op_type != "Div"
    if op_type in ("Max", "Min"):
        pick = max if op_type == "Max" else min
        return Interval(pick(a.low, b.low), pick(a.high, b.high), is_whole)
    if op_type in ("Add", "Sub"):
        ends = (a.low + b.low, a.high + b.high) if op_type == "Add" else (a.low - b.high, a.high - b.low)
        return ANY if any(map(math.isnan, ends)) else Interval(*ends, is_whole)
    if op_type == "Div" and b.low < 0 <= b.high:
        return ANY
    factors = b[:2] if op_type == "Mul" else [1 / end if end else _INF for end in b[:2]]
    corners = [x * y if x and y else 0 for x in a[:2] for y in factors]
    return Interval(0 if is_square else min(corners), max(corners), is_whole)


def _of_weighted(scope: Scope, node: onnx.NodeProto, operand: Callable[[int], Interval]) -> Interval:
    """No output is larger than all the weights together make it."""
    is_normalization = node.op_type == "LayerNormalization"
    data = ANY if is_normalization else operand(0)
    if not is_normalization and data.low < 0 and data.magnitude == _INF:
        return ANY
    weights = _evaluated(scope, node.input[1]) if node.input[1] in scope.static else None
    if weights is None or any(attribute.name in ("alpha", "beta") and attribute.f != 1 for attribute in node.attribute):
        return ANY
    if is_normalization:
        reach = math.sqrt(weights.size) * np.abs(weights).max()
    else:
        # Whichever axis the outputs are on, this is at least the sum of the weights that one of them reads.
        sums = [np.abs(np.moveaxis(weights, axis, 0)).reshape(weights.shape[axis], -1).sum(1) for axis in (0, -1)]
        reach = data.magnitude * (np.abs(weights).sum() if weights.ndim == 1 else max(total.max() for total in sums))
    product = Interval(0 if data.low >= 0 and weights.min() >= 0 else -reach, reach)
    return _of_arithmetic("Add", product, operand(2)) if node.input[2:] and node.input[2] else product


def _hull(*intervals: Interval) -> Interval:
    lows, highs, wholes = zip(*intervals, strict=True)
    return Interval(min(lows), max(highs), all(wholes))


def _rounded(interval: Interval) -> Interval:
    return Interval(float(np.floor(interval.low)), float(np.ceil(interval.high)), True)


def _evaluated(scope: Scope, name: str) -> Array | None:
    with contextlib.suppress(RunFailed):
        array = Part.computing(scope, {}, [name]).run({})[name]
        if isinstance(array, np.ndarray) and array.size and array.dtype.kind not in "OSUc":
            with np.errstate(invalid="ignore"):
                return None if np.isnan(wide := array.astype(np.float64)).any() else wide
    return None
