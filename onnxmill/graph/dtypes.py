"""The names of types: NumPy's, such as `float32`, by which users know them, and those in onnx's schemas."""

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


def type_string(value_type: ir.TypeProtocol) -> str:
    """Spell a type as the schemas do."""
    if isinstance(value_type, ir.SequenceType):
        return f"seq({type_string(value_type.elem_type)})"
    if isinstance(value_type, ir.OptionalType):
        return f"optional({type_string(value_type.elem_type)})"
    return tensor_string(value_type.dtype) if isinstance(value_type, ir.TensorType) else str(value_type)


def tensor_string(dtype: ir.DataType) -> str:
    return f"tensor({dtype.name.lower()})"
