"""Shape rules for users' own operators."""

import functools
import importlib.metadata
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import onnx_ir as ir

from onnxmill.core.errors import Error
from onnxmill.graph.walk import describe_node
from onnxmill.shapes import ENTRY_POINT_GROUP
from onnxmill.shapes.context import InferenceContext, load_built_in_rules, rule
from onnxmill.shapes.expressions import Expr, Size
from onnxmill.shapes.values import AbstractValue, tensor

Output = tuple[ir.DataType | None, "Sequence[Size | None] | None"]
UserRule = TypeVar("UserRule", bound=Callable[..., Output | list[Output]])


class ShapeRuleFailed(Error):
    """A user's shape rule could not be loaded, raised, or returned something else than types and shapes."""

    code = "shape_rule_failed"


@dataclass(frozen=True)
class Operand:
    """One input of a node, as a user's rule sees it."""

    dtype: ir.DataType | None
    shape: tuple[Size, ...]
    values: tuple[Size, ...] | None
    """The contents, flattened, if they are a few known integers or sizes."""


def shape_rule(domain: str, op_type: str, *, since: int = 1) -> Callable[[UserRule], UserRule]:
    """Register a function that infers an operator's outputs, from version `since` of its domain on.

    It is called as `function(inputs, attributes)` once the rank of every input is known. Each input has `dtype`,
    `shape` and `values`, or is None if absent. It returns `(dtype, shape)`, or a list of those for several outputs.
    None stands for an unknown type, shape or size.

        @onnxmill.shape_rule("com.example", "Repeat")
        def repeat(inputs, attributes):
            rows, *rest = inputs[0].shape
            return inputs[0].dtype, [rows * attributes["times"], *rest]
    """

    def register(function: UserRule) -> UserRule:
        load_built_in_rules()  # first, so that this one replaces any of them
        rule(op_type, domain="" if domain == "ai.onnx" else domain, since=since)(functools.partial(_apply, function))
        return function

    return register


def _apply(function: Callable[..., Any], ctx: InferenceContext) -> list[AbstractValue]:
    inputs = [_operand(ctx, index) if ctx.has(index) else None for index in range(len(ctx.inputs))]
    attributes = {name: ctx.attribute(name) for name in ctx.attributes}
    try:
        result = function(inputs, attributes)
        return [_abstract(*output) for output in (result if isinstance(result, list) else [result])]
    except Exception as error:
        name = getattr(function, "__qualname__", repr(function))
        raise ShapeRuleFailed(f"The shape rule {name} failed on the {describe_node(ctx.node)}: {error!r}") from error


def _operand(ctx: InferenceContext, index: int) -> Operand:
    elements = ctx.elements(index)
    values = None if elements is None else tuple(elements.flat)
    known = values is not None and all(isinstance(value, int | Expr) for value in values)
    return Operand(ctx.dtype(index), ctx.shape(index), values if known else None)


def _abstract(dtype: int | None, shape: Sequence[Any] | None) -> AbstractValue:
    sizes = shape and [size if size is None or isinstance(size, Expr) else operator.index(size) for size in shape]
    return tensor(sizes, None if dtype is None else ir.DataType(dtype))


@functools.cache
def installed_plugins() -> list[importlib.metadata.EntryPoint]:
    return sorted(importlib.metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)


@functools.cache
def load_plugins() -> None:
    """Import the modules that installed packages name in the entry point group, which registers their rules."""
    for entry in installed_plugins():
        try:
            entry.load()
        except Exception as error:
            raise ShapeRuleFailed(f"The shape rules {entry.value!r} could not be loaded: {error!r}") from error
