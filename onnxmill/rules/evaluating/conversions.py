"""Changes of element type that keep a value."""

import numpy as np
import onnx_ir as ir

from onnxmill.graph.dtypes import dtype_name
from onnxmill.rules.evaluating.values import Array, Undecided, show

_Type = ir.DataType
_SIGNED = (_Type.INT8, _Type.INT16, _Type.INT32, _Type.INT64)
_UNSIGNED = (_Type.UINT8, _Type.UINT16, _Type.UINT32, _Type.UINT64)
_SIGNIFICAND_BITS = {_Type.BFLOAT16: 8, _Type.FLOAT16: 11, _Type.FLOAT: 24, _Type.DOUBLE: 53}


def holds_every_value(target: ir.DataType, source: ir.DataType) -> bool:
    """Say whether a cast from `source` to `target` is exact for every value."""
    if source == target:
        return True
    if source is _Type.BOOL:
        return target in (*_SIGNED, *_UNSIGNED, *_SIGNIFICAND_BITS)
    if source in _SIGNIFICAND_BITS:
        return target in _SIGNIFICAND_BITS and target.bitwidth > source.bitwidth
    if source not in (*_SIGNED, *_UNSIGNED):
        return False
    if target in _SIGNIFICAND_BITS:
        return source.bitwidth <= _SIGNIFICAND_BITS[target]
    return (target in _SIGNED or (target in _UNSIGNED and source in _UNSIGNED)) and target.bitwidth > source.bitwidth


def converted(array: Array, dtype: ir.DataType | None) -> Array:
    """Return the array in this type, or by default as int64 or float32. A float may be rounded, but no more."""
    if dtype is None:
        dtype = {"b": _Type.BOOL, "f": _Type.FLOAT}.get(array.dtype.kind, _Type.INT64)
    if dtype.is_floating_point():
        result = array.astype(dtype.numpy(), order="C")
        fits = np.array_equal(np.isfinite(result), np.isfinite(array))
    elif dtype.is_integer() or dtype is _Type.BOOL:
        result = array.astype(dtype.numpy(), order="C")
        fits = np.array_equal(result, array)
    else:
        fits = False
    if not fits:
        raise Undecided(f"{show(array)} does not fit {dtype_name(dtype)}")
    return result
