"""Finds where a freed size belongs in a Reshape's target.

A static target does not say so: [7, 1, 64] to [7, 8, 8] may put the batch in any axis near the old one. This takes the
likeliest, and verification then checks each row of a batch.
"""

import itertools
import operator
from collections.abc import Sequence

from onnxmill.shapes.sizes import Size, evaluate, product, symbols_of
from onnxmill.steps.free_axes.freed import FreedSizes, Unrepairable

_ANY_LARGE_SIZE = 10_007


def freed_target(freed: FreedSizes, source: Sequence[Size], target: Sequence[Size]) -> list[Size]:
    """Return the target with the freed sizes of `source` in it. `target` has no 0 that means "copy"; a -1 stays."""
    inferred = target.index(-1) if -1 in target else None
    new = list(target)
    if inferred is not None:
        new[inferred] = freed.old(product(source)) // freed.old(-product(target))
    source_edges, target_edges = _edges(freed, source), _edges(freed, new)
    already_followed = {name for size in target for name in symbols_of(size)}
    placed: dict[int, list[Size]] = {}
    for position, size in enumerate(source):
        for factor in freed.factors(size):
            if not symbols_of(factor) <= already_followed:
                start, end = source_edges[position : position + 2]
                near = [k for k in range(len(new)) if target_edges[k] <= end and target_edges[k + 1] >= start]
                home = _home(freed, factor, position, near, new, inferred)
                new[home] = new[home] // freed.old(factor) * factor
                placed.setdefault(home, []).append(factor)
    freed.products |= {product(factors): factors for factors in placed.values() if len(factors) > 1}
    if inferred is not None and (inferred in placed or not isinstance(new[inferred], int) or already_followed):
        new[inferred] = -1
    return new


def _edges(freed: FreedSizes, shape: Sequence[Size]) -> list[int]:
    """Return the running products of the old sizes. Two shapes of one tensor line up by these."""
    sizes = [evaluate(old := freed.old(size), dict.fromkeys(symbols_of(old), _ANY_LARGE_SIZE)) or 0 for size in shape]
    return list(itertools.accumulate(sizes, operator.mul, initial=1))


def _home(
    freed: FreedSizes, factor: Size, position: int, near: list[int], target: list[Size], inferred: int | None
) -> int:
    old = freed.old(factor)
    fitting = [k for k in near if old != 0 and target[k] % old == 0]
    if exact := [k for k in fitting if target[k] == old]:
        return min(exact, key=lambda k: abs(k - position))
    if inferred in near:
        return inferred or 0
    if not fitting:
        raise Unrepairable(f"it splits the axis of size {factor}, and nothing tells which part should grow")
    # A leading batch stays outermost. An inner one joins the heads that follow it, but never the features at the end.
    return fitting[0] if position == 0 else max(fitting, key=lambda k: (k < len(target) - 1, k))
