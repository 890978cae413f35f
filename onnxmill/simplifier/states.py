"""Drops the initial state of an RNN, GRU or LSTM if it is all zeros, which is what they start from without one."""

import onnx_ir as ir

from onnxmill.files.contents import is_dense_numbers
from onnxmill.graph.origin import Origin
from onnxmill.graph.pruning import remove_unused
from onnxmill.simplifier.context import MAX_TRACED_NODES, PassContext, is_standard, mark_changed
from onnxmill.simplifier.folding import MAX_TENSOR_BYTES

_ORIGIN = Origin("removal of zero states")
_STATES = slice(5, 7)
_KEEP_ZEROS = (
    *("Cast", "CastLike", "Expand", "Flatten", "Gather", "Identity", "Reshape"),
    *("Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
)
"""Their outputs hold only elements of their first input."""


def drop_zero_states(context: PassContext, node: ir.Node) -> None:
    if not is_standard(node, "RNN", "GRU", "LSTM"):
        return
    for index, state in list(enumerate(node.inputs))[_STATES]:
        if state is not None and _is_all_zeros(context, state):
            node.replace_input_with(index, None)
            mark_changed(node, _ORIGIN)
            remove_unused([state])
            context.counts.edits["removed_states"] += 1


def _is_all_zeros(context: PassContext, state: ir.Value) -> bool:
    pending: list[ir.Value | None] = [state]
    for _ in range(MAX_TRACED_NODES):
        if (value := pending.pop()) is None:
            return False
        tensor, node = context.stored(value), value.producer()
        if tensor is not None:
            if not is_dense_numbers(tensor) or tensor.nbytes > MAX_TENSOR_BYTES or tensor.numpy().any():
                return False
        elif node is not None and is_standard(node, "ConstantOfShape"):
            if (fill := node.attributes.get("value")) is not None and (fill.is_ref() or fill.as_tensor().numpy().any()):
                return False
        elif node is not None and is_standard(node, "Concat", *_KEEP_ZEROS):
            pending += dict.fromkeys(node.inputs if node.op_type == "Concat" else node.inputs[:1])
        else:
            return False
        if not pending:
            return True
    return False
