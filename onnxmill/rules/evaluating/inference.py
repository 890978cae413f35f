"""What is known of a model's values. The shape engine runs only when a rule needs more than the schemas say."""

from collections.abc import Callable

import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.editor import Editor
from onnxmill.rules.schemas import Signature
from onnxmill.shapes.analysis import Analysis, analyze


class LazyAnalysis:
    def __init__(self, editor: Editor, analysis: Analysis | None) -> None:
        self._editor = editor
        self.analysis = analysis
        """None until something is asked that only the shape engine can answer."""
        self._dtypes: dict[ir.Value, ir.DataType] = {
            value: value.type.dtype for value in editor.model.graph.inputs if isinstance(value.type, ir.TensorType)
        }

    def analyzed(self) -> Analysis:
        if self.analysis is None:
            self.analysis = analyze(self._editor.model)
            self._editor.on_new_node = self.analysis.add
        return self.analysis

    def dtype(self, value: ir.Value, signature_at: Callable[[ir.Node], Signature | None]) -> ir.DataType | None:
        """Return a tensor's element type; None if it is unknown, or the value is no tensor."""
        if self.analysis is None and (dtype := self._dtypes.get(value) or self._traced(value, signature_at)):
            return dtype
        known = self.analyzed().type(value)
        return known.dtype if isinstance(known, ir.TensorType) else None

    def _traced(self, value: ir.Value, signature_at: Callable[[ir.Node], Signature | None]) -> ir.DataType | None:
        """Follow the inputs whose type the schemas tie to the value's, back to one whose type is certain."""
        path: dict[ir.Value, None] = {}
        while (dtype := self._dtypes.get(value)) is None and value not in path:
            path[value] = None
            node = value.producer()
            signature = None if node is None or value.index() else signature_at(node)
            if node is None or signature is None or signature.type_giver is None:
                stored = stored_constant(value, self._editor.model)
                dtype = stored.dtype if stored is not None else signature.result_type if signature else None
                break
            inputs = node.inputs
            if signature.type_giver >= len(inputs) or (giver := inputs[signature.type_giver]) is None:
                break
            value = giver
        if dtype is not None:
            for passed in path:
                self._dtypes[passed] = dtype
        return dtype
