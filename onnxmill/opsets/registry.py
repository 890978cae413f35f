"""The table of adapters. An adapter takes a node across one version of its operator, in one direction."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from typing import Literal

import onnx_ir as ir

from onnxmill.opsets import adapters
from onnxmill.opsets.building import Ops
from onnxmill.opsets.node_view import NodeView

Replacement = ir.Value | Sequence[ir.Value | None] | None
"""What stands for the node's outputs; or None if the node stays, perhaps edited."""

Adapter = Callable[[NodeView, Ops], Replacement]
Direction = Literal["up", "down"]

_ADAPTERS: dict[tuple[str, int, Direction], Adapter] = {}


def up(version: int, *op_types: str) -> Callable[[Adapter], Adapter]:
    """Register an adapter that takes a node from the version before `version` to `version`."""
    return functools.partial(_register, "up", version, op_types)


def down(version: int, *op_types: str) -> Callable[[Adapter], Adapter]:
    """Register the inverse. At an operator's first version, the adapter must rebuild it from others."""
    return functools.partial(_register, "down", version, op_types)


def _register(direction: Direction, version: int, op_types: Sequence[str], adapter: Adapter) -> Adapter:
    for op_type in op_types:
        if _ADAPTERS.setdefault((op_type, version, direction), adapter) is not adapter:
            raise ValueError(f"{op_type} {version} has two adapters that go {direction}")
    return adapter


@functools.cache
def all_adapters() -> dict[tuple[str, int, Direction], Adapter]:
    for module in pkgutil.iter_modules(adapters.__path__):
        importlib.import_module(f"{adapters.__name__}.{module.name}")
    return _ADAPTERS
