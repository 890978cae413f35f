"""Bitwise operators, rebuilt from int64 arithmetic. A cast back to a narrower type keeps the low bits."""

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.opsets.adapter_api import NodeView, Ops, Replacement, down

_SIGN_BIT = -(2**63)


@down(18, "BitwiseNot")
def complement(node: NodeView, op: Ops) -> Replacement:
    return op.cast_like(op.Sub(-1, op.cast(node.input(), DataType.INT64)), node.input())


@down(18, "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bit_by_bit(node: NodeView, op: Ops) -> Replacement:
    dtype = op.dtype(node.input())
    a, b = (op.cast(value, DataType.INT64) for value in node.inputs)
    weights = 2 ** np.arange(min(dtype.bitwidth, 63), dtype=np.int64)
    both = op.MatMul(op.Mul(_low_bits(op, a, weights), _low_bits(op, b, weights)), weights)
    if dtype.bitwidth == 64:
        both = op.Where(op.And(op.Less(a, 0), op.Less(b, 0)), op.Add(both, _SIGN_BIT), both)
    only_a, only_b = op.Sub(a, both), op.Sub(b, both)
    results = {"BitwiseAnd": both, "BitwiseOr": op.Add(only_a, b), "BitwiseXor": op.Add(only_a, only_b)}
    return op.cast(results[node.op_type], dtype)


def _low_bits(op: Ops, value: ir.Value, weights: np.ndarray) -> ir.Value:
    without_sign = op.Where(op.Less(value, 0), op.Sub(value, _SIGN_BIT), value)
    return op.Mod(op.Div(op.Unsqueeze(without_sign, [-1]), weights), 2)


@down(28, "BitShift")
def shift_unsigned_within_range(node: NodeView, op: Ops) -> Replacement:
    """Before 28, a signed type was not allowed, and a count outside the width had no defined result."""
    dtype, counts = op.dtype(node.input()), op.contents(node.input(1))
    if not dtype.is_signed() and counts is not None and (counts < dtype.bitwidth).all():
        return None
    x, count = (op.cast(value, DataType.INT64) for value in node.inputs)
    in_range = op.And(op.Greater(count, -1), op.Less(count, dtype.bitwidth))
    is_flipped = op.Less(x, 0) if dtype.is_signed() and node["direction"] == "RIGHT" else op.constant(False)
    operands = [op.Where(is_flipped, op.Sub(-1, x), x), op.Where(in_range, count, 0)]  # ~(~x >> n) extends the sign
    (shifted,) = op.again(*(op.cast(value, DataType.UINT64) for value in operands))
    shifted = op.Where(in_range, op.cast(shifted, DataType.INT64), 0)
    return op.cast(op.Where(is_flipped, op.Sub(-1, shifted), shifted), dtype)


@down(11, "BitShift")
def shift_by_powers(node: NodeView, op: Ops) -> Replacement:
    x, count = node.inputs
    factor = op.Gather(2 ** np.arange(64, dtype=np.uint64), op.cast(count, DataType.INT64))
    return op.cast_like((op.Mul if node["direction"] == "LEFT" else op.Div)(op.cast(x, DataType.UINT64), factor), x)
