"""The decompositions that the opset adapters do not already supply, by family. Every module here is found."""

import functools
import importlib
import pkgutil

from onnxmill.decompose.table import DECOMPOSITIONS, Decomposition
from onnxmill.graph.schemas import Operator


def ways_to_build(operator: Operator) -> list[Decomposition]:
    _load()
    return list(DECOMPOSITIONS.get(operator, ()))


@functools.cache
def _load() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
