"""Arithmetic on numbers, sizes, lists and arrays. Every result is paid for before it is made."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onnxmill.core.errors import LimitExceeded
from onnxmill.rules.budget import RuleBudget, check_integer_bits
from onnxmill.rules.evaluating.values import Array, Undecided, as_array, is_number, is_symbolic, plain, show, widened

MAX_SIZE_CHARACTERS = 400

Operation = Callable[[Any, Any], Any]

OPERATIONS: Mapping[type[ast.operator], Operation] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}


def calculate(operation: Operation, left: Any, right: Any, budget: RuleBudget) -> Any:
    try:
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            return _on_arrays(operation, as_array(left, budget), as_array(right, budget), budget)
        if isinstance(left, list) or isinstance(right, list):
            return _on_lists(operation, left, right, budget)
        if is_number(left) and is_number(right):
            return _on_numbers(operation, left, right)
        return _on_sizes(operation, left, right, budget)
    except (ArithmeticError, ValueError) as error:
        raise Undecided(f"{show(left)} and {show(right)} cannot be combined: {error}") from None


def negate(value: Any, budget: RuleBudget) -> Any:
    return -value if isinstance(value, float | np.floating) else calculate(operator.sub, 0, value, budget)


def pay_for_broadcast(left: Array, right: Array, budget: RuleBudget) -> None:
    try:
        budget.spend_elements(math.prod(np.broadcast_shapes(left.shape, right.shape)))
    except ValueError:
        raise Undecided(f"the shapes {list(left.shape)} and {list(right.shape)} do not broadcast") from None


def _on_numbers(operation: Operation, left: Any, right: Any) -> Any:
    if isinstance(left, np.floating) or isinstance(right, np.floating):
        return operation(np.float64(left), np.float64(right)).item()  # like a tensor's, 1 / 0 is infinite
    if operation is operator.pow and isinstance(left, int) and isinstance(right, int) and abs(left) > 1:
        check_integer_bits(right)
    result = operation(left, right)
    if isinstance(result, complex):
        raise ValueError("the result is not real")
    if isinstance(result, int):
        check_integer_bits(result.bit_length())
    return result


def _on_lists(operation: Operation, left: Any, right: Any, budget: RuleBudget) -> list[Any]:
    items, other = (left, right) if isinstance(left, list) else (right, left)
    if operation is operator.add and isinstance(other, list):
        budget.spend_steps(len(items) + len(other))
    elif operation is operator.mul and isinstance(other, int):
        budget.spend_steps(len(items) * max(other, 0))
    else:
        raise ValueError("a list is joined to a list with `+`, or repeated with `*`")
    return list(operation(left, right))


def _on_sizes(operation: Operation, left: Any, right: Any, budget: RuleBudget) -> Any:
    if not all(isinstance(term, int) or is_symbolic(term) for term in (left, right)):
        raise ValueError("arithmetic takes numbers, or integers and symbolic sizes")
    if operation in (operator.truediv, operator.pow):
        raise ValueError("a symbolic size has only `+`, `-`, `*`, `//` and `%`")
    written = len(str(left)) + len(str(right))
    if written > MAX_SIZE_CHARACTERS:
        raise LimitExceeded(f"a symbolic size passes the limit of {MAX_SIZE_CHARACTERS} characters.")
    budget.spend_steps(written * 10)
    return operation(*(int(term) if isinstance(term, int) else term for term in (left, right)))


def _on_arrays(operation: Operation, left: Array, right: Array, budget: RuleBudget) -> Any:
    pay_for_broadcast(left, right, budget)
    # A Python number is a scalar of no width, and leaves float32 weights as float32.
    first, second = (widened(array) if array.ndim else array.item() for array in (left, right))
    result = np.asarray(operation(first, second))
    if result.dtype.kind in "iu":
        estimate = operation(left.astype(np.float64), right.astype(np.float64))
        if not np.allclose(result, estimate, rtol=0.5, atol=2**12):
            raise OverflowError("the result does not fit 64 bits")
    return plain(result)
