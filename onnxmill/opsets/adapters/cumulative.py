"""CumSum and CumProd, and the running sums, products and extremes from which other adapters are built too."""

import onnx_ir as ir

from onnxmill.decompose.bodies import call_text
from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import reverse, swap_axes
from onnxmill.opsets.crossings import down

_ROUND = """
    zero = Constant <value_int = 0> ()
    back = Sub (places, distance)
    inside = GreaterOrEqual (back, zero)
    earlier = Where (inside, back, places)
    earlier_keys = Gather (keys, earlier)
    same_key = Equal (earlier_keys, keys)
    joins = And (inside, same_key)
    column = Constant <value_ints = [1]> ()
    row_joins = Unsqueeze (joins, column)
    earlier_rows = Gather (rows, earlier)
    joined = COMBINE (earlier_rows, rows)
    next_rows = Where (row_joins, joined, rows)
"""
_ONE_ROUND = f"Round (rows, keys, places, distance) => (next_rows) {{ {_ROUND} }}"
_ALL_ROUNDS = f"""
    Rounds (first_rows, keys, places, count) => (last_rows) {{
        one = Constant <value_int = 1> ()
        is_needed = Less (one, count)
        last_rows, last_distance = Loop (count, is_needed, first_rows, one) <body =
            round (int64 turn, bool goes_on, rows, int64 distance) => (bool again, next_rows, int64 next_distance) {{
                {_ROUND}
                next_distance = Add (distance, distance)
                again = Less (next_distance, count)
            }}>
    }}
"""
_ACCUMULATORS = (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT32, ir.DataType.INT64)
"""onnxruntime lacks kernels for other integers, and a partial sum of 16-bit floats may overflow."""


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


def running(op: Ops, combine: str, rows: ir.Value, keys: ir.Value | None = None) -> ir.Value:
    """Combine each row of a matrix with all before it, or with those before it in its run of equal keys.

    It takes a logarithmic number of whole-tensor rounds. In each, a row takes in the row `distance` before it if both
    have the same key. Then the distance doubles.
    """
    dtype, places = op.dtype(rows), op.positions(rows, 0)
    if not (dtype.is_integer() or dtype.is_floating_point()) or (
        dtype is ir.DataType.UINT64 and combine in ("Max", "Min")
    ):
        raise Refusal(f"older operators cannot accumulate {dtype.name.lower()}")
    if dtype not in _ACCUMULATORS:
        rows = op.cast(rows, ir.DataType.INT64 if dtype.is_integer() else ir.DataType.FLOAT)
    keys, count = keys or op.Mul(places, 0), op.static(rows, 0)
    if count is None:
        rows = call_text(op, _ALL_ROUNDS.replace("COMBINE", combine), rows, keys, places, op.length(rows, 0))
    for turn in range(((count or 1) - 1).bit_length()):
        rows = call_text(op, _ONE_ROUND.replace("COMBINE", combine), rows, keys, places, op.constant(2**turn))
    return op.cast(rows, dtype)
