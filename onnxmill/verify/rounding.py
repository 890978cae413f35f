"""A second opinion on values that miss the tolerance: could rounding alone account for it?

The computation is run again with its numbers nudged by a couple of units in their last place. How far that moves an
element is how little can be known of it: a difference of nearly equal numbers, say, or a value on the edge between two
quantization steps.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from onnxmill.verify.comparison import Array, is_float
from onnxmill.verify.frames import Types
from onnxmill.verify.graph_diff import GraphDiff, Region
from onnxmill.verify.parts import Part
from onnxmill.verify.runtime import RunFailed, Values
from onnxmill.verify.scope import Scope

DIRECTIONS = (1, -1, None, None, None, None, None, None)
"""All up, all down, and then each element either way at random."""

_MOST_NODES = 256
_NUDGE = 2
_MARGIN = 4
_EXACT_FRACTIONS = 16
_ROUNDED_NEAR_ONE = {"Celu", "Elu", "Gelu", "HardSigmoid", "LogSoftmax", "Mish", "Selu", "Sigmoid", "Softplus"}
"""Their kernels add to or subtract from 1, so a tiny output is no more exact than a large one."""


def region_slack(changes: GraphDiff, region: Region, values: Values, types: Types) -> Array | float:
    """Return the room that rounding, at any node on either side, calls for in each element of a region's output."""
    want = values[region.source_name]
    old_nodes = changes.nodes_behind(changes.source, region.source_name)
    if not isinstance(want, np.ndarray) or len(region.nodes + old_nodes) > _MOST_NODES:
        return 0
    old = _Rerun(changes.source, old_nodes, {read: values[read] for read in region.source_reads}, types)
    new = _Rerun(changes.result, region.nodes, {read: values[read] for read in region.reads}, types)
    return np.maximum(old.slack(region.source_name, want), new.slack(region.result_name, want))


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
    """Move each element by units in its last place, or in that of `least` if that is larger."""
    if not _can_round(value):
        return value
    signs = random.integers(0, 2, value.shape) * 2 - 1 if direction is None else direction
    unit = float(np.spacing(np.ones((), value.dtype)))
    with np.errstate(all="ignore"):
        wide = value.astype(np.float64)
        return np.asarray(wide + signs * _NUDGE * unit * np.maximum(np.abs(wide), least)).astype(value.dtype)


class _Rerun:
    """One side of a region, node by node."""

    def __init__(self, scope: Scope, nodes: list[int], given: Values, types: Types) -> None:
        self._given, self._plain, types = given, dict(given), dict(types)
        self._random = np.random.default_rng(0)
        self._steps: list[tuple[Part, float]] = []
        # Round numbers made from round numbers are left alone: a wrong rule for ties must not be excused.
        self._exact = {name for name, value in given.items() if _is_round(value)}
        for index in nodes:
            node = scope.nodes[index]
            if scope.static.issuperset(node.output):
                continue
            inputs = {read: types[read] for read in scope.reads[index] if read in self._plain}
            part = Part.computing(scope, inputs, [output for output in node.output if output and output not in given])
            made = part.run(self._plain)
            self._plain |= made
            types |= part.types
            self._steps.append((part, 1 if node.op_type in _ROUNDED_NEAR_ONE else 0))
            if self._exact.issuperset(inputs):
                self._exact.update(name for name, value in made.items() if _is_round(value))

    def slack(self, name: str, like: Any) -> Array | float:
        if name not in self._plain or np.shape(self._plain[name]) != np.shape(like):
            return 0
        return slack(self._plain[name], (self._run(direction).get(name) for direction in DIRECTIONS))

    def _run(self, direction: int | None) -> Values:
        values = self._nudged(self._given, direction, 0)
        try:
            for part, least in self._steps:
                values |= self._nudged(part.run(values), direction, least)
        except RunFailed:  # a nudge changed a size
            return {}
        return values

    def _nudged(self, values: Values, direction: int | None, least: float) -> Values:
        moved = {name: nudged(value, direction, self._random, least) for name, value in values.items()}
        return moved | {name: values[name] for name in values if name in self._exact}


def _can_round(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind != "c" and is_float(value.dtype) and value.itemsize > 1


def _is_round(value: Any) -> bool:
    with np.errstate(invalid="ignore"):
        return not _can_round(value) or not (value.astype(np.float64) * _EXACT_FRACTIONS % 1).any()
