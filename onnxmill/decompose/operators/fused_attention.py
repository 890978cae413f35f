"""onnxruntime's attention operators and its rotary embedding, with the meaning that its CPU kernels give them."""

import math
from types import SimpleNamespace

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import END, NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.foreign import REQUIRED, fused, plus, read, refuse_set
from onnxmill.decompose.moves import at_least_float32
from onnxmill.decompose.operators.fused_quantized import scaled_product

_LOWEST = float(np.finfo(np.float32).min)
_SHARED = {"num_heads": REQUIRED, "scale": 0.0, "unidirectional": 0, "mask_filter_value": -10000.0}


def _split_heads(op: Ops, packed: ir.Value, heads: int) -> ir.Value:
    width = op.static(packed, 2)
    return op.Transpose(op.Reshape(packed, [0, 0, heads, width // heads if width else -1]), perm=[0, 2, 1, 3])


def _join_heads(op: Ops, heads: ir.Value) -> ir.Value:
    count, width = op.static(heads, 1), op.static(heads, 3)
    return op.Reshape(op.Transpose(heads, perm=[0, 2, 1, 3]), [0, 0, count * width if count and width else -1])


def _parts(op: Ops, packed: ir.Value, widths: list[int], axis: int = -1) -> list[ir.Value]:
    return list(op.node("Split", [packed, widths], {"axis": axis}, outputs=len(widths)))


def _scores(op: Ops, query: ir.Value, key: ir.Value, scale: float) -> ir.Value:
    product = op.MatMul(at_least_float32(op, query), op.Transpose(at_least_float32(op, key), perm=[0, 1, 3, 2]))
    return op.Mul(product, scale or 1 / math.sqrt(op.size(query, 3)))


def _attend(
    op: Ops,
    given: SimpleNamespace,
    heads: list[ir.Value],
    mask: ir.Value | None,
    bias: ir.Value | None,
    past: ir.Value | None,
) -> ir.Value:
    """A padding mask only lowers a score, so a row with nothing left attends to all that it may see."""
    query, key, value = heads
    scores = _scores(op, query, key, given.scale)
    penalty = None if mask is None else op.Mul(op.cast_like(_hidden(op, mask, key), scores), given.mask_filter_value)
    if given.unidirectional:
        rows, tokens, keys = op.Unsqueeze(op.positions(query, 2), [1]), op.length(query, 2), op.length(key, 2)
        last = op.Add(rows, 0 if past is None else op.length(past, -2))
        if past is not None or not op.facts.equal(*((op.facts.shape(each) or ())[2] for each in (query, key))):
            last = op.Add(last, op.Mul(op.Div(op.Add(rows, 1), tokens), keys))  # the last query sees every key
        future = op.Mul(op.cast_like(op.Greater(op.positions(key, 2), last), scores), _LOWEST / 2)
        penalty = plus(op, future, penalty)
    if bias is not None:
        penalty = plus(op, op.cast_like(bias, scores), penalty)
    weights = op.Softmax(plus(op, scores, penalty), axis=-1)
    return op.cast_like(_join_heads(op, op.MatMul(weights, op.cast_like(value, weights))), query)


def _hidden(op: Ops, mask: ir.Value, key: ir.Value) -> ir.Value:
    """Return where a mask hides a key. It holds flags, or each row's length, or its ends and then its starts."""
    if op.rank(mask) in (2, 3):
        return op.Unsqueeze(op.Less(mask, 1), [1, 2] if op.rank(mask) == 2 else [1])
    if op.rank(mask) != 1:
        raise Refusal(f"its mask has rank {op.rank(mask)}")
    places, bounds = op.positions(key, 2), op.cast(mask, DataType.INT64)
    length, batch = (op.facts.shape(mask) or [0])[0], (op.facts.shape(key) or [0])[0]
    if op.facts.equal(length, batch):
        return op.GreaterOrEqual(places, op.Unsqueeze(bounds, [1, 2, 3]))
    rows = op.dim(key, 0)
    # Zeros stand in for the starts where there are none, which may show only when the model runs.
    padded = op.Concat(bounds, op.Expand(op.constant(0), rows), axis=0)
    ends, starts = op.Slice(padded, [0], rows), op.Slice(padded, rows, op.Mul(rows, 2))
    ends, starts = (op.Unsqueeze(each, [1, 2, 3]) for each in (ends, starts))
    return op.Or(op.GreaterOrEqual(places, ends), op.Less(places, starts))


@fused("Attention", "QAttention")
def projections_then_attention(node: NodeView, op: Ops) -> Replacement:
    unusual = {"do_rotary": 0, "past_present_share_buffer": 0, "rotary_embedding_dim": 0}
    is_quantized = node.op_type == "QAttention"
    given = read(node, 9 if is_quantized else 6, qkv_hidden_sizes=None, **_SHARED, **unusual)
    refuse_set(given, *unusual)
    if is_quantized:
        scale = op.Mul(node.input(3), node.input(4))
        projected = scaled_product(op, node.input(0), node.input(1), node.optional(6), node.optional(7), scale)
        mask, past, bias = node.optional(5), node.optional(8), None
    else:
        projected = op.MatMul(node.input(0), node.input(1))
        mask, past, bias = node.optional(3), node.optional(4), node.optional(5)
    widths = given.qkv_hidden_sizes or [op.size(node.input(1), 1) // 3] * 3
    packed = _parts(op, plus(op, projected, node.optional(2)), widths)
    query, key, value = (_split_heads(op, part, given.num_heads) for part in packed)
    if past is not None:
        key, value = (op.Concat(op.Gather(past, index), new, axis=2) for index, new in enumerate((key, value)))
    present = op.Concat(op.Unsqueeze(key, [0]), op.Unsqueeze(value, [0]), axis=0) if node.uses_output(1) else None
    return _attend(op, given, [query, key, value], mask, bias, past), present


@fused("MultiHeadAttention")
def attention_by_heads(node: NodeView, op: Ops) -> Replacement:
    given, heads = read(node, 8, **_SHARED), node.ir.inputs[:3]
    if op.rank(node.input()) == 5:
        heads = [op.Reshape(op.Gather(node.input(), index, axis=3), [0, 0, -1]) for index in range(3)]
    elif op.rank(node.input(1)) == 5:
        heads = [node.input(), *(op.Reshape(op.Gather(node.input(1), index, axis=3), [0, 0, -1]) for index in (0, 1))]
    parts, start = [], 0
    for packed in filter(None, heads):
        if op.rank(packed) == 3:  # keys and values that already have heads take no bias
            if (bias := node.optional(3)) is not None:
                packed = op.Add(packed, op.Slice(bias, [start], [start := start + op.size(packed, 2)]))
            packed = _split_heads(op, packed, given.num_heads)
        parts.append(packed)
    if node.optional(6) is not None:
        parts[1:] = [op.Concat(node.input(6 + index), new, axis=2) for index, new in enumerate(parts[1:])]
    return _attend(op, given, parts, node.optional(4), node.optional(5), node.optional(6)), *parts[1:]


def _rotated(op: Ops, heads: ir.Value, tables: list[ir.Value], positions: ir.Value, interleaved: int) -> ir.Value:
    """`positions` has a row for each item of the batch, or one for all."""
    cos, sin = (op.Unsqueeze(op.Gather(table, positions), [1]) for table in tables)
    width, step = 2 * op.size(tables[0], 1), 2 if interleaved else 1
    bounds = [(0, width), (1, width)] if interleaved else [(0, width // 2), (width // 2, width)]
    real, imaginary = (op.Slice(heads, [start], [end], [3], [step]) for start, end in bounds)
    parts = [op.Sub(op.Mul(real, cos), op.Mul(imaginary, sin)), op.Add(op.Mul(real, sin), op.Mul(imaginary, cos))]
    if interleaved:
        parts = [op.Gather(op.Concat(*parts, axis=3), np.arange(width).reshape(2, -1).T.ravel(), axis=3)]
    if width != op.static(heads, 3):
        parts.append(op.Slice(heads, [width], [END], [3]))
    return op.Concat(*parts, axis=3)


@fused("RotaryEmbedding")
def rotation_by_tables(node: NodeView, op: Ops) -> Replacement:
    given = read(node, 4, interleaved=0, is_packed_batching=0, num_heads=0, rotary_embedding_dim=0, scale=1.0)
    refuse_set(given, "is_packed_batching")
    x, positions, *tables = node.inputs
    if given.rotary_embedding_dim:
        tables = [op.Slice(table, [0], [given.rotary_embedding_dim // 2], [1]) for table in tables]
    is_packed = op.rank(x) == 3
    if is_packed:
        width = 2 * op.size(tables[0], 1)
        x = _split_heads(op, x, given.num_heads if given.rotary_embedding_dim else op.size(x, 2) // width)
    if op.rank(positions) < 2:  # the first position only
        positions = op.Unsqueeze(op.Add(op.positions(x, 2), positions), [0])
    rotated = _rotated(op, x, tables, positions, given.interleaved)
    return _join_heads(op, rotated) if is_packed else rotated


@fused("GroupQueryAttention")
def attention_over_a_cache(node: NodeView, op: Ops) -> Replacement:
    """Each row has its own length, and the cache may be a buffer that is longer than any."""
    unusual = dict.fromkeys(["kv_cache_bit_width", "qk_output", "sliding_window_cache"], 0)
    given = read(
        node, 12, num_heads=REQUIRED, kv_num_heads=REQUIRED, scale=0.0, softcap=0.0, local_window_size=-1, causal=1,
        do_rotary=0, rotary_interleaved=0, smooth_softmax=0, k_quant_type="NONE", v_quant_type="NONE", **unusual,
    )  # fmt: skip
    refuse_set(given, *unusual)
    if {given.k_quant_type, given.v_quant_type} != {"NONE"} or not given.causal:
        raise Refusal("its cache is quantized, or it is not causal")
    counts = [given.num_heads, given.kv_num_heads, given.kv_num_heads]
    if node.optional(1) is None:
        query, key, value = _parts(op, _split_heads(op, node.input(), sum(counts)), counts, axis=1)
    else:
        query, key, value = (_split_heads(op, node.input(index), count) for index, count in enumerate(counts))
    tokens, total = op.length(node.input(), 1), op.cast(op.Reshape(node.input(6), op.vector()), DataType.INT64)
    lengths = op.Add(op.cast(op.Reshape(node.input(5), [-1, 1]), DataType.INT64), 1)
    # A first prompt starts at 0, however its rows are padded.
    seen = op.Mul(op.Sub(lengths, tokens), op.cast(op.Not(op.Equal(total, tokens)), DataType.INT64))
    positions = op.Add(seen, op.Range(0, tokens, 1))
    if given.do_rotary:
        tables, turns = [node.input(7), node.input(8)], node.optional(9) or positions
        query, key = (_rotated(op, x, tables, turns, given.rotary_interleaved) for x in (query, key))
    past_key, past_value = node.optional(3), node.optional(4)
    if past_key is not None and past_value is not None:
        places = op.Range(0, op.Max(total, op.length(past_key, 2)), 1)
        rows = _cache_rows(op, places, seen, tokens, op.length(past_key, 2), given.kv_num_heads)
        key, value = _updated(op, past_key, key, rows), _updated(op, past_value, value, rows)
    else:
        places = op.Range(0, tokens, 1)
    weights = _grouped_weights(node, op, given, query, key, _out_of_sight(op, given, places, positions, lengths))
    if given.local_window_size >= 0:  # a window that lies wholly in the padding gives zeros
        sees_any = op.Less(op.Sub(positions, given.local_window_size - 1), lengths)
        weights = op.Mul(weights, op.Unsqueeze(op.cast_like(sees_any, weights), [1, 3]))
    width, sharers = op.size(query, 3), given.num_heads // given.kv_num_heads
    grouped = op.Reshape(weights, op.vector(0, given.kv_num_heads, op.Mul(op.dim(query, 2), sharers), -1))
    result = op.Reshape(op.MatMul(grouped, op.cast_like(value, weights)), [0, given.num_heads, -1, width])
    return op.cast_like(_join_heads(op, result), query), key, value


def _cache_rows(op: Ops, places: ir.Value, seen: ir.Value, tokens: ir.Value, past: ir.Value, heads: int) -> ir.Value:
    """Return where each entry of the new cache is among those of the old one, the new tokens and a row of zeros."""
    is_new = op.cast(op.GreaterOrEqual(places, seen), DataType.INT64)
    room = op.Add(past, tokens)
    within = op.Min(op.Add(places, op.Mul(is_new, op.Sub(past, seen))), room)
    starts = op.Mul(op.Range(0, op.Mul(op.length(seen, 0), heads), 1), op.Add(room, 1))
    return op.Add(op.Reshape(starts, [-1, heads, 1]), op.Unsqueeze(within, [1]))


def _updated(op: Ops, past: ir.Value, new: ir.Value, rows: ir.Value) -> ir.Value:
    joined = op.Pad(op.Concat(past, new, axis=2), [0, 0, 0, 0, 0, 0, 1, 0])
    return op.Gather(op.Reshape(joined, [-1, op.size(new, 3)]), rows)


def _out_of_sight(
    op: Ops, given: SimpleNamespace, places: ir.Value, positions: ir.Value, lengths: ir.Value
) -> ir.Value:
    hidden = op.Greater(places, op.Unsqueeze(op.Min(positions, op.Sub(lengths, 1)), [1, 3]))
    if given.local_window_size >= 0:
        first = op.Sub(positions, given.local_window_size - 1)
        hidden = op.Or(hidden, op.Less(places, op.Unsqueeze(first, [1, 3])))
    return hidden


def _grouped_weights(
    node: NodeView, op: Ops, given: SimpleNamespace, query: ir.Value, key: ir.Value, hidden: ir.Value
) -> ir.Value:
    """The queries that share a key's head are laid end to end, so no key is copied."""
    grouped = op.Reshape(query, [0, given.kv_num_heads, -1, op.size(query, 3)])
    scores = op.Reshape(_scores(op, grouped, key, given.scale), op.vector(0, given.num_heads, op.dim(query, 2), -1))
    if given.softcap > 0:
        scores = op.Mul(op.Tanh(op.Div(scores, given.softcap)), given.softcap)
    if (bias := node.optional(10)) is not None:
        missing = op.Sub(op.dim(key, 2), op.dim(bias, 3))
        scores = op.Add(scores, op.Pad(op.cast_like(bias, scores), op.vector(0, 0, 0, 0, 0, 0, 0, missing)))
    scores = op.Add(scores, op.Mul(op.cast_like(hidden, scores), _LOWEST))
    if node.optional(11) is None and given.smooth_softmax != 1:
        return op.Softmax(scores, axis=-1)
    sink = op.Reshape(op.cast_like(node.optional(11) or op.constant(0.0), scores), [-1, 1, 1])
    with_sink = op.Concat(scores, op.Expand(sink, op.vector(op.dims(scores, 0, 3), 1)), axis=3)
    return op.Slice(op.Softmax(with_sink, axis=-1), [0], [-1], [3])
