"""Gives a cut's new inputs and outputs their types and shapes."""

from typing import NamedTuple

import onnx_ir as ir

from onnxmill.core.errors import InvalidCut, InvalidPipeline, ShapeConflict, suggest
from onnxmill.graph.dtypes import DTYPES_BY_NAME, dtype_name
from onnxmill.pipeline.steps import Extract
from onnxmill.shapes.analysis import Analysis


class Signature(NamedTuple):
    type: ir.TypeProtocol | None
    shape: ir.Shape | None

    def write(self, value: ir.Value) -> None:
        value.type, value.shape = self

    @property
    def is_whole(self) -> bool:
        """ONNX wants at least the rank of every tensor that a model takes or gives."""
        return self.type is not None and (self.shape is not None or not isinstance(self.type, ir.TensorType))


def signature(value: ir.Value, facts: Analysis, options: Extract) -> Signature:
    """Return what the request says of the value, and for the rest what the engine knows."""
    name = value.name or ""
    value_type, shape = facts.type(value) or value.type, facts.ir_shape(value)
    if name in options.types:
        value_type = _requested_type(name, options.types[name], facts.dtype(value))
    if name in options.shapes:
        shape = _requested_shape(name, options.shapes[name], shape)
    return Signature(value_type, value.shape if shape is None else shape)


def require_whole(value: ir.Value, found: Signature) -> None:
    if not found.is_whole:
        lacking = [] if found.type else [f"types: {{{value.name!r}: float32}}"]
        lacking += [] if found.shape is not None else [f"shapes: {{{value.name!r}: [batch, 128]}}"]
        raise InvalidCut(
            f"The type or rank of {value.name!r} cannot be inferred. State it in the step, in this form: "
            f"`{'` and `'.join(lacking)}`."
        )


def _requested_type(name: str, requested: str, known: ir.DataType | None) -> ir.TensorType:
    if requested.lower() not in DTYPES_BY_NAME:
        hint = suggest(requested.lower(), DTYPES_BY_NAME) or " Use a name such as float32 or int64."
        raise InvalidPipeline(f"{requested!r}, the type given for {name!r}, is no element type.{hint}")
    dtype = DTYPES_BY_NAME[requested.lower()]
    if known not in (None, dtype):
        raise ShapeConflict(f"{name!r} is {dtype_name(known or dtype)}, not {requested}. Leave it out of `types`.")
    return ir.TensorType(dtype)


def _requested_shape(name: str, requested: list[int | str | None], known: ir.Shape | None) -> ir.Shape:
    if known is None:
        return ir.Shape(requested)
    if len(known) != len(requested) or any(
        isinstance(size, int) and asked not in (None, size) for size, asked in zip(known, requested, strict=True)
    ):
        raise ShapeConflict(
            f"{name!r} has the shape {known}, which {requested} contradicts. Correct it or leave it out of `shapes`; "
            "free_axes makes a static axis dynamic."
        )
    return ir.Shape([size if asked is None else asked for size, asked in zip(known, requested, strict=True)])
