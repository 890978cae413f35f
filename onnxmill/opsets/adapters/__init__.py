"""The adapters, by family of operators. Every module here is found."""

import functools
import importlib
import pkgutil

from onnxmill.decompose.building import Adapter
from onnxmill.opsets.crossings import ADAPTERS, Crossing


@functools.cache
def all_adapters() -> dict[Crossing, Adapter]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return ADAPTERS
