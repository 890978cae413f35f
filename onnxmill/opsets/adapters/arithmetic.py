"""Element-wise arithmetic, comparisons and bitwise operators."""

import functools
import math

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import at_least_float32, attribute_value, select
from onnxmill.opsets.crossings import down, up

_HIGHEST_POWER_BY_MULTIPLYING = 8


def _holds_integers(op: Ops, value: ir.Value) -> bool:
    known = op.tracker.dtype(value)
    return known is not None and known.is_integer()


def _holds_floats(op: Ops, value: ir.Value) -> bool:
    known = op.tracker.dtype(value)
    return known is not None and known.is_floating_point()


@down(12, "GreaterOrEqual", "LessOrEqual")
def strict_comparison(node: NodeView, op: Ops) -> Replacement:
    strict, opposite = (op.Greater, op.Less) if node.op_type == "GreaterOrEqual" else (op.Less, op.Greater)
    if _holds_integers(op, node.input()):
        return op.Not(opposite(*node.inputs))
    return op.Or(strict(*node.inputs), op.Equal(*node.inputs))  # NaN is neither


@down(11, "Equal")
def equal_by_order(node: NodeView, op: Ops) -> Replacement:
    a, b = node.inputs
    if op.tracker.dtype(a) is DataType.UINT64:
        return op.again(op.cast(a, DataType.INT64), op.cast(b, DataType.INT64))
    if not _holds_floats(op, a):
        return None
    return op.Not(op.Or(op.Or(op.Less(a, b), op.Greater(a, b)), op.Or(op.IsNaN(a), op.IsNaN(b))))


@down(12, "Max", "Min")
def extreme_of_integers(node: NodeView, op: Ops) -> Replacement:
    if not _holds_integers(op, node.input()):
        return None
    wins, dtype = op.Greater if node.op_type == "Max" else op.Less, op.dtype(node.input())
    return functools.reduce(lambda a, b: select(op, wins(a, b), a, b, dtype), node.inputs)


@up(11, "Clip")
def clip_bounds_as_inputs(node: NodeView, op: Ops) -> None:
    """An absent bound was float32's extreme, and now is that of the input's type."""
    dtype = op.dtype(node.input())
    for index, name in enumerate(("min", "max"), 1):
        if name in node.ir.attributes or dtype is DataType.DOUBLE:
            bound = attribute_value(node, op, name, DataType.FLOAT)
            node.set_input(index, bound and op.cast(bound, dtype))
    node.drop("min", "max")


@down(11, "Clip")
def clip_bounds_as_attributes(node: NodeView, op: Ops) -> Replacement:
    given = {name: value for index, name in enumerate(("min", "max"), 1) if (value := node.optional(index))}
    bounds = {name: float(known.item()) for name, value in given.items() if (known := op.contents(value)) is not None}
    is_crossed = bounds.get("min", -math.inf) > bounds.get("max", math.inf)
    if len(bounds) < len(given) or is_crossed or op.tracker.dtype(node.input()) is DataType.DOUBLE:
        return _clip_by_extremes(node, op)
    node.set(**bounds)
    node.set_inputs(node.input())
    return None


@down(12, "Clip")
def clip_of_floats_only(node: NodeView, op: Ops) -> Replacement:
    """Before 12, the standard has no Clip of integers, and onnxruntime none of doubles."""
    is_double = op.tracker.dtype(node.input()) is DataType.DOUBLE
    return _clip_by_extremes(node, op) if is_double or _holds_integers(op, node.input()) else None


def _clip_by_extremes(node: NodeView, op: Ops) -> ir.Value:
    x, lowest, highest = node.input(), node.optional(1), node.optional(2)
    return op.Min(op.Max(x, lowest), highest)


@down(12, "Pow")
def power_in_one_float_type(node: NodeView, op: Ops) -> Replacement:
    base, exponent = node.inputs
    base_type, exponent_type = op.tracker.dtype(base), op.facts.dtype(exponent)
    if base_type is None or exponent_type is None or (base_type is exponent_type and base_type.is_floating_point()):
        return None
    known = op.contents(exponent)
    if (
        base_type.is_integer()
        and known is not None
        and known.ndim == 0
        and known in range(1, _HIGHEST_POWER_BY_MULTIPLYING + 1)
    ):
        return functools.reduce(op.Mul, [base] * int(known))
    fits = known is not None and np.array_equal(known.astype(base_type.numpy()), known)
    common = base_type if base_type.is_floating_point() and fits else DataType.DOUBLE
    return op.cast(op.again(op.cast(base, common), op.cast(exponent, common))[0], base_type)


