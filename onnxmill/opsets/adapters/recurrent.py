"""RNN, GRU and LSTM."""

from onnxmill.opsets.adapter_api import NodeView, Ops, Replacement, down, up

_RECURRENT = ("GRU", "LSTM", "RNN")
_INPUTS_WITH_A_BATCH = (0, 5, 6)


@down(14, *_RECURRENT)
def time_first(node: NodeView, op: Ops) -> Replacement:
    if node.is_default("layout"):
        node.drop("layout")
        return None
    inputs = [
        op.Transpose(value, perm=[1, 0, 2]) if value and index in _INPUTS_WITH_A_BATCH else value
        for index, value in enumerate(node.ir.inputs)
    ]
    outputs, *states = op.again(*inputs, layout=None)
    return op.Transpose(outputs, perm=[2, 0, 1, 3]), *(op.Transpose(state, perm=[1, 0, 2]) for state in states)


@up(7, *_RECURRENT)
def outputs_by_name_alone(node: NodeView, op: Ops) -> None:
    node.drop("output_sequence")


@up(3, "GRU")
def direction_spelled_right(node: NodeView, op: Ops) -> None:
    if node["direction"] == "foward":  # the first schema's own spelling
        node.drop("direction")
