"""The names by which users know element types: NumPy's, such as `float32`."""

import onnx_ir as ir

_UNLIKE_ONNX = {ir.DataType.FLOAT: "float32", ir.DataType.DOUBLE: "float64"}


def dtype_name(dtype: ir.DataType) -> str:
    return _UNLIKE_ONNX.get(dtype, dtype.name.lower())


DTYPES_BY_NAME = {
    name: dtype
    for dtype in ir.DataType
    if dtype is not ir.DataType.UNDEFINED
    for name in (dtype_name(dtype), dtype.name.lower())
}
"""ONNX's own `float` and `double` are accepted too."""
