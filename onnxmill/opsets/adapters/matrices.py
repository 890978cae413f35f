"""Gemm, MatMulInteger and Einsum."""

import string
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import END, NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import swap_axes
from onnxmill.opsets.crossings import down, up
from onnxmill.shapes.expressions import Size


@down(11, "Gemm")
def gemm_with_addend(node: NodeView, op: Ops) -> None:
    if node.optional(2) is None:
        node.set_input(2, op.constant([0], op.dtype(node.input())))


@up(29, "Gemm")
def gemm_lets_nan_through(node: NodeView, op: Ops) -> Replacement:
    """With beta=0, C is now ignored. Before, 0 * C was NaN wherever C was not finite."""
    addend = node.optional(2)
    if addend is None or node["beta"] != 0 or op.dtype(addend).is_integer():
        return None
    if (known := op.contents(addend)) is not None and np.isfinite(known).all():
        return None
    return op.Add(op.again(node.input(0), node.input(1))[0], op.Mul(addend, 0))


@down(29, "Gemm")
def gemm_of_matrices(node: NodeView, op: Ops) -> Replacement:
    a, b = node.input(0), node.input(1)
    if node["beta"] == 0:
        node.set_input(2, None)
    if op.facts.rank(a) == 2:
        return None
    if node["transA"] and op.rank(a) > 1:
        a = swap_axes(op, a, -1, -2)
    product = _times(op, op.MatMul(a, op.Transpose(b) if node["transB"] else b), node["alpha"])
    return op.Add(product, _times(op, addend, node["beta"])) if (addend := node.optional(2)) else product


def _times(op: Ops, value: ir.Value, factor: float) -> ir.Value:
    if op.dtype(value).is_integer() and not factor.is_integer():
        raise Refusal("it scales integers by a fraction")
    return op.Mul(value, factor)


@down(10, "MatMulInteger")
def matmul_in_int32(node: NodeView, op: Ops) -> Replacement:
    a, b = (op.cast(node.input(index), DataType.INT32) for index in (0, 1))
    if (zero := node.optional(2)) is not None:
        a = op.Sub(a, op.cast_like(op.Unsqueeze(zero, [1]) if op.rank(zero) == 1 else zero, a))  # one for each row
    if (zero := node.optional(3)) is not None:
        b = op.Sub(b, op.cast_like(zero, b))
    return op.MatMul(a, b)


class _Term(NamedTuple):
    value: ir.Value
    labels: str


@down(12, "Einsum")
def einsum_by_matmul(node: NodeView, op: Ops) -> Replacement:
    inputs, output = _read_equation(node["equation"], [op.rank(value) for value in node.inputs])
    result, *rest = (_take_diagonals(op, _Term(*pair)) for pair in zip(node.inputs, inputs, strict=True))
    while rest:
        other = rest.pop(0)
        result = _contract(op, result, other, needed=output + "".join(term.labels for term in rest))
    return _arrange(op, _sum_out(op, result, output), output)


def _read_equation(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Return each term's labels, with digits for the axes that an ellipsis stands for."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    spans = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=False)]
    if len(terms) != len(ranks) or min(spans) < 0 or max(spans) > len(string.digits):
        raise Refusal(f"its equation {equation!r} does not fit its inputs")
    spread = string.digits[: max(spans)]
    if not arrow:
        output = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    inputs = [term.replace("...", spread[len(spread) - span :]) for term, span in zip(terms, spans, strict=True)]
    return inputs, output.replace("...", spread)


def _arrange(op: Ops, term: _Term, labels: str) -> ir.Value:
    return op.Transpose(term.value, perm=[term.labels.index(label) for label in labels]) if labels else term.value


def _take_diagonals(op: Ops, term: _Term) -> _Term:
    twice = next((label for label in term.labels if term.labels.count(label) > 1), None)
    if twice is None:
        return term
    pair = [term.labels.index(twice), term.labels.rindex(twice)]
    others = [axis for axis in range(len(term.labels)) if axis not in pair]
    square = op.Transpose(term.value, perm=others + pair)
    side = op.dim(square, -1)
    flat = op.reshape(square, op.dims(square, 0, -2), op.Mul(side, side))
    diagonal = op.Slice(flat, [0], [END], [-1], op.Add(side, 1))
    return _take_diagonals(op, _Term(diagonal, "".join(term.labels[axis] for axis in others) + twice))


def _sum_out(op: Ops, term: _Term, kept: str) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    summed = op.ReduceSum(term.value, axes, keepdims=0) if axes else term.value
    return _Term(summed, "".join(label for label in term.labels if label in kept))


def _contract(op: Ops, left: _Term, right: _Term, needed: str) -> _Term:
    single = {label for term in (left, right) for label in term.labels if _is_proved(op, term, label, 1)}
    shared = "".join(label for label in left.labels if label in right.labels and label not in single)
    left, right = _sum_out(op, left, needed + shared), _sum_out(op, right, needed + shared)
    batch = "".join(label for label in left.labels if label in right.labels and label in needed)
    inner = "".join(label for label in left.labels if label in right.labels and label not in needed)
    rows = "".join(label for label in left.labels if label not in right.labels)
    columns = "".join(label for label in right.labels if label not in left.labels)
    left, right = _stretched(op, left, right, inner), _stretched(op, right, left, inner)
    product = op.MatMul(_as_matrices(op, left, batch, rows, inner), _as_matrices(op, right, batch, inner, columns))
    if len(rows) != 1 or len(columns) != 1:
        product = op.reshape(product, op.dims(product, 0, -2), _sizes(op, left, rows), _sizes(op, right, columns))
    return _Term(product, batch + rows + columns)


def _size(op: Ops, term: _Term, label: str) -> "Size | None":
    shape = op.facts.shape(term.value)
    return None if shape is None else shape[term.labels.index(label)]


def _is_proved(op: Ops, term: _Term, label: str, wanted: "Size | None") -> bool:
    size = _size(op, term, label)
    return size is not None and wanted is not None and op.facts.equal(size, wanted)


def _stretched(op: Ops, term: _Term, other: _Term, labels: str) -> _Term:
    """Einsum broadcasts an axis of size 1 even where it sums over it, and MatMul does not."""

    def may_stretch(label: str) -> bool:
        size = _size(op, term, label)
        return size is None or not (op.facts.differ(size, 1) or _is_proved(op, other, label, size))

    if not (doubtful := set(filter(may_stretch, labels))):
        return term
    sizes = (_sizes(op, other, label) if label in doubtful else 1 for label in term.labels)
    return term._replace(value=op.Expand(term.value, op.vector(*sizes)))


def _as_matrices(op: Ops, term: _Term, batch: str, rows: str, columns: str) -> ir.Value:
    arranged = _arrange(op, term, batch + rows + columns)
    if len(rows) == len(columns) == 1:
        return arranged
    merged = (op.ReduceProd(_sizes(op, term, labels)) if labels else 1 for labels in (rows, columns))
    return op.reshape(arranged, _sizes(op, term, batch), *merged)


def _sizes(op: Ops, term: _Term, labels: str) -> ir.Value:
    return op.vector(*(op.dim(term.value, term.labels.index(label)) for label in labels))
