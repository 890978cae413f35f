"""CumSum and CumProd."""

from onnxmill.opsets.building import Ops
from onnxmill.opsets.moves import reverse, swap_axes
from onnxmill.opsets.node_view import NodeView
from onnxmill.opsets.registry import Replacement, down
from onnxmill.opsets.running_totals import running


@down(11, "CumSum")
@down(26, "CumProd")
def cumulative_in_rounds(node: NodeView, op: Ops) -> Replacement:
    combine, neutral = ("Add", 0) if node.op_type == "CumSum" else ("Mul", 1)
    axis = op.numbers(node.input(1), "axis")[0]
    data = swap_axes(op, node.input(), 0, axis)
    rows = op.Flatten(reverse(op, data, 0) if node["reverse"] else data, axis=1)
    if node["exclusive"]:
        first = op.Expand(op.constant(neutral, op.dtype(rows)), op.vector(1, op.dim(rows, 1)))
        rows = op.Slice(op.Concat(first, rows, axis=0), [0], [-1], [0])
    totals = op.reshape(running(op, combine, rows), op.Shape(data))
    return swap_axes(op, reverse(op, totals, 0) if node["reverse"] else totals, 0, axis)
