"""Turns a computed value into an attribute of the type that the schema declares."""

from typing import Any

import numpy as np
import onnx_ir as ir

from onnxmill.rules.evaluating.context import Context
from onnxmill.rules.evaluating.conversions import converted
from onnxmill.rules.evaluating.functions import NewConstant
from onnxmill.rules.evaluating.values import as_array, as_dtype, as_list, is_number, is_symbolic

_Kind = ir.AttributeType
_LIST_OF = {_Kind.INT: _Kind.INTS, _Kind.FLOAT: _Kind.FLOATS, _Kind.STRING: _Kind.STRINGS}
_ELEMENT_OF = {many: one for one, many in _LIST_OF.items()}
_NAMES_OF_TYPES = frozenset({"dtype", "output_datatype", "output_dtype", "softmax_precision", "stash_type", "to"})


def make_attribute(name: str, value: Any, kind: ir.AttributeType | None, context: Context) -> ir.Attr | None:
    """Return None if the value is of the wrong kind. With no schema to give a kind, the value's own is taken."""
    if isinstance(value, ir.Attr):
        return _passed_on(name, value, context) if kind in (None, value.type) else None
    if isinstance(value, np.ndarray) and kind is not _Kind.TENSOR:
        value = as_list(value, context.budget)
    kind = kind or _kind_of(value)
    if kind is _Kind.TENSOR:
        array = value.array if isinstance(value, NewConstant) else as_array(value, context.budget)
        context.budget.spend_elements(array.size)
        is_typed = isinstance(value, NewConstant | np.ndarray | np.generic)
        return ir.AttrTensor(name, ir.tensor(array if is_typed else converted(array, None)))
    if kind in _ELEMENT_OF and isinstance(value, list):
        items = [_element(name, item, _ELEMENT_OF[kind], context) for item in as_list(value, context.budget)]
        return None if None in items else ir.Attr(name, kind, items)
    element = _element(name, value, kind, context)
    return None if element is None else ir.Attr(name, kind, element)


def _passed_on(name: str, attribute: ir.Attr, context: Context) -> ir.Attr:
    if attribute.type is _Kind.GRAPH and not attribute.is_ref():
        # The old node takes its own graph apart when it goes.
        graph = attribute.as_graph()
        for _ in graph.all_nodes():
            context.budget.spend_node()
        return ir.AttrGraph(name, graph.clone(allow_outer_scope_values=True), attribute.doc_string)
    return ir.Attr(name, attribute.type, attribute.value, attribute.ref_attr_name, doc_string=attribute.doc_string)


def _kind_of(value: Any) -> ir.AttributeType:
    if isinstance(value, NewConstant):
        return _Kind.TENSOR
    items = value if isinstance(value, list) else [value]
    is_text, is_fraction = (any(isinstance(item, kind) for item in items) for kind in (str, float | np.floating))
    kind = _Kind.STRING if is_text else _Kind.FLOAT if is_fraction else _Kind.INT
    return _LIST_OF[kind] if isinstance(value, list) else kind


def _element(name: str, value: Any, kind: ir.AttributeType, context: Context) -> int | float | str | None:
    if isinstance(value, str):
        return value if kind is _Kind.STRING else int(as_dtype(value)) if name in _NAMES_OF_TYPES else None
    if kind not in (_Kind.INT, _Kind.FLOAT) or not (is_number(value) or is_symbolic(value)):
        return None
    dtype = ir.DataType.INT64 if kind is _Kind.INT else ir.DataType.FLOAT
    number: int | float = converted(as_array(value, context.budget), dtype).item()
    return number
