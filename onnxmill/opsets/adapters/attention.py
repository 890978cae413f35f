"""Attention and the operators around it. They are rebuilt by hand, since the standard's definitions are far longer."""

import functools
import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import END, NodeView, Operand, Ops, Replacement
from onnxmill.opsets.crossings import down, up
from onnxmill.runtimes.evaluation import Array

_MASK, _PAST_KEY, _PAST_VALUE, _VALID_KEYS = 3, 4, 5, 6
_WINDOWS = ("left_window_size", "right_window_size")
_FIRST_VERSION_WITH_SHORT_MASKS = 24
_MASKED_BY_LOWEST = (DataType.FLOAT, DataType.FLOAT16)
"""The types for which onnxruntime has a kernel, and does not follow the standard's definition."""


@down(25, "Attention")
def attention_without_windows(node: NodeView, op: Ops) -> Replacement:
    _replace_lowest(node, op, lambda lowest: np.nextafter(lowest, np.zeros_like(lowest)))
    if not node.is_default(*_WINDOWS):
        return attention(node, op)
    node.drop(*_WINDOWS)
    return None


@up(25, "Attention")
def attention_without_needless_head_counts(node: NodeView, op: Ops) -> None:
    """Inputs with an axis for heads may no longer state their number as well."""
    if "q_num_heads" in node.ir.attributes and op.rank(node.input()) == 4:
        node.drop("q_num_heads", "kv_num_heads")
    _replace_lowest(node, op, lambda lowest: -math.inf)


def _replace_lowest(node: NodeView, op: Ops, by: Callable[[Array], Operand]) -> None:
    """Up to 24, onnxruntime masks with the lowest number as with minus infinity. From 25 it is a number like any other.

    That shows in a row with no other entry, as where a causal model's input is padded on the left.
    """
    mask = node.optional(_MASK)
    if mask is None or (dtype := op.tracker.dtype(mask)) not in _MASKED_BY_LOWEST:
        return
    lowest, known = np.array(dtype.min, dtype.numpy()), op.contents(mask)
    if known is None or (known == lowest).any():
        node.set_input(_MASK, op.Where(op.Equal(mask, lowest), by(lowest), mask))


@up(24, "Attention")
def attention_with_full_mask(node: NodeView, op: Ops) -> None:
    """A mask of one column was broadcast over the keys. Now it would be padded."""
    mask = node.optional(_MASK)
    if mask is not None and not _covers_all_keys(node, op, mask):
        node.set_input(_MASK, op.Expand(mask, _key_count(node, op)))


@down(24, "Attention")
def attention_with_padded_mask(node: NodeView, op: Ops) -> Replacement:
    if node.optional(_VALID_KEYS) is not None or node.target < 23:
        return attention(node, op)
    node.set_input(_MASK, _mask(node, op))
    return None


@down(23, "Attention")
def attention(node: NodeView, op: Ops) -> Replacement:
    is_packed = op.rank(node.input()) == 3
    query, key, value = (node.input(index) for index in range(3))
    if is_packed:
        query = _split_heads(op, query, node["q_num_heads"])
        key, value = (_split_heads(op, packed, node["kv_num_heads"]) for packed in (key, value))
    if node.optional(_PAST_KEY) is not None:
        key, value = op.Concat(node.input(_PAST_KEY), key, axis=2), op.Concat(node.input(_PAST_VALUE), value, axis=2)
    stages = _weights(node, op, query, _one_head_per_query_head(op, key, query))
    result = op.MatMul(op.cast_like(stages[-1], value), _one_head_per_query_head(op, value, query))
    result = _join_heads(op, result) if is_packed else result
    return op.cast_like(result, query), key, value, stages[node["qk_matmul_output_mode"]]


def _split_heads(op: Ops, packed: ir.Value, heads: int) -> ir.Value:
    by_head = op.Reshape(packed, op.vector(0, 0, heads, op.Div(op.dim(packed, 2), heads)))
    return op.Transpose(by_head, perm=[0, 2, 1, 3])


