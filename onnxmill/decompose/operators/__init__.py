"""The decompositions that the opset adapters do not already supply, by family. Every module here is found."""

import functools
import importlib
import pkgutil

from onnxmill.decompose.table import DECOMPOSITIONS, Decomposition
from onnxmill.graph.schemas import Operator


def ways_to_build(operator: Operator) -> list[Decomposition]:
    _load()
    # The first of equally cheap ways wins, so their order must not depend on what a process happened to import first.
    return sorted(
        DECOMPOSITIONS.get(operator, ()), key=lambda way: (__name__ in way.build.__module__, way.build.__module__)
    )


@functools.cache
def _load() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
