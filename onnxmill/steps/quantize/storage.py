"""Lays a rounded matrix out as the tensors that its layers read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir

from onnxmill.steps.quantize.layers import Floats, Weight
from onnxmill.steps.quantize.rounding import Grid, Rounded

Arrangement = Literal["columns", "rows", "native", "packed rows", "nbits"]
"""`columns` is the matrix itself, as MatMul takes it, and `rows` its transpose. `native` is the source's own shape.

Gather takes no 4-bit type, so a table has `packed rows`, with two numbers in each byte.
"""


@dataclass(frozen=True, eq=False)
class StoredWeight:
    grid: Grid
    arrangement: Arrangement
    integers: ir.TensorProtocol
    scales: ir.TensorProtocol
    zeros: ir.TensorProtocol
    column_scales: Floats
    """Of the first block."""
    drift: Floats
    smoothing: Floats | None


def arrangement_for(weight: Weight, grid: Grid, *, matmul_nbits: bool, ranks_are_known: bool) -> Arrangement:
    kinds = {layer.kind for layer in weight.layers}
    if "product" in kinds:
        return "nbits" if matmul_nbits and kinds == {"product"} else "columns"
    if kinds == {"lookup"} and grid.bits == 4 and ranks_are_known:
        return "packed rows"
    is_alike = len({(layer.shape, layer.axis) for layer in weight.layers}) == 1
    return "native" if grid.block is None and is_alike and "lookup" not in kinds else "rows"


def lay_out(
    weight: Weight,
    rounded: Rounded,
    grid: Grid,
    arrangement: Arrangement,
    smoothing: Floats | None,
    stash: Callable[[ir.TensorProtocol], ir.TensorProtocol],
) -> StoredWeight:
    integers, scales, zeros = map(_ungrouped, rounded[:3])
    column_scales = scales[0].copy()
    if rounded.has_half_scales or weight.dtype is ir.DataType.FLOAT16:
        scales = scales.astype(np.float16)
    if arrangement != "columns":
        integers, scales, zeros = integers.T, scales.T, zeros.T
    if grid.block is None:
        scales, zeros = scales.ravel(), zeros.ravel()
    if arrangement == "native":
        layer = weight.layers[0]
        others = [size for axis, size in enumerate(layer.shape) if axis != layer.axis]
        integers = np.moveaxis(integers.reshape(-1, *others), 0, layer.axis)
    elif arrangement == "packed rows":
        integers, zeros = _packed(integers - grid.low), (zeros - grid.low).astype(np.uint8)
    elif arrangement == "nbits":
        integers = np.pad(integers, [(0, 0), (0, -weight.rows % (grid.block or 1))]).reshape(*scales.shape, -1)
        integers, zeros = (_packed(array) if grid.bits == 4 else array for array in (integers, zeros))
    elif grid.bits == 4:
        nibble = (ir.DataType.INT4 if grid.low < 0 else ir.DataType.UINT4).numpy()
        integers, zeros = integers.astype(nibble), zeros.astype(nibble)
    tensors = [stash(ir.Tensor(np.ascontiguousarray(array))) for array in (integers, scales, zeros)]
    return StoredWeight(
        grid, arrangement, tensors[0], tensors[1], tensors[2], column_scales, rounded.drift.ravel(), smoothing
    )


def _ungrouped(array: np.ndarray) -> np.ndarray:
    return array.transpose(1, 0, 2).reshape(array.shape[1], -1)


def _packed(nibbles: np.ndarray) -> np.ndarray:
    even = np.pad(nibbles.astype(np.uint8), [(0, 0)] * (nibbles.ndim - 1) + [(0, nibbles.shape[-1] % 2)])
    packed: np.ndarray = even[..., 0::2] | (even[..., 1::2] << 4)
    return packed