def _join_heads(op: Ops, heads: ir.Value) -> ir.Value:
    width = op.Mul(op.dim(heads, 1), op.dim(heads, 3))
    return op.Reshape(op.Transpose(heads, perm=[0, 2, 1, 3]), op.vector(0, 0, width))


def _one_head_per_query_head(op: Ops, shared: ir.Value, query: ir.Value) -> ir.Value:
    own, wanted = op.facts.shape(shared), op.facts.shape(query)
    if own and wanted and (op.facts.equal(own[1], wanted[1]) or op.facts.equal(own[1], 1)):  # MatMul broadcasts one
        return shared
    sharers = op.Div(op.length(query, 1), op.length(shared, 1))
    return op.Gather(shared, op.Div(op.positions(query, 1), sharers), axis=1)


def _weights(node: NodeView, op: Ops, query: ir.Value, key: ir.Value) -> list[ir.Value]:
    """Return the scores at each stage that qk_matmul_output_mode can name. The last are the probabilities."""
    scores = capped = _scaled_product(node, op, query, op.Transpose(key, perm=[0, 1, 3, 2]))
    if (cap := node["softcap"]) > 0:
        capped = op.Mul(op.Tanh(op.Div(scores, cap)), cap)
    bias = _bias(node, op, query, key)
    biased = op.Add(capped, bias) if bias else capped
    weights = op.cast_like(op.Softmax(op.cast(biased, node["softmax_precision"] or op.dtype(query)), axis=-1), query)
    may_mask_a_row = node.optional(_MASK) or node.optional(_VALID_KEYS) or _window(node, "left") is not None
    if bias and may_mask_a_row:  # such a row attends to nothing. For onnxruntime, the lowest number masks too
        lowest = op.dtype(bias).min if op.dtype(bias) in _MASKED_BY_LOWEST else -math.inf
        weights = op.Where(op.LessOrEqual(op.ReduceMax(bias, [-1]), lowest), 0, weights)
    return [scores, capped, biased, weights]


def _scaled_product(node: NodeView, op: Ops, query: ir.Value, transposed_key: ir.Value) -> ir.Value:
    dtype = op.dtype(query)
    precise = DataType.DOUBLE if dtype is DataType.DOUBLE else DataType.FLOAT
    if node["scale"] is None:
        scale = op.Reciprocal(op.Sqrt(op.cast(op.length(query, 3), precise)))
    else:
        scale = op.constant(node["scale"], precise)
    if dtype is precise:
        return op.MatMul(op.Mul(query, scale), transposed_key)
    root = op.cast(op.Sqrt(scale), dtype)  # shared between both, as the standard does, lest 16 bits overflow
    return op.MatMul(op.Mul(query, root), op.Mul(transposed_key, root))


def _bias(node: NodeView, op: Ops, query: ir.Value, key: ir.Value) -> ir.Value | None:
    dtype, mask = op.dtype(query), _mask(node, op)
    allowed, terms = _allowed_by_position(node, op, query, key), []
    if mask is not None and op.dtype(mask) is DataType.BOOL:
        allowed.append(mask)
    elif mask is not None:
        terms.append(op.cast(mask, dtype))
    if allowed:
        terms.append(op.Where(functools.reduce(op.And, allowed), op.constant(0, dtype), -math.inf))
    return functools.reduce(op.Add, terms) if terms else None


def _window(node: NodeView, side: str) -> int | None:
    size: int | None = node[f"{side}_window_size"]
    return None if size == -1 else size


def _allowed_by_position(node: NodeView, op: Ops, query: ir.Value, key: ir.Value) -> list[ir.Value]:
    left, right = _window(node, "left"), 0 if node["is_causal"] else _window(node, "right")
    past, valid = node.optional(_PAST_KEY), node.optional(_VALID_KEYS)
    if left is None and right is None and valid is None:
        return []
    keys, queries, allowed = op.positions(key, 2), op.Unsqueeze(op.positions(query, 2), [1]), []
    if past is not None:
        queries = op.Add(queries, op.length(past, 2))
    elif valid is not None:
        valid = op.Unsqueeze(valid, [1, 2, 3])
        queries = op.Add(queries, op.Sub(valid, op.length(query, 2)))
        allowed.append(op.Less(keys, valid))
    if left is not None:
        allowed.append(op.GreaterOrEqual(keys, op.Sub(queries, left)))
    if right is not None:
        allowed.append(op.LessOrEqual(keys, op.Add(queries, right)))
    return allowed


