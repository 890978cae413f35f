"""Turns what a replacement gives as inputs into tensors of the types that the operator takes."""

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from onnxmill.core.errors import InvalidPipeline
from onnxmill.graph.dtypes import dtype_name
from onnxmill.graph.editor import Builder
from onnxmill.graph.schemas import Parameter, Schema
from onnxmill.rules.evaluating.context import Context
from onnxmill.rules.evaluating.functions import NewConstant
from onnxmill.rules.evaluating.values import Array, Undecided, as_array, converted

ChosenTypes = dict[str, ir.DataType]
"""What the schema's type names, such as `T`, stand for in one node."""


class Operands:
    def __init__(self, context: Context, builder: Builder) -> None:
        self._context = context
        self._builder = builder
        self._constants: dict[NewConstant, ir.Value] = {}

    def tensor(self, operand: Any, dtype: ir.DataType | None = None) -> ir.Value:
        """Return the operand as a tensor. Numbers become a constant of this type."""
        if isinstance(operand, ir.Value):
            if operand.producer() is self._builder.anchor:
                raise InvalidPipeline("the replacement uses the value that it replaces. Write that node out again.")
            return operand
        if isinstance(operand, NewConstant):
            if operand not in self._constants:
                self._constants[operand] = self._constant(operand.array)
            return self._constants[operand]
        array = as_array(operand, self._context.budget)
        self._context.budget.spend_elements(array.size)
        return self._constant(converted(array, dtype))

    def fitted(self, schema: Schema, operands: Sequence[Any]) -> list[ir.Value | None]:
        """Return a node's inputs. Those that have a type of their own settle the type of the numbers."""
        _check_count(schema, operands)
        tensors = list(operands)
        chosen: ChosenTypes = {}
        numbers = []
        for index, operand in enumerate(operands):
            if isinstance(operand, (ir.Value, NewConstant)):
                tensors[index] = self.tensor(operand)
                self._check_type(schema, schema.input(index), tensors[index], chosen)
            elif operand is not None:
                numbers.append(index)
            elif schema.input(index).required:
                raise _missing_input(schema, index)
        for index in numbers:
            tensors[index] = self.tensor(operands[index], self._type_for(schema.input(index), chosen, operands))
        return tensors

    def _constant(self, array: Array) -> ir.Value:
        self._context.budget.spend_node()
        value = self._builder.constant(array)
        self._context.budget.deny_credit(value)
        return value

    def _check_type(self, schema: Schema, parameter: Parameter, value: ir.Value, chosen: ChosenTypes) -> None:
        if (dtype := self._context.known_dtype(value)) is None:
            return
        if dtype not in parameter.dtypes:
            remedy = "Limit the rule with a condition on `dtype`."
            raise InvalidPipeline(f"{schema} takes no {dtype_name(dtype)} as {parameter.name!r}. {remedy}")
        if parameter.is_homogeneous and (other := chosen.setdefault(parameter.type_name, dtype)) != dtype:
            remedy = "A constant takes a tensor's type with `const(..., like=x)`."
            raise InvalidPipeline(f"{schema} cannot mix {dtype_name(other)} and {dtype_name(dtype)}. {remedy}")

    def _type_for(self, parameter: Parameter, chosen: ChosenTypes, operands: Sequence[Any]) -> ir.DataType:
        """Choose the type of a number in an input's place."""
        if len(parameter.dtypes) == 1:
            return min(parameter.dtypes)
        if parameter.is_homogeneous and parameter.type_name in chosen:
            return chosen[parameter.type_name]
        if ir.DataType.INT64 in parameter.dtypes and ir.DataType.FLOAT not in parameter.dtypes:
            return ir.DataType.INT64
        # Nothing ties it, as with Pow's exponent or both choices of Where: it follows the tensors around it.
        near = [*(operand for operand in operands if isinstance(operand, ir.Value)), self._builder.anchor.outputs[0]]
        for dtype in (*map(self._context.dtype, near), ir.DataType.FLOAT):
            if dtype in parameter.dtypes and dtype is not ir.DataType.BOOL:
                return dtype
        raise InvalidPipeline(f"nothing settles the type of {parameter.name!r}. Write `const(..., dtype=...)`.")


def _check_count(schema: Schema, operands: Sequence[Any]) -> None:
    if len(operands) in schema.input_counts:
        return
    if not operands:
        raise Undecided(f"{schema.operator} would have no input")
    if len(operands) < schema.input_counts.start:
        raise _missing_input(schema, len(operands))
    remedy = "Write the others as keywords, such as `axes=[0]`, which fit every opset."
    raise InvalidPipeline(f"{schema} takes at most {schema.input_counts[-1]} input(s). {remedy}")


def _missing_input(schema: Schema, index: int) -> InvalidPipeline:
    return InvalidPipeline(f"{schema} needs its input {schema.input(index).name!r}.")
