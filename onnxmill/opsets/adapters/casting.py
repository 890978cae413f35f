"""Cast, CastLike and BitCast."""

from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import at_least_float32
from onnxmill.opsets.crossings import down, up

_WITHOUT_NEGATIVE_ZERO = (DataType.FLOAT8E4M3FNUZ, DataType.FLOAT8E5M2FNUZ)


@down(15, "CastLike")
def cast_to_known_type(node: NodeView, op: Ops) -> Replacement:
    return op.cast_like(node.input(0), node.input(1))


@down(19, "Cast", "CastLike")
def cast_without_saturate(node: NodeView, op: Ops) -> None:
    """It only bears on float8, which the check of types refuses."""
    node.drop("saturate")


@up(24, "Cast", "CastLike")
def infinity_stays_nan(node: NodeView, op: Ops) -> None:
    """Saturating an infinity to an FNUZ type gave NaN, and now gives the largest number."""
    if _saturates_to_fnuz(node, op):
        x = at_least_float32(op, node.input())
        node.set_input(0, op.Where(op.IsInf(x), float("nan"), x))


@down(24, "Cast", "CastLike")
def infinity_stays_largest(node: NodeView, op: Ops) -> None:
    node.drop("round_mode")  # it only bears on float8e8m0, which the check of types refuses
    if _saturates_to_fnuz(node, op):
        largest = float(op.dtype(node.output).max)
        node.set_input(0, op.Clip(at_least_float32(op, node.input()), -largest, largest))


def _saturates_to_fnuz(node: NodeView, op: Ops) -> bool:
    if op.tracker.dtype(node.output) not in _WITHOUT_NEGATIVE_ZERO or not node["saturate"]:
        return False
    return not op.dtype(node.input()).is_integer()


@down(26, "BitCast")
def bit_cast(node: NodeView, op: Ops) -> Replacement:
    """A cast between integers of one width keeps the bits."""
    source, result = op.dtype(node.input()), DataType(node["to"])
    if source is result or (result.is_integer() and (source.is_integer() or source is DataType.BOOL)):
        return op.cast(node.input(), result)
    if (contents := op.contents(node.input())) is not None and source.bitwidth >= 8:
        return op.constant(contents.view(result.numpy()))
    raise Refusal("older operators can reinterpret bits only from one integer type to another")
