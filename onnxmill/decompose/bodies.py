"""Writes a function's body in place of a call: a schema's definition of an operator, or a model's local function."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
import onnx.parser
import onnx_ir as ir

from onnxmill.decompose.building import DIALECT, NodeView, Ops, Refusal
from onnxmill.graph.origin import mark
from onnxmill.graph.schemas import Schema, is_standard
from onnxmill.graph.walk import captured_values, default_opset, defined_values, subgraphs

Values = Sequence[ir.Value | None]


def expand(node: NodeView, op: Ops, *, schema: Schema | None = None, opset: int | None = None) -> Values:
    """Rebuild the node from the standard's definition of its operator: that of its own version, or of `schema`."""
    schema = schema or node.schema
    given = {name: node[name] for name in schema.defaults}
    attributes = {
        name: ir.convenience.convert_attribute(name, value) for name, value in given.items() if value is not None
    }
    function = ir.serde.deserialize_function(_definition(node.ir, schema.onnx, op))
    body = _Body(op, attributes, opset or default_opset(function) or schema.version)
    outer = {value.name: value for value in captured_values(node.ir)}
    read = (value for inner in function.all_nodes() for value in inner.inputs if value is not None)
    body.values.update({value: outer[value.name] for value in read if value.graph is None and value.name in outer})
    return body.call(function, node.ir.inputs)


def inline(call: ir.Node, function: ir.Function, op: Ops, opset: int) -> Values:
    defaults = {name: attribute for name, attribute in function.attributes.items() if attribute.value is not None}
    return _Body(op, {**defaults, **call.attributes}, opset).call(function, call.inputs)


def call_text(op: Ops, text: str, *inputs: ir.Value) -> ir.Value:
    """Build a function that is written in ONNX text, in the adapters' opset. It suits nodes that hold graphs."""
    (result,) = filter(None, _Body(op, {}, DIALECT).call(_parse(text), inputs))
    return result


@functools.cache
def _parse(text: str) -> ir.Function:
    header = f'<domain: "onnxmill", opset_import: ["" : {DIALECT}]>'
    return ir.serde.deserialize_function(onnx.parser.parse_function(header + text))


def _definition(node: ir.Node, schema: Any, op: Ops) -> onnx.FunctionProto:
    """`schema` is an OpSchema, whose type stubs lack these members."""
    if not schema.has_context_dependent_function:
        return onnx.FunctionProto.FromString(
            schema.get_function_with_opset_version(min(schema.function_opset_versions))
        )
    types = [_type_proto(value, op).SerializeToString() for value in node.inputs]
    version, proto = min(schema.context_dependent_function_opset_versions), ir.serde.serialize_node(node)
    try:
        body = schema.get_context_dependent_function_with_opset_version(version, proto.SerializeToString(), types)
    except (ValueError, RuntimeError, onnx.shape_inference.InferenceError) as error:
        raise Refusal(f"the standard cannot define it from what is known of its inputs ({error})") from None
    if not (function := onnx.FunctionProto.FromString(body)).node:
        raise Refusal("the standard cannot define it from what is known of its inputs")
    del function.output[max(index for index, value in enumerate(node.outputs, 1) if value.name) :]  # never defined
    return function


def _type_proto(value: ir.Value | None, op: Ops) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    op.dtype(value)
    described = ir.Value(name=value.name, type=op.tracker.type(value), shape=op.facts.ir_shape(value))
    return ir.serde.serialize_value(described).type


class _Body:
    def __init__(self, op: Ops, attributes: Mapping[str, ir.Attr], opset: int) -> None:
        self.values: dict[ir.Value, ir.Value | None] = {}
        """What stands for each value of the body."""
        self._op = op
        self._attributes = attributes
        self._opset = opset

    def call(self, function: ir.Function, inputs: Values) -> Values:
        self.values.update(dict.fromkeys(function.inputs))
        self.values.update(zip(function.inputs, inputs, strict=False))
        return self._build(function.graph)

    def _build(self, graph: ir.Graph) -> Values:
        for value in graph.initializers.values():
            self.values[value] = self._op.Constant(value=value.const_value)
        for node in graph:
            self.values.update(zip(node.outputs, self._build_node(node), strict=True))
        return [self.values.get(value) for value in graph.outputs]

    def _build_node(self, node: ir.Node) -> Values:
        inputs = self._inputs(node)
        if node.op_type == "If" and inputs[0] is not None and (taken := self._op.contents(inputs[0])) is not None:
            branch = node.attributes["then_branch" if taken.item() else "else_branch"]
            if not branch.is_ref():
                return self._build(branch.as_graph())
        attributes = {attribute.name: attribute for attribute in self._resolve(node.attributes.values())}
        if is_standard(node, self._opset):
            return self._op.node(node.op_type, inputs, attributes, outputs=len(node.outputs), opset=self._opset)
        foreign = self._op.builder.node(node.op_type, inputs, attributes, domain=node.domain, outputs=len(node.outputs))
        foreign.overload = node.overload
        self._op.tracker.add(foreign, self._opset)
        return foreign.outputs

    def _inputs(self, node: ir.Node) -> list[ir.Value | None]:
        return [self.values.get(value, value) if value else None for value in node.inputs]

    def _resolve(self, attributes: Iterable[ir.Attr]) -> Iterable[ir.Attr]:
        for attribute in attributes:
            given = self._attributes.get(attribute.ref_attr_name or "") if attribute.is_ref() else attribute
            if given is None:
                continue
            if given.ref_attr_name:
                yield ir.RefAttr(attribute.name, given.ref_attr_name, given.type)
            elif given.type is ir.AttributeType.GRAPH:
                yield ir.AttrGraph(attribute.name, self._adopt(given.as_graph().clone(allow_outer_scope_values=True)))
            else:
                yield ir.Attr(attribute.name, given.type, given.value)

    def _adopt(self, graph: ir.Graph) -> ir.Graph:
        """Make a copied sub-graph fit its new place: new names, and the caller's values and attributes."""
        editor = self._op.builder.editor
        for value in list(defined_values(graph)):
            value.name = editor.value_names.fresh(value.name or "value")
        for node in graph:
            node.name = editor.node_names.fresh(node.name or node.op_type)
            for index, operand in enumerate(self._inputs(node)):
                node.replace_input_with(index, operand)
            references = [attribute for attribute in node.attributes.values() if attribute.is_ref()]
            for attribute in references:
                del node.attributes[attribute.name]
            for subgraph in subgraphs(node):
                self._adopt(subgraph)
            node.attributes.update({attribute.name: attribute for attribute in self._resolve(references)})
            mark(node, self._op.builder.origin)
            self._op.tracker.opsets[node] = self._opset
        return graph
