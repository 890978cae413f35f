"""Writes local functions out at their calls, so that their values can be compared like any others.

onnx's inliner numbers the values that it makes, so the same value would get different names in source and result.
"""

import onnx

from onnxmill.core.errors import LimitExceeded
from onnxmill.files.soundness import MAX_NODES
from onnxmill.graph.protos import bodies, first_output, nodes_within, opsets_of, rename_graph, tensor_type


def name_in_function(function: str, value: str) -> str:
    """Name a value of a function's body, whichever call it belongs to."""
    return f"{function}::{value}"


def made_in_function(node: onnx.NodeProto) -> str:
    """Return `name_in_function` for the first output of a node that was inlined, or else nothing."""
    return node.doc_string


def inline_functions(model: onnx.ModelProto) -> None:
    for node in nodes_within(model.graph.node):
        node.ClearField("doc_string")
    if not model.functions:
        return
    for function in model.functions:
        for node in nodes_within(function.node):
            node.doc_string = name_in_function(function.name, first_output(node))
        known = opsets_of(model)
        model.opset_import.extend(opset for opset in function.opset_import if opset.domain not in known)
    _Inliner(model).inline(model.graph)
    del model.functions[:]


class _Inliner:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = {
            (function.domain, function.name, function.overload): function for function in model.functions
        }
        self._written = 0

    def inline(self, graph: onnx.GraphProto) -> None:
        flat = onnx.GraphProto()
        for node in graph.node:
            function = self._functions.get((node.domain, node.op_type, node.overload))
            if function is None:
                for body in bodies(node).values():
                    self.inline(body)
                flat.node.append(node)
                continue
            self._written += len(function.node)
            if self._written > MAX_NODES:
                raise LimitExceeded(
                    f"With its functions written out the model has over {MAX_NODES:,} nodes, which is too many to run. "
                    "Set verify.level to `structure`."
                )
            called = _instantiate(function, node)
            self.inline(called)
            flat.node.extend(called.node)
            graph.value_info.extend(called.value_info)
        del graph.node[:]
        graph.node.extend(flat.node)


def _instantiate(function: onnx.FunctionProto, call: onnx.NodeProto) -> onnx.GraphProto:
    outer = dict.fromkeys(function.input, "") | dict(zip(function.input, call.input, strict=False))
    passed_on = []
    for inner, name in zip(function.output, call.output, strict=False):
        if name and outer.setdefault(inner, name) != name:
            passed_on.append(onnx.helper.make_node("Identity", [outer[inner]], [name]))
    infos = [info for info in function.value_info if info.name not in outer]
    called = onnx.GraphProto(node=function.node, value_info=infos)
    rename_graph(called, lambda name: outer.get(name, f"{first_output(call)}/{name_in_function(function.name, name)}"))
    for info in called.value_info:
        for dim in tensor_type(info.type).shape.dim:
            dim.ClearField("dim_param")  # an axis name in a function may stand for another size at each call
    given = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
    for node in list(nodes_within(called.node)):
        _resolve_references(node, given)
    called.node.extend(passed_on)
    return called


def _resolve_references(node: onnx.NodeProto, given: dict[str, onnx.AttributeProto]) -> None:
    for index in reversed(range(len(node.attribute))):
        attribute = node.attribute[index]
        if attribute.ref_attr_name in given:
            name = attribute.name
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[index]
