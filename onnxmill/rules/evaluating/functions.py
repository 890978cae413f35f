"""The functions that a rule may call. Each takes the context first, and pays for what it makes."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.walk import operator_name
from onnxmill.rules.budget import check_integer_bits
from onnxmill.rules.evaluating.context import Context
from onnxmill.rules.evaluating.operators import Deferred, Operation, calculate, pay_for_broadcast, same, some_is
from onnxmill.rules.evaluating.values import (
    Array,
    Undecided,
    as_array,
    as_dtype,
    as_integer,
    as_list,
    as_tensor,
    converted,
    holds_every_value,
    is_number,
    is_symbolic,
    plain,
    show,
    widened,
)

Function = Callable[..., Any]

FUNCTIONS: dict[str, Function] = {}

_PREPARING = {"Add", "Cast", "Div", "Flatten", "Gather", "Mul", "Reshape", "Squeeze", "Sub", "Transpose", "Unsqueeze"}
_MOST_PREPARING_NODES = 8
QUANTIFIERS = ("all", "any")
"""These take their list's terms unevaluated, so that one undecided term need not leave the whole undecided."""

DEFAULT_TOLERANCE = 2e-5
_MOST_AXES = 64  # numpy refuses more


@dataclass(frozen=True, eq=False)
class NewConstant:
    """The result of `const`. It enters the graph when it is first used as an input."""

    array: Array


def function(implementation: Function) -> Function:
    FUNCTIONS[implementation.__name__.strip("_")] = implementation
    return implementation


# What is known of a tensor


@function
def _shape(context: Context, x: Any, /) -> list[Any]:
    return list(context.shape(x) if isinstance(x, ir.Value) else as_array(x, context.budget).shape)


@function
def _rank(context: Context, x: Any, /) -> int:
    return len(_shape(context, x))


@function
def _size(context: Context, x: Any, /) -> Any:
    return _prod(context, _shape(context, x))


@function
def _dtype(context: Context, x: Any, /) -> ir.DataType:
    return context.dtype(as_tensor(x))


@function
def _value(context: Context, x: Any, /) -> Any:
    return context.contents(as_tensor(x))


@function
def _is_const(context: Context, x: Any, /) -> bool:
    return isinstance(x, ir.Value) and context.is_constant(x)


@function
def _is_static(context: Context, x: Any, /) -> bool:
    sizes = _shape(context, x) if isinstance(x, ir.Value) else x if isinstance(x, list) else [x]
    return not any(map(is_symbolic, as_list(sizes, context.budget)))


@function
def _is_float(context: Context, x: Any, /) -> bool:
    return _type_of(context, x) in (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.FLOAT, ir.DataType.DOUBLE)


@function
def _lossless(context: Context, source: Any, target: Any, /) -> bool:
    return holds_every_value(_type_of(context, target), _type_of(context, source))


@function
def _uses(context: Context, x: Any, /) -> int:
    context.counted_uses = True
    return len(as_tensor(x).uses()) + int(x.is_graph_output())


@function
def _readers(context: Context, x: Any, /) -> list[str]:
    context.counted_uses = True
    nodes = as_tensor(x).consumers()
    context.budget.spend_steps(len(nodes))
    return [*map(operator_name, nodes), *["output"] * x.is_graph_output()]


@function
def _from_input(context: Context, x: Any, /) -> bool:
    value = as_tensor(x)
    for _ in range(_MOST_PREPARING_NODES):
        if (node := value.producer()) is None or node.domain or node.op_type not in _PREPARING:
            break
        varying = [read for read in node.inputs if read is not None and stored_constant(read, context.model) is None]
        if len(varying) != 1 or (node.op_type == "Gather" and varying[0] is not node.inputs[0]):
            return False
        value = varying[0]
    return value.is_graph_input() and value.graph is context.model.graph and not value.is_initializer()


@function
def _opset(context: Context, /) -> int:
    return context.opset()


def _type_of(context: Context, x: Any) -> ir.DataType:
    return context.dtype(x) if isinstance(x, ir.Value) else as_dtype(x)


# Logic


@function
def _all(context: Context, terms: Iterable[Deferred], /) -> bool:
    return not some_is(context, False, terms)


@function
def _any(context: Context, terms: Iterable[Deferred], /) -> bool:
    return some_is(context, True, terms)


@function
def _proved(context: Context, condition: Deferred, /) -> bool:
    try:
        return some_is(context, True, [condition])
    except Undecided:
        return False


@function
def _close(context: Context, a: Any, b: Any, /, tolerance: Any = DEFAULT_TOLERANCE) -> bool:
    left, right = as_array(a, context.budget), as_array(b, context.budget)
    pay_for_broadcast(left, right, context.budget)
    rounding = np.finfo(np.float16).eps if np.float16 in (left.dtype, right.dtype) else 0
    return np.allclose(widened(left), widened(right), rtol=max(_float(context, tolerance), float(rounding)), atol=0)


# Lists


@function
def _len(context: Context, items: Any, /) -> int:
    return len(items if isinstance(items, list | np.ndarray) else as_list(items, context.budget))


