"""Holds the types and shapes that a result declares against the real ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from onnxmill.graph.protos import Dims, declared_dims
from onnxmill.shapes.sizes import evaluate, parse_size
from onnxmill.verify.frames import Frame
from onnxmill.verify.runtime import Values
from onnxmill.verify.scope import Scope


def input_sizes(scope: Scope, values: Values) -> dict[str, int]:
    """Return what each axis name of the inputs stands for."""
    sizes: dict[str, int] = {}
    for name in scope.inputs:
        if isinstance(values[name], np.ndarray) and name in scope.declared:
            dims = zip(declared_dims(scope.declared[name]) or (), values[name].shape, strict=False)
            sizes = {dim: size for dim, size in dims if isinstance(dim, str)} | sizes
    return sizes


def false_declaration(
    value: Any, declared: onnx.TypeProto, inherited: onnx.TypeProto | None, frame: Frame, axis_names: Mapping[str, str]
) -> str | None:
    """Say how the declaration is wrong, unless it is only as wrong as the source's, which is `inherited`."""
    dims = declared_dims(declared)
    if not isinstance(value, np.ndarray) or dims is None:
        return None
    old = None if inherited is None else declared_dims(inherited)
    if old is not None and len(old) != value.ndim:
        return None
    is_true = len(dims) == value.ndim and all(
        _is_inherited(dim, old_dim, size, frame, axis_names) or _holds(dim, size, frame.sizes)
        for dim, old_dim, size in zip(dims, old or [None] * value.ndim, value.shape, strict=True)
    )
    return None if is_true else f"is declared with shape {_shown(dims)} but has shape {list(value.shape)}"


def _is_inherited(
    dim: int | str | None, old: int | str | None, size: int, frame: Frame, axis_names: Mapping[str, str]
) -> bool:
    is_kept = dim == old or (isinstance(old, str) and dim == axis_names.get(old))
    # A name that was only loosely meant misleads nobody, but a runtime relies on a number.
    is_hardened = isinstance(dim, int) and isinstance(old, str)
    return is_kept or not (is_hardened or _holds(old, size, dict(frame.source_sizes)))


def _holds(dim: int | str | None, size: int, sizes: dict[str, int]) -> bool:
    """A name that is new stands, from here on, for the size at which it was first seen."""
    if not isinstance(dim, str):
        return dim in (None, size)
    if dim not in sizes and not dim.isidentifier():
        return evaluate(parse_size(dim, sizes), sizes) in (None, size)
    return sizes.setdefault(dim, size) == size


def _shown(dims: Dims) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in dims)}]"
