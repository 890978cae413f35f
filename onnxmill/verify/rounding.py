"""A second opinion on a region that misses the tolerance: could rounding alone account for it?

Both sides of the region are run again, node by node, with every value nudged by a couple of units in its last place.
How far that moves an element is how little can be known of it: a difference of nearly equal numbers, say, or a value
on the edge between two quantization steps.
"""

from typing import Any

import numpy as np

from onnxmill.verify.changes import Changes, Region
from onnxmill.verify.comparison import Array, is_float
from onnxmill.verify.frames import Types
from onnxmill.verify.parts import Part
from onnxmill.verify.runtime import RunFailed, Values
from onnxmill.verify.scope import Scope

_MOST_NODES = 256
_RANDOM_RUNS = 6
_NUDGE = 2
_MARGIN = 4
_EXACT_FRACTIONS = 16


def rounding_slack(changes: Changes, region: Region, values: Values, types: Types) -> Array | float:
    """Return, for each element of the region's output, the room that rounding calls for."""
    want = values[region.source_name]
    old_nodes = changes.nodes_behind(changes.source, region.source_name)
    if not isinstance(want, np.ndarray) or want.dtype.kind in "Oc" or len(region.nodes + old_nodes) > _MOST_NODES:
        return 0
    sides = (
        (changes.result, region.nodes, region.reads, region.result_name),
        (changes.source, old_nodes, region.source_reads, region.source_name),
    )
    spread = np.zeros(want.shape)
    for scope, nodes, reads, name in sides:
        plain, *nudged = _rerun(scope, nodes, {read: values[read] for read in reads}, types, name)
        for output in nudged:
            if plain is not None and output is not None and output.shape == plain.shape == want.shape:
                with np.errstate(invalid="ignore"):
                    moved = np.abs(output.astype(np.float64) - plain.astype(np.float64))
                spread = np.maximum(spread, np.where(np.isfinite(moved), moved, 0))
    return spread * _MARGIN if is_float(want.dtype) else spread


def _rerun(scope: Scope, nodes: list[int], given: Values, types: Types, name: str) -> list[Array | None]:
    """Return the value when nothing is nudged, then when all is nudged up, down, and either way at random."""
    steps = [index for index in nodes if not scope.static.issuperset(scope.nodes[index].output)]
    parts, types, values = [], dict(types), dict(given)
    for index in steps:
        inputs = {read: types[read] for read in scope.reads[index] if read in values}
        outputs = [output for output in scope.nodes[index].output if output and output not in given]
        parts.append(Part.computing(scope, inputs, outputs))
        values |= parts[-1].run(values)
        types |= parts[-1].types
    random = np.random.default_rng(0)
    nudged = [_run_nudged(parts, given, direction, random) for direction in (1, -1, *[None] * _RANDOM_RUNS)]
    return [run.get(name) for run in (values, *nudged)]


def _run_nudged(parts: list[Part], given: Values, direction: int | None, random: np.random.Generator) -> Values:
    """Return the last node's outputs. Round numbers made from round numbers are exact, and are left alone: a wrong
    rule for ties must not be excused."""
    exact = {name for name, value in given.items() if _is_round(value)}
    values: Values = {}
    made = given
    for part in parts:
        values |= {name: value if name in exact else _nudged(value, direction, random) for name, value in made.items()}
        try:
            made = part.run(values)
        except RunFailed:  # a nudge changed a size
            return {}
        if exact.issuperset(part.inputs):
            exact.update(name for name, value in made.items() if _is_round(value))
    return made


def _can_round(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind != "c" and is_float(value.dtype) and value.itemsize > 1


def _is_round(value: Any) -> bool:
    with np.errstate(invalid="ignore"):
        return not _can_round(value) or not (value.astype(np.float64) * _EXACT_FRACTIONS % 1).any()


def _nudged(value: Any, direction: int | None, random: np.random.Generator) -> Any:
    if not _can_round(value):
        return value
    signs = random.integers(0, 2, value.shape) * 2 - 1 if direction is None else direction
    unit = float(np.spacing(np.ones((), value.dtype)))
    with np.errstate(all="ignore"):
        return np.asarray(value.astype(np.float64) * (1 + signs * _NUDGE * unit)).astype(value.dtype)