@function
def _list(context: Context, items: Any, /) -> list[Any]:
    return as_list(items, context.budget)


@function
def _range(context: Context, first: Any, stop: Any = None, step: Any = 1, /) -> list[int]:
    numbers = range(*map(as_integer, (0, first, step) if stop is None else (first, stop, step)))
    context.budget.spend_steps(max((numbers.stop - numbers.start) // numbers.step, 0))
    return list(numbers)


@function
def _zip(context: Context, first: Any, /, *others: Any) -> list[list[Any]]:
    return [list(row) for row in zip(*(as_list(items, context.budget) for items in (first, *others)), strict=False)]


@function
def _enumerate(context: Context, items: Any, /) -> list[list[Any]]:
    return [list(pair) for pair in enumerate(as_list(items, context.budget))]


@function
def _reversed(context: Context, items: Any, /) -> list[Any]:
    return as_list(items, context.budget)[::-1]


@function
def _sorted(context: Context, numbers: Any, /) -> list[Any]:
    return sorted(map(_as_number, as_list(numbers, context.budget)))


@function
def _index(context: Context, items: Any, item: Any, /) -> int:
    for place, candidate in enumerate(as_list(items, context.budget)):
        if same(context, candidate, item):
            return place
    raise Undecided(f"{show(item)} is not in {show(items)}")


# Numbers and arrays


@function
def _sum(context: Context, items: Any, /) -> Any:
    return _fold(context, operator.add, items, 0)


@function
def _prod(context: Context, items: Any, /) -> Any:
    return _fold(context, operator.mul, items, 1)


@function
def _min(context: Context, first: Any, /, *others: Any) -> Any:
    return _extreme(context, min, [first, *others] if others else first)


@function
def _max(context: Context, first: Any, /, *others: Any) -> Any:
    return _extreme(context, max, [first, *others] if others else first)


@function
def _int(context: Context, number: Any, /) -> int:
    whole = int(_as_number(number))
    check_integer_bits(whole.bit_length())
    return whole


@function
def _float(context: Context, number: Any, /) -> float:
    return float(_as_number(number))


@function
def _array(context: Context, items: Any, /) -> Any:
    return plain(as_array(items, context.budget))


@function
def _full(context: Context, shape: Any, number: Any, /) -> Any:
    sizes = _integers(context, shape)
    context.budget.spend_elements(math.prod(max(size, 1) for size in sizes))
    return plain(np.full(sizes, as_array(_as_number(number), context.budget)))


@function
def _reshape(context: Context, array: Any, shape: Any, /) -> Any:
    return plain(_paid_for(context, array).reshape(_integers(context, shape)))


@function
def _transpose(context: Context, array: Any, perm: Any = None, /) -> Any:
    return plain(_paid_for(context, array).transpose(None if perm is None else _integers(context, perm)))


@function
def _matmul(context: Context, a: Any, b: Any, /) -> Any:
    left, right = (widened(_paid_for(context, operand)) for operand in (a, b))
    context.budget.spend_elements(left.size * right.size // max(left.shape[-1] if left.ndim else 1, 1))
    return plain(np.asarray(left @ right))


@function
def _concat(context: Context, arrays: Any, /, axis: Any = 0) -> Any:
    parts = [_paid_for(context, array) for array in as_list(arrays, context.budget)]
    return np.concatenate(parts, as_integer(axis))


@function
def _const(context: Context, contents: Any, /, *, like: Any = None, dtype: Any = None) -> NewConstant:
    if like is not None and dtype is not None:
        raise Undecided("`const` takes `like` or `dtype`, not both")
    wanted = dtype if like is None else like
    return NewConstant(converted(_paid_for(context, contents), None if wanted is None else _type_of(context, wanted)))


def _apply(operation: np.ufunc, context: Context, x: Any, /) -> Any:
    return plain(operation(widened(_paid_for(context, x))))


for _name in ("abs", "ceil", "exp", "floor", "log", "sqrt"):
    FUNCTIONS[_name] = functools.partial(_apply, getattr(np, _name))


def _fold(context: Context, operation: Operation, items: Any, start: int) -> Any:
    terms = as_list(items.ravel() if isinstance(items, np.ndarray) else items, context.budget)
    return functools.reduce(lambda total, term: calculate(operation, total, term, context.budget), terms, start)


def _extreme(context: Context, pick: Callable[[Iterable[Any]], Any], numbers: Any) -> Any:
    if isinstance(numbers, list):
        return pick(map(_as_number, as_list(numbers, context.budget)))
    array = _paid_for(context, numbers)
    return pick(map(plain, (array.min(), array.max())))


def _as_number(value: Any) -> Any:
    number = plain(value.reshape(())) if isinstance(value, np.ndarray) and value.size == 1 else value
    if not is_number(number):
        raise Undecided(f"{show(value)} is not a known number")
    return number


def _integers(context: Context, items: Any) -> list[int]:
    return [as_integer(item) for item in as_list(items, context.budget)[: _MOST_AXES + 1]]


def _paid_for(context: Context, value: Any) -> Array:
    array = as_array(value, context.budget)
    context.budget.spend_elements(array.size)
    return array
