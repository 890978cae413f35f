"""Registers adapters. Each takes a node across one version of its operator, in one direction."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from onnxmill.decompose.building import Adapter
from onnxmill.decompose.table import decomposes
from onnxmill.graph.schemas import versions

Direction = Literal["up", "down"]


class Crossing(NamedTuple):
    op_type: str
    version: int
    direction: Direction


ADAPTERS: dict[Crossing, Adapter] = {}
RETIRED: dict[str, Adapter] = {}
WORKAROUNDS: dict[str, tuple[range, Adapter]] = {}


def up(version: int, *op_types: str) -> Callable[[Adapter], Adapter]:
    """Register an adapter that takes a node from the version before `version` to `version`."""
    return functools.partial(_register, "up", version, op_types)


def down(version: int, *op_types: str) -> Callable[[Adapter], Adapter]:
    """Register the inverse. At an operator's first version it must rebuild it from others, and is a decomposition."""
    return functools.partial(_register, "down", version, op_types)


def retired(op_type: str) -> Callable[[Adapter], Adapter]:
    """Register what rebuilds an experimental operator at the opsets that lack it."""

    def register(adapter: Adapter) -> Adapter:
        RETIRED[op_type] = adapter
        return adapter if op_type in versions() else decomposes(op_type)(adapter)

    return register


def workaround(targets: range, op_type: str) -> Callable[[Adapter], Adapter]:
    """Register an adapter for a node that has arrived at one of these opsets, whichever versions it crossed."""
    return lambda adapter: WORKAROUNDS.setdefault(op_type, (targets, adapter))[1]


def _register(direction: Direction, version: int, op_types: Sequence[str], adapter: Adapter) -> Adapter:
    for op_type in op_types:
        if ADAPTERS.setdefault(Crossing(op_type, version, direction), adapter) is not adapter:
            raise ValueError(f"{op_type} {version} has two adapters that go {direction}")
        if direction == "down" and versions().get(op_type, [])[:1] == [version]:
            decomposes(op_type, version=version)(adapter)
    return adapter
