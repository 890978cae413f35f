"""A second opinion on a region that misses the tolerance: could rounding alone account for it?

Both sides of the region are run again, node by node, with every value nudged by a couple of units in its last place.
How far that moves an element is how little can be known of it: a difference of nearly equal numbers, say, or a value
on the edge between two quantization steps.
"""

from typing import Any

import ml_dtypes
import numpy as np

from onnxmill.verify.changes import Changes, Region
from onnxmill.verify.comparison import Array, is_float
from onnxmill.verify.frames import Types
from onnxmill.verify.runtime import RunFailed, Session, Values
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
    types, known, sessions = dict(types), set(given), []
    random = np.random.default_rng(0)
    for index in nodes:
        outputs = [output for output in scope.nodes[index].output if output and output not in given]
        if scope.static.issuperset(outputs):
            continue
        inputs = {read: types[read] for read in scope.reads[index] if read in known}
        try:
            sessions.append(Session(scope.slice(inputs, outputs)))
        except RunFailed:
            return [None]
        types |= sessions[-1].types
        known.update(outputs)
    found: list[Array | None] = []
    for direction in (0, 1, -1, *[None] * _RANDOM_RUNS):
        values, made = {}, given
        try:
            for session in sessions:
                values |= {key: _nudged(value, direction, random) for key, value in made.items()}
                made = session.run(values)
        except RunFailed:  # a nudge changed a size
            made = {}
        found.append(made.get(name))
    return found


def _nudged(value: Any, direction: int | None, random: np.random.Generator) -> Any:
    """Round numbers such as 0 and 2.5 stay: they are exact, and a wrong rule for ties must not be excused."""
    if direction == 0 or not isinstance(value, np.ndarray) or not is_float(value.dtype) or value.itemsize < 2:
        return value
    signs = random.integers(0, 2, value.shape) * 2 - 1 if direction is None else direction
    with np.errstate(all="ignore"):
        wide = value.astype(np.float64)
        nudged = (wide * (1 + signs * _NUDGE * float(ml_dtypes.finfo(value.dtype).eps))).astype(value.dtype)
        return np.where(wide * _EXACT_FRACTIONS % 1 == 0, value, nudged)