@down(28, "Mod")
def floored_remainder_of_floats(node: NodeView, op: Ops) -> Replacement:
    dividend, divisor = node.inputs
    if not _holds_floats(op, dividend) or node["fmod"]:
        return None
    floored = _with_sign_of(op, divisor, op.again(dividend, divisor, fmod=1)[0])
    return op.Mul(op.Abs(floored), op.Sign(divisor))  # a zero has the divisor's sign too


@down(10, "Mod")
def remainder_by_division(node: NodeView, op: Ops) -> Replacement:
    dividend, divisor = node.inputs
    if not _holds_integers(op, dividend):
        raise Refusal("older operators cannot take the exact remainder of floats")
    truncated = op.Sub(dividend, op.Mul(op.Div(dividend, divisor), divisor))
    return truncated if node["fmod"] or not op.dtype(dividend).is_signed() else _with_sign_of(op, divisor, truncated)


def _with_sign_of(op: Ops, divisor: ir.Value, remainder: ir.Value) -> ir.Value:
    is_opposite = op.Less(op.Mul(op.Sign(remainder), op.Sign(divisor)), 0)
    return select(op, is_opposite, op.Add(remainder, divisor), remainder, op.dtype(divisor))


@down(11, "Round")
def round_half_to_even(node: NodeView, op: Ops) -> Replacement:
    x = node.input()
    below = op.Floor(x)
    fraction, is_odd = op.Sub(x, below), op.Greater(below, op.Mul(op.Floor(op.Mul(below, 0.5)), 2))
    goes_up = op.Or(op.Greater(fraction, 0.5), op.And(is_odd, op.Not(op.Less(fraction, 0.5))))
    return op.Add(below, op.cast_like(goes_up, x))


@down(10, "IsInf")
def infinity_by_order(node: NodeView, op: Ops) -> Replacement:
    x = at_least_float32(op, node.input())
    largest = op.dtype(x).max
    above = op.Greater(x, largest if node["detect_positive"] else math.inf)
    return op.Or(above, op.Less(x, -largest if node["detect_negative"] else -math.inf))


@down(29, "Log1p")
def log1p(node: NodeView, op: Ops) -> Replacement:
    """Kahan's way: whatever 1 + x loses to rounding, x / ((1 + x) - 1) puts back."""
    x = at_least_float32(op, node.input())
    rounded = op.Add(x, 1)
    corrected = op.Mul(op.Log(rounded), op.Div(x, op.Sub(rounded, 1)))
    return op.cast_like(op.Where(op.Or(op.Equal(rounded, 1), op.Equal(x, math.inf)), x, corrected), node.input())


@down(29, "Expm1")
def expm1(node: NodeView, op: Ops) -> Replacement:
    """Kahan's way near zero, where exp(x) - 1 would cancel."""
    x = at_least_float32(op, node.input())
    power = op.Exp(x)
    plain = op.Sub(power, 1)
    near_zero = op.Where(op.Equal(power, 1), x, op.Mul(plain, op.Div(x, op.Log(power))))
    return op.cast_like(op.Where(op.Less(op.Abs(x), 1), near_zero, plain), node.input())


@down(27, "Range")
def range_without_stash_type(node: NodeView, op: Ops) -> None:
    """A 16-bit range is then cast to float32 and back, which is what the default asks for."""
    if op.dtype(node.input()).bitwidth == 16 and _holds_floats(op, node.input()) and not node.is_default("stash_type"):
        raise Refusal("it accumulates in a type other than float32")
    node.drop("stash_type")


@down(11, "Range")
def range_by_counting(node: NodeView, op: Ops) -> Replacement:
    start, limit, delta = node.inputs
    span, step = (op.cast(value, DataType.DOUBLE) for value in (op.Sub(limit, start), delta))
    count = op.cast(op.Max(op.Ceil(op.Div(span, step)), 0), DataType.INT64)
    marks = op.ConstantOfShape(op.Reshape(count, [1]), value=ir.tensor(np.ones(1, np.bool_)))
    return op.Add(op.Mul(op.cast_like(op.Squeeze(op.NonZero(marks), [0]), start), delta), start)


# Bitwise operators are rebuilt from int64 arithmetic. A cast back to a narrower type keeps the low bits.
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
