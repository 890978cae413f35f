"""The node in an adapter's hands."""

from typing import Any

import onnx_ir as ir

from onnxmill.graph.origin import Origin, mark
from onnxmill.graph.schemas import Schema
from onnxmill.graph.walk import is_used
from onnxmill.opsets.refusal import Refusal


class NodeView:
    """Reads and edits one node. `node["axis"]` is an attribute, its default under `schema`, or None."""

    def __init__(self, node: ir.Node, schema: Schema, target: int, origin: Origin) -> None:
        self.ir = node
        self.op_type = node.op_type
        self.schema = schema
        """The version of the operator in which the node is written."""
        self.target = target
        self.is_edited = False
        self._origin = origin

    def __getitem__(self, name: str) -> Any:
        attribute = self.ir.attributes.get(name)
        if attribute is None:
            if name in self.schema.required:
                raise Refusal(f"it lacks its attribute {name!r}")
            return self.schema.defaults.get(name)
        if attribute.is_ref():
            raise Refusal(f"its attribute {name!r} is chosen by the function's caller")
        return list(attribute.value) if isinstance(attribute.value, tuple) else attribute.value

    @property
    def inputs(self) -> list[ir.Value]:
        """The inputs that are present."""
        return [value for value in self.ir.inputs if value is not None]

    @property
    def output(self) -> ir.Value:
        return self.ir.outputs[0]

    def input(self, index: int = 0) -> ir.Value:
        if (value := self.optional(index)) is None:
            raise Refusal(f"it lacks its input {index}")
        return value

    def optional(self, index: int) -> ir.Value | None:
        return self.ir.inputs[index] if index < len(self.ir.inputs) else None

    def uses_output(self, index: int) -> bool:
        return index < len(self.ir.outputs) and is_used(self.ir.outputs[index])

    def set(self, **attributes: Any) -> None:
        """Set attributes. One that is None is removed."""
        for name, value in attributes.items():
            if value is None:
                self.drop(name)
            elif name not in self.ir.attributes or self.ir.attributes[name].value != value:
                self.ir.attributes[name] = ir.convenience.convert_attribute(name, value)
                self._mark()

    def drop(self, *names: str) -> None:
        for name in names:
            if self.ir.attributes.pop(name, None) is not None:
                self._mark()

    def is_default(self, *names: str) -> bool:
        return all(self[name] == self.schema.defaults[name] for name in names)

    def set_inputs(self, *values: ir.Value | None) -> None:
        while values and values[-1] is None:
            values = values[:-1]
        if values == tuple(self.ir.inputs):
            return
        self.ir.resize_inputs(len(values))
        for index, value in enumerate(values):
            self.ir.replace_input_with(index, value)
        self._mark()

    def set_input(self, index: int, value: ir.Value | None) -> None:
        count = max(index + 1, len(self.ir.inputs))
        self.set_inputs(*(value if place == index else self.optional(place) for place in range(count)))

    def keep_outputs(self, count: int) -> None:
        """Remove the later outputs, which nothing may use."""
        if len(self.ir.outputs) > count:
            self.ir.resize_outputs(count)
            self._mark()

    def _mark(self) -> None:
        self.is_edited = True
        mark(self.ir, self._origin)