def _mask(node: NodeView, op: Ops) -> ir.Value | None:
    """Return the mask in a form that broadcasts over the keys."""
    mask = node.optional(_MASK)
    if mask is None or node.schema.version < _FIRST_VERSION_WITH_SHORT_MASKS or _covers_all_keys(node, op, mask):
        return mask
    missing = op.vector(op.dims(mask, 0, -1), op.Sub(_key_count(node, op), op.dim(mask, -1)))
    dtype = op.dtype(mask)
    hidden = op.constant(-math.inf if dtype.is_floating_point() else 0 if dtype is DataType.BOOL else dtype.min, dtype)
    return op.Concat(mask, op.Expand(hidden, missing), axis=-1)


def _key_holders(node: NodeView) -> list[ir.Value]:
    return [value for value in (node.input(1), node.optional(_PAST_KEY)) if value is not None]


def _key_count(node: NodeView, op: Ops) -> ir.Value:
    return functools.reduce(op.Add, [op.dim(keys, -2) for keys in _key_holders(node)])


def _covers_all_keys(node: NodeView, op: Ops, mask: ir.Value) -> bool:
    shapes = [shape for keys in _key_holders(node) if (shape := op.facts.shape(keys))]
    own = op.facts.shape(mask)
    return bool(own and len(shapes) == len(_key_holders(node)) and op.facts.equal(own[-1], sum(s[-2] for s in shapes)))


@down(23, "RotaryEmbedding")
def rotary_embedding(node: NodeView, op: Ops) -> Replacement:
    data, positions = node.input(), node.optional(3)
    is_packed = op.rank(data) == 3
    x = data
    if is_packed:
        x = op.Reshape(data, op.vector(0, 0, node["num_heads"], op.Div(op.dim(data, 2), node["num_heads"])))
    width = op.vector(node["rotary_embedding_dim"] or op.dim(x, 3))
    half = op.Div(width, 2)
    tables = [op.Gather(node.input(index), positions) if positions else node.input(index) for index in (1, 2)]
    cos, sin = (op.Unsqueeze(op.Slice(table, [0], half, [2]), [2 if is_packed else 1]) for table in tables)
    if node["interleaved"]:
        real, imaginary = (op.Slice(x, [start], width, [3], [2]) for start in (0, 1))
    else:
        real, imaginary = op.Slice(x, [0], half, [3]), op.Slice(x, half, width, [3])
    parts = [op.Sub(op.Mul(real, cos), op.Mul(imaginary, sin)), op.Add(op.Mul(real, sin), op.Mul(imaginary, cos))]
    if node["interleaved"]:
        pairs = op.Concat(*(op.Unsqueeze(part, [4]) for part in parts), axis=4)
        parts = [op.Reshape(pairs, op.vector(0, 0, 0, width))]
    if node["rotary_embedding_dim"] not in (0, op.static(x, 3)):
        parts.append(op.Slice(x, width, [END], [3]))
    rotated = op.Concat(*parts, axis=3)
    return op.Reshape(rotated, op.vector(0, 0, op.dim(data, 2))) if is_packed else rotated


@down(24, "TensorScatter")
def tensor_scatter(node: NodeView, op: Ops) -> Replacement:
    cache, update, starts = node.input(0), node.input(1), node.optional(2)
    rank, axis = op.rank(cache), op.axis(node["axis"], cache)
    places = op.unsqueeze(op.positions(update, axis), range(1, rank - axis))
    if starts is not None:
        places = op.Add(places, op.unsqueeze(starts, range(1, rank)))
    if node["mode"] == "circular":
        places = op.Mod(places, op.Max(op.length(cache, axis), 1))
    return op.ScatterElements(cache, op.Expand(places, op.Shape(update)), update, axis=axis)
