"""A second opinion on values that miss the tolerance: could rounding alone account for it?

The computation is run again with its numbers nudged by a couple of units in their last place. How far that moves an
element is how little can be known of it: a difference of nearly equal numbers, say, or a value on the edge between two
quantization steps.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import ml_dtypes
import numpy as np

from onnxmill.verify.comparison import Array, Tolerance, agree, arrays_in, is_finite, is_float
from onnxmill.verify.frames import Types
from onnxmill.verify.graph_diff import GraphDiff, Region
from onnxmill.verify.parts import Part
from onnxmill.verify.runtime import RunFailed, Values
from onnxmill.verify.scope import Scope

DIRECTIONS = (1, -1, None, None, None, None, None, None)
"""All up, all down, and then each element either way at random."""

Excuse = Literal["source", "result"]
"""Whose rounding accounts for a difference."""

_MOST_NODES = 256
_NUDGE = 2
_MARGIN = 4
_EXACT_FRACTIONS = 16
_ROUNDED_NEAR_ONE = {"Celu", "Elu", "Gelu", "HardSigmoid", "LogSoftmax", "Mish", "Selu", "Sigmoid", "Softplus"}
_ROUNDED_NEAR_ONE |= {"BiasGelu", "FastGelu", "QuickGelu", "ReduceLogSumExp", "Swish"}
"""Their kernels add to or subtract from 1, so a tiny output is no more exact than a large one."""
_NEVER_ROUNDING = {
    *("Abs", "ArgMax", "ArgMin", "Ceil", "Clip", "Concat", "Equal", "Expand", "Flatten", "Floor", "Gather", "Greater"),
    *("GreaterOrEqual", "Identity", "IsInf", "IsNaN", "Less", "LessOrEqual", "Max", "MaxPool", "Min", "Neg", "NonZero"),
    *("Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape", "Round", "Sign", "Slice", "Split", "Squeeze"),
    *("ThresholdedRelu", "Tile", "TopK", "Transpose", "Unsqueeze", "Where"),
}
_WITH_BIASES = {"BatchNormalization", "Conv", "ConvTranspose", "Gemm", "InstanceNormalization", "LayerNormalization"}


class SecondOpinion:
    def __init__(self, changes: GraphDiff, region: Region, types: Types) -> None:
        self._region = region
        old_nodes = changes.nodes_behind(changes.source, region.source_name)
        self._is_affordable = len(region.nodes + old_nodes) <= _MOST_NODES
        self._old, self._new = _Rerun(changes.source, old_nodes, types), _Rerun(changes.result, region.nodes, types)

    def excuse(self, got: Any, values: Values, tolerance: Tolerance) -> Excuse | None:
        region, want = self._region, values[self._region.source_name]
        if not isinstance(want, np.ndarray) or not self._is_affordable:
            return None
        sides: list[tuple[Excuse, _Rerun, str, list[str]]] = [
            ("source", self._old, region.source_name, region.source_reads),
            ("result", self._new, region.result_name, region.reads),
        ]
        room: Array | float = 0
        for side, rerun, name, reads in sides:
            for needed in rerun.slacks(name, {read: values[read] for read in reads}, want.shape):
                if agree(got, want, tolerance, room := np.maximum(room, needed)):
                    return side
        return None

    def source_overflows(self, values: Values) -> bool:
        """Say whether an inner value of the source is not finite, which may leave its output meaningless."""
        given = {read: values[read] for read in self._region.source_reads}
        made = self._old.run(given) if self._is_affordable else {}
        return not all(is_finite(value) for name, value in made.items() if name != self._region.source_name)


def slack(plain: Any, disturbed: Iterable[Any]) -> Array | float:
    """Return the room that each element needs, given what became of the value when the numbers were nudged."""
    if not isinstance(plain, np.ndarray) or plain.dtype.kind in "Oc":
        return 0
    spread = np.zeros(plain.shape)
    for value in disturbed:
        if value is not None and value.shape == plain.shape:
            with np.errstate(invalid="ignore"):
                moved = np.abs(value.astype(np.float64) - plain.astype(np.float64))
            spread = np.maximum(spread, np.where(np.isfinite(moved), moved, 0))
    return spread * _MARGIN if is_float(plain.dtype) else spread


def nudged(value: Any, direction: int | None, random: np.random.Generator, least: float = 0) -> Any:
    """Move each element by units in its last place, or in that of the float32 `least` if that is larger."""
    if not _can_round(value):
        return value
    signs = random.integers(0, 2, value.shape, np.int8) * 2 - 1 if direction is None else direction
    limits, kernel = ml_dtypes.finfo(value.dtype), np.finfo(np.float64 if value.itemsize == 8 else np.float32)
    with np.errstate(all="ignore"):
        wide = value.astype(np.float64)
        floor = max(float(limits.smallest_subnormal), least * float(kernel.eps))
        return np.asarray(wide + signs * _NUDGE * np.maximum(np.abs(wide) * float(limits.eps), floor)).astype(
            value.dtype
        )


class _Operation(NamedTuple):
    part: Part
    op_type: str
    biases: Values
    """Constants that are fed, so that they can be nudged too."""
    has_round_constants: bool


class _Rerun:
    """One side of a region, node by node."""

    def __init__(self, scope: Scope, nodes: list[int], types: Types) -> None:
        self._scope, self._types = scope, dict(types)
        self._nodes = [index for index in nodes if not scope.is_static(index)]
        self._operations: list[_Operation] = []

    def run(self, given: Values) -> Values:
        """Return all the values that the nodes make, or none if one fails."""
        values = dict(given)
        try:
            for place, index in enumerate(self._nodes):
                if place == len(self._operations):
                    self._operations.append(self._operation(index, given))
                part, _, biases, _ = self._operations[place]
                values |= part.run(values | biases)
                self._types |= part.types
        except RunFailed:
            return {}
        return {name: value for name, value in values.items() if name not in given}

    def slacks(self, name: str, given: Values, shape: tuple[int, ...]) -> Iterator[Array | float]:
        plain = self.run(given)
        if name not in plain or np.shape(plain[name]) != shape:
            return
        # Round numbers made from round numbers are left alone: a wrong rule for ties must not be excused.
        is_round = {key: _is_round(value) for key, value in (given | plain).items()}
        rounding = [
            op_type not in _NEVER_ROUNDING
            and not (has_round_constants and all(is_round.get(key, True) for key in (*part.inputs, *part.types)))
            for part, op_type, _, has_round_constants in self._operations
        ]
        random = np.random.default_rng(0)
        for direction in DIRECTIONS if any(rounding) else ():
            yield slack(plain[name], [self._run_nudged(given, rounding, direction, random).get(name)])

    def _run_nudged(self, given: Values, rounding: list[bool], direction: int | None, random: Any) -> Values:
        values = dict(given)
        try:
            for (part, op_type, biases, _), rounds in zip(self._operations, rounding, strict=True):
                feed = {name: biases[name] if name in biases else values[name] for name in part.inputs}
                # Whatever is made of zeros alone is made exactly.
                if not rounds or not any(array.any() for value in feed.values() for array in arrays_in(value)):
                    values |= part.run(feed)
                    continue
                made = part.run({name: nudged(value, direction, random) for name, value in feed.items()})
                least = 1 if op_type in _ROUNDED_NEAR_ONE else 0
                values |= {name: nudged(value, direction, random, least) for name, value in made.items()}
        except RunFailed:  # a nudge changed a size
            return {}
        return values

    def _operation(self, index: int, given: Values) -> _Operation:
        scope, node = self._scope, self._scope.nodes[index]
        inputs = {read: self._types[read] for read in scope.reads[index] if read not in scope.static}
        constants = [read for read in scope.reads[index] if read in scope.static]
        stored = {read: scope.constant(read) for read in constants if node.op_type in _WITH_BIASES}
        source = Part.computing(scope, {}, [read for read, t in stored.items() if t is not None and len(t.dims) == 1])
        biases = source.run({})
        part = Part.computing(
            scope, inputs | source.types, [name for name in node.output if name and name not in given]
        )
        are_small = all(scope.is_small(read) for read in constants)
        return _Operation(part, node.op_type, biases, are_small and all(map(_is_round, scope.small_constants(node))))


def _can_round(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind != "c" and is_float(value.dtype) and value.itemsize > 1


def _is_round(value: Any) -> bool:
    """Say whether every element is a whole number of sixteenths, with digits to spare."""
    for array in filter(_can_round, arrays_in(value)):
        with np.errstate(invalid="ignore"):
            sixteenths = np.abs(array.astype(np.float64)) * _EXACT_FRACTIONS
            if (sixteenths % 1).any() or (sixteenths * float(ml_dtypes.finfo(array.dtype).eps) > 0.25).any():
                return False
    return True
