"""Arithmetic on single elements, with the meaning that it has at run time."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import onnx_ir as ir

from onnxmill.shapes.constraints import ConstraintStore
from onnxmill.shapes.expressions import MAX_SIZE_CHARACTERS, Expr, Size
from onnxmill.shapes.values import Element, Opaque, Ratio

# Symbolic elements are followed only in types that are wide enough for sizes, and only while their coefficients leave
# the symbols ample room.
_LARGEST_COEFFICIENT = {
    ir.DataType.INT64: 2**40,
    ir.DataType.INT32: 2**16,
    ir.DataType.DOUBLE: 2**24,
    ir.DataType.FLOAT: 2**10,
}
_MOST_FLOAT_GROWTH = 8
"""float32 has 24 binary digits, so sizes up to 2**21 stay exact. `441*n` would be rounded within a second of audio."""
_FLOAT_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Neg": operator.neg,
    "Abs": abs,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Min": np.minimum,
    "Max": np.maximum,
}


def fitted(element: Element | None, dtype: ir.DataType) -> Element:
    """Return the element if the type surely holds it, without overflow or rounding."""
    if isinstance(element, int) and dtype != ir.DataType.BOOL:
        limits = np.iinfo(dtype.numpy())
        return element if limits.min <= element <= limits.max else Opaque()
    size = element.dividend if isinstance(element, Ratio) else element
    if isinstance(size, Expr):
        largest = max(map(abs, size.terms.values()))
        if largest > _LARGEST_COEFFICIENT.get(dtype, 0) or len(str(size)) > MAX_SIZE_CHARACTERS:
            return Opaque()
        if dtype == ir.DataType.FLOAT and _growth_of_digits(size) > _MOST_FLOAT_GROWTH:
            return Opaque()
    return Opaque() if element is None else element


def _growth_of_digits(size: Expr) -> int:
    """Return the largest factor on a symbol, but for a common power of two, which costs a float no digits."""
    common = math.gcd(*size.terms.values())
    return max(abs(factor) for monomial, factor in size.terms.items() if monomial) // (common & -common)


def scales_exactly(factor: Ratio) -> bool:
    """Say whether float32 holds the product of a size and this factor."""
    return isinstance(top := factor.dividend, int) and (top == 0 or abs(top) // (top & -top) <= _MOST_FLOAT_GROWTH)


def compute(known: ConstraintStore, op_type: str, dtype: ir.DataType, *operands: Element) -> Element:
    """Apply an arithmetic operator. `Fmod` is Mod with `fmod=1`."""
    values: tuple[Any, ...] = operands
    if all(isinstance(value, int | Expr) for value in values):
        return fitted(_compute_integer(known, op_type, *values), dtype)
    if all(isinstance(value, float) for value in values) and op_type in _FLOAT_OPERATIONS:
        with np.errstate(all="ignore"):
            return float(_FLOAT_OPERATIONS[op_type](*map(dtype.numpy().type, values)))
    ratios = [ratio for value in values if (ratio := as_ratio(value)) is not None]
    return fitted(_compute_ratio(op_type, *ratios) if len(ratios) == len(values) else None, dtype)


def _compute_integer(known: ConstraintStore, op_type: str, a: Size, b: Size = 0) -> "Size | None":
    match op_type:
        case "Add" | "Sub" | "Mul":
            result: Size = _FLOAT_OPERATIONS[op_type](a, b)
            return result
        case "Neg":
            return -a
        case "Abs":
            return known.maximum(a, -a)
        case "Min":
            return known.minimum(a, b)
        case "Max":
            return known.maximum(a, b)
        case "Mod" if b != 0:
            if known.at_most(1, b):
                known.learn_at_most(0, a % b)
            return a % b
        case "Div" | "Fmod" if b != 0:
            quotient = truncated_quotient(known, a, b)
            return quotient if op_type == "Div" or quotient is None else a - b * quotient
        case "Pow" if b in (0, 1, 2) and isinstance(b, int) and (isinstance(a, Expr) or abs(a) < 2**26):
            return (1, a, a * a)[b]  # runtimes compute it in double precision
    return None


def truncated_quotient(known: ConstraintStore, dividend: Size, divisor: Size) -> "Size | None":
    """Divide and round towards zero, which is floor division only if the signs agree."""
    if not known.at_most(0, divisor):
        return truncated_quotient(known, -dividend, -divisor) if known.at_most(divisor, 0) else None
    return known.maximum(dividend, 0) // divisor - known.maximum(-dividend, 0) // divisor


def as_ratio(element: Element) -> Ratio | None:
    """Return a float as a ratio, if it has so few digits that its product with a size is exact."""
    if isinstance(element, float) and math.isfinite(element):
        fraction = Fraction(element)
        if max(abs(fraction.numerator), fraction.denominator) <= _LARGEST_COEFFICIENT[ir.DataType.FLOAT]:
            return Ratio(fraction.numerator, fraction.denominator)
    return element if isinstance(element, Ratio) else None


def _is_exact(ratio: Ratio) -> bool:
    """`n/3` was rounded: its floor and ceiling are still right, but `n/3*3` need not be `n`."""
    return ratio.divisor.bit_count() == 1


def _compute_ratio(op_type: str, a: Ratio, b: Ratio = Ratio(0)) -> Ratio | None:  # noqa: B008
    if op_type in ("Floor", "Ceil"):
        return Ratio((a.dividend + (a.divisor - 1 if op_type == "Ceil" else 0)) // a.divisor)
    if not (_is_exact(a) and _is_exact(b)):
        return None
    match op_type:
        case "Add" | "Sub":
            divisor = max(a.divisor, b.divisor)
            scaled = (ratio.dividend * (divisor // ratio.divisor) for ratio in (a, b))
            result = Ratio(_FLOAT_OPERATIONS[op_type](*scaled), divisor)
        case "Mul":
            result = Ratio(a.dividend * b.dividend, a.divisor * b.divisor)
        case "Div" if isinstance(b.dividend, int) and b.dividend > 0:
            result = Ratio(a.dividend * b.divisor, a.divisor * b.dividend)
        case _:
            return None
    return result if result.divisor <= _LARGEST_COEFFICIENT[ir.DataType.FLOAT] else None


def convert(known: ConstraintStore, element: Element, source: ir.DataType, target: ir.DataType) -> Element:
    """Cast an element."""
    if source == target or (isinstance(element, Opaque) and (source, target) == (ir.DataType.INT32, ir.DataType.INT64)):
        return element
    if isinstance(element, Opaque):
        return Opaque()
    if target == ir.DataType.BOOL:
        zero = compare(known, "Equal", element, 0 if isinstance(element, int | Expr) else 0.0)
        return 1 - zero if isinstance(zero, int) else zero
    if target.is_integer():
        if isinstance(element, Ratio):
            return fitted(truncated_quotient(known, element.dividend, element.divisor), target)
        if isinstance(element, float):
            return fitted(int(element) if math.isfinite(element) else None, target)
        return fitted(element, target)
    if isinstance(element, int | float):
        with np.errstate(all="ignore"):
            return float(np.array(element, source.numpy()).astype(target.numpy()))
    return fitted(Ratio(element) if isinstance(element, Expr) else element, target)


def compare(known: ConstraintStore, op_type: str, left: Element, right: Element) -> Element:
    """Return 1 or 0 where the comparison is decided."""
    if isinstance(left, float) and isinstance(right, float):
        return int({"Equal": left == right, "Less": left < right, "LessOrEqual": left <= right}[op_type])
    a, b = as_ratio(left), as_ratio(right)
    if a and b and _is_exact(a) and _is_exact(b):
        left, right = a.dividend * b.divisor, b.dividend * a.divisor
    if not (isinstance(left, int | Expr) and isinstance(right, int | Expr)):
        return Opaque()
    if op_type == "Equal":
        return 1 if known.equal(left, right) else 0 if known.differ(left, right) else Opaque()
    if op_type == "Less":
        left = left + 1
    return 1 if known.at_most(left, right) else 0 if known.at_most(right + 1, left) else Opaque()
