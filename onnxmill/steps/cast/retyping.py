"""Builds a copy of a model in which the chosen nodes compute in another type, with a Cast wherever two types meet."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.editor import Editor
from onnxmill.graph.origin import Origin
from onnxmill.graph.pruning import remove_unused
from onnxmill.graph.walk import subgraphs
from onnxmill.steps.cast.typing_rules import TAKES_ANY_TYPE, Ports, Types
from onnxmill.steps.narrowing.workspace import Twin

_ORIGIN = Origin("cast")


class Retyping:
    """`converted` gives a constant in the new type. `stored_narrow` are the weights that are kept in it for any reader.

    The `interface` are the inputs and outputs that take the new type.
    """

    def __init__(
        self,
        source: ir.Model,
        types: Types,
        target: ir.DataType,
        moved: Mapping[ir.Node, Ports],
        interface: Collection[ir.Value],
        converted: Callable[[ir.Value], ir.TensorProtocol],
        stored_narrow: Collection[ir.Value],
    ) -> None:
        twin = Twin.of(source)
        self.model, self.converted, self.casts = twin.model, len(moved), 0
        self._target, self._editor = target, Editor(twin.model)
        self._moved = {twin.nodes[node]: ports for node, ports in moved.items()}
        self._declared = {twin.values[value]: dtype for value, dtype in types.items() if value in twin.values}
        self._now = dict(self._declared)
        self._interface = {twin.values[value] for value in interface}
        self._stored_narrow = {twin.values[value] for value in stored_narrow}
        originals = {copy: value for value, copy in twin.values.items()}
        self._converted: Callable[[ir.Value], ir.TensorProtocol] = lambda value: converted(originals[value])
        self._forms: dict[tuple[ir.Value, ir.DataType, ir.Graph | None], ir.Value] = {}
        self._replaced: dict[ir.Value, None] = {}
        for value in self._interface.intersection(self.model.graph.inputs):
            self._retype(value)
        self._visit(self.model.graph)
        self._drop_replaced()

    def _retype(self, value: ir.Value) -> None:
        self._now[value] = self._target
        if value.type is not None:
            value.type = ir.TensorType(self._target)

    def _visit(self, graph: ir.Graph) -> None:
        for node in list(graph):
            for subgraph in subgraphs(node):
                self._visit(subgraph)
            ports = self._moved.get(node, Ports(frozenset(), frozenset()))
            for index, value in enumerate(node.inputs):
                if value is not None and value in self._declared and node.op_type not in TAKES_ANY_TYPE:
                    wanted = self._target if index in ports.inputs else self._declared[value]
                    node.replace_input_with(index, self._in_type(value, wanted, graph, node))
            for index in ports.outputs:
                self._retype(node.outputs[index])
            if ports.outputs and not ports.inputs:
                self._retype_attribute(node)
            if node.op_type == "Cast" and not node.domain:
                self._drop_if_idle(node)
        self._finish_outputs(graph)

    def _finish_outputs(self, graph: ir.Graph) -> None:
        for value in dict.fromkeys(graph.outputs):
            wanted = self._target if value in self._interface else self._declared.get(value)
            if wanted is not None and wanted != self._now[value]:
                self._cast_output(graph, value, wanted)
            elif wanted is not None:
                given = self._forms.get((value, wanted, None))
                if given and given.producer() is not None and given.graph is graph and not given.is_graph_output():
                    _take_over(graph, value, given, wanted)

    def _retype_attribute(self, node: ir.Node) -> None:
        if node.op_type == "Cast":
            node.attributes["to"] = ir.AttrInt64("to", self._target)
        else:
            given = node.attributes["value"].as_tensor().numpy() if "value" in node.attributes else np.zeros(1)
            node.attributes["value"] = ir.AttrTensor("value", ir.Tensor(given.astype(self._target.numpy())))

    def _drop_if_idle(self, cast: ir.Node) -> None:
        """Do without a Cast between two types that have become one."""
        given, made = cast.inputs[0], cast.outputs[0]
        if given is None or made not in self._now or self._now.get(given) != self._now[made]:
            return
        if self._declared[given] != self._declared[made]:
            self._forms[made, self._now[made], None] = given
            self._replaced[made] = None

    def _in_type(self, value: ir.Value, wanted: ir.DataType, graph: ir.Graph, reader: ir.Node) -> ir.Value:
        if known := self._forms.get((value, wanted, None)) or self._forms.get((value, wanted, graph)):
            return known
        is_constant = stored_constant(value, self.model) is not None
        if is_constant and wanted == self._target != self._now[value]:
            form = self._editor.store(value.graph or graph, self._converted(value), value.name or "", _ORIGIN)
            self._forms[value, wanted, None], self._replaced[value] = form, None
            return form
        if value in self._stored_narrow:
            given = self._in_type(value, self._target, graph, reader)
        elif wanted == self._now[value]:
            return value
        else:
            given = value
        graph.insert_before(reader, cast := self._cast(given, wanted, f"{value.name}_{wanted.short_name()}"))
        return self._forms.setdefault((value, wanted, graph), cast.outputs[0])

    def _cast(self, value: ir.Value, wanted: ir.DataType, name: str) -> ir.Node:
        self.casts += 1
        output = ir.Value(name=self._editor.value_names.fresh(name))
        return ir.node("Cast", [value], {"to": wanted}, outputs=[output], name=self._editor.node_names.fresh(name))

    def _cast_output(self, graph: ir.Graph, value: ir.Value, wanted: ir.DataType) -> None:
        graph.append(cast := self._cast(value, wanted, f"{value.name}_{self._now[value].short_name()}"))
        _take_over(graph, value, cast.outputs[0], wanted)

    def _drop_replaced(self) -> None:
        """A constant that was replaced for all its readers hands its name on."""
        constants = [value for value in self._replaced if stored_constant(value, self.model) is not None]
        remove_unused(self._replaced)
        for value in constants:
            maker = value.producer()
            if value.graph is None or (maker is not None and maker.graph is None):
                self._forms[value, self._target, None].name = value.name


def _take_over(graph: ir.Graph, old: ir.Value, new: ir.Value, dtype: ir.DataType) -> None:
    """Make `new` the output that `old` was, and swap their names."""
    old.name, new.name = new.name, old.name
    new.type, new.shape, new.doc_string = ir.TensorType(dtype), old.shape, old.doc_string
    new.metadata_props.update(old.metadata_props)
    for index in [index for index, each in enumerate(graph.outputs) if each is old]:
        graph.outputs[index] = new
