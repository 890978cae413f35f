"""The `com.microsoft` operators that optimized and quantized exports hold. onnx has no schemas for them."""

import functools

import onnx_ir as ir

from onnxmill.shapes.call import Call, replaced
from onnxmill.shapes.expressions import Size
from onnxmill.shapes.facts import Fact, PartialShape, Shape, tensor
from onnxmill.shapes.operators import layout, linear, windows
from onnxmill.shapes.registry import rule

contrib = functools.partial(rule, domain="com.microsoft")
FLOAT, INT32 = ir.DataType.FLOAT, ir.DataType.INT32


@contrib(
    "BiasAdd BiasGelu BiasSoftmax FastGelu Gelu GroupNorm Inverse LongformerAttention MoE QLinearLeakyRelu "
    "QLinearSigmoid QLinearSoftmax QMoE QuickGelu RotaryEmbedding Trilu"
)
def keep_type_and_shape(call: Call) -> Fact:
    return tensor(call.fact(0).shape, call.dtype(0))


@contrib("BiasDropout")
def bias_dropout(call: Call) -> list[Fact]:
    return [tensor(call.fact(0).shape, call.dtype(0)), tensor(call.fact(0).shape, ir.DataType.BOOL)]


@contrib("SkipGroupNorm")
def skip_group_norm(call: Call) -> list[Fact]:
    return [tensor(call.fact(0).shape, call.dtype(0)) for _ in range(2)]


@contrib("BiasSplitGelu")
def bias_split_gelu(call: Call) -> Fact:
    *outer, width = call.shape_of_rank(0, 3)
    return tensor([*outer, width // 2], call.dtype(0))


@contrib("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_layer_normalization(call: Call) -> list[Fact]:
    shape, dtype = call.fact(0).shape, call.dtype(0)
    statistics = shape and [*shape[:-1], 1]
    return [tensor(shape, dtype), tensor(statistics, FLOAT), tensor(statistics, FLOAT), tensor(shape, dtype)]


@contrib("EmbedLayerNormalization QEmbedLayerNormalization")
def embed_layer_normalization(call: Call) -> list[Fact]:
    batch, tokens = call.shape_of_rank(0, 2)
    shape = [batch, tokens, call.shape_of_rank(2, 2)[1]]
    dtype = FLOAT if call.node.op_type.startswith("Q") else call.dtype(2)
    return [tensor(shape, dtype), tensor([batch], INT32), tensor(shape, dtype)]


@contrib("QuantizeLinear")
def quantize_linear(call: Call) -> Fact:
    return tensor(call.fact(0).shape, call.dtype(2) if call.has(2) else ir.DataType.UINT8)


@contrib("DequantizeLinear")
def dequantize_linear(call: Call) -> Fact:
    return tensor(call.fact(0).shape, call.dtype(1))


@contrib("QLinearAdd QLinearMul")
def quantized_arithmetic(call: Call) -> Fact:
    return tensor(call.broadcast(call.shape(0), call.shape(3)), call.dtype(0))


@contrib("QLinearWhere")
def quantized_where(call: Call) -> Fact:
    return tensor(call.broadcast(call.shape(0), call.shape(1), call.shape(4)), call.dtype(1))


@contrib("QLinearConcat")
def quantized_concat(call: Call) -> Fact:
    return tensor(layout.concatenated(call, range(2, len(call.inputs), 3)), call.dtype(1))


def _channels_first(call: Call) -> Shape:
    shape = call.shape(0)
    return (shape[0], shape[-1], *shape[1:-1]) if _is_channels_last(call) else shape


def _in_own_layout(call: Call, shape: PartialShape) -> Fact:
    return tensor([shape[0], *shape[2:], shape[1]] if _is_channels_last(call) else shape, call.dtype(0))


def _is_channels_last(call: Call) -> bool:
    return call.node.op_type.startswith("Nhwc") or bool(call.attribute("channels_last", 0))


@contrib("NhwcMaxPool QLinearAveragePool")
def pool(call: Call) -> Fact:
    return _in_own_layout(call, windows.pooled(call, _channels_first(call)))


@contrib("QLinearGlobalAveragePool")
def global_pool(call: Call) -> Fact:
    batch, channels, *space = _channels_first(call)
    return _in_own_layout(call, [batch, channels, *[1] * len(space)])


@contrib("FusedConv")
def fused_conv(call: Call) -> Fact:
    return tensor(windows.convolved(call, call.shape(0), call.shape(1)), call.dtype(0))


@contrib("NhwcConv NhwcFusedConv")
def channels_last_conv(call: Call) -> Fact:
    filters, *kernel, channels = call.shape(1)
    weights = (filters, channels, *kernel) if call.node.op_type == "NhwcConv" else call.shape(1)
    return _in_own_layout(call, windows.convolved(call, _channels_first(call), weights))


@contrib("QLinearConv")
def quantized_conv(call: Call) -> Fact:
    return _in_own_layout(call, windows.convolved(call, _channels_first(call), call.shape(3)))


@contrib("FusedMatMul TransposeMatMul")
def fused_mat_mul(call: Call) -> Fact:
    def operand(index: int, letter: str) -> Shape:
        shape = call.shape(index)
        if call.attribute(f"transBatch{letter}", 0):
            shape = (*shape[1:-1], shape[0], shape[-1])
        return linear.transposed(shape, call.attribute(f"trans{letter}", 0))

    return tensor(linear.matrix_product(call, operand(0, "A"), operand(1, "B")), call.dtype(0))


@contrib("DynamicQuantizeMatMul GemmFastGelu MatMulIntegerToFloat")
def mat_mul_to_float(call: Call) -> Fact:
    dtype = call.dtype(2 if call.node.op_type == "MatMulIntegerToFloat" else 0)
    ranked = call.has_shape(0) and call.has_shape(1)
    return tensor(linear.matrix_product(call, call.shape(0), call.shape(1)) if ranked else None, dtype)


@contrib("MatMulNBits MatMulBnb4")
def packed_mat_mul(call: Call) -> Fact:
    shape = call.fact(0).shape
    return tensor(shape and replaced(shape, -1, call.attribute("N")), call.dtype(0))


@contrib("FusedGemm")
def fused_gemm(call: Call) -> Fact:
    return tensor(linear.gemm_shape(call, call.shape(0), call.shape(1)), call.dtype(0))


@contrib("QGemm")
def quantized_gemm(call: Call) -> Fact:
    return tensor(linear.gemm_shape(call, call.shape(0), call.shape(3)), call.dtype(8) if call.has(8) else FLOAT)


@contrib("GatherBlockQuantized")
def gather_block_quantized(call: Call) -> Fact:
    source = list(call.shape(0))
    if call.dtype(0) == ir.DataType.UINT8:  # narrower values are packed into bytes
        source[call.attribute("quantize_axis", 1)] *= 8 // call.attribute("bits", 4)
    return tensor(replaced(source, call.attribute("gather_axis", 0), *call.shape(1)), call.dtype(2))


@contrib("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(call: Call) -> list[Fact]:
    return linear.recurrent_outputs(call, call.attribute("hidden_size"), FLOAT)


@contrib("Attention QAttention")
def attention(call: Call) -> list[Fact]:
    quantized = call.node.op_type == "QAttention"
    dtype, past = (call.dtype(2), 8) if quantized else (call.dtype(0), 4)
    batch, tokens, _ = call.shape_of_rank(0, 3)
    widths = call.attribute("qkv_hidden_sizes", None)
    width, heads = widths[2] if widths else call.shape_of_rank(1, 2)[1] // 3, call.attribute("num_heads")
    seen = call.shape_of_rank(past, 5)[3] if call.has(past) else 0
    cached = seen if call.attribute("past_present_share_buffer", 0) else seen + tokens
    return [tensor([batch, tokens, width], dtype), tensor([2, batch, heads, cached, width // heads], dtype)]


@contrib("MultiHeadAttention")
def multi_head_attention(call: Call) -> list[Fact]:
    query, heads, dtype = call.shape(0), call.attribute("num_heads"), call.dtype(0)
    if not call.has(2):  # the values are packed with the queries, or with the keys
        return [tensor([*query[:2], query[2] * query[4] if len(query) == 5 else query[2]], dtype)]
    batch, tokens, width = query
    if len(value := call.shape(2)) == 4:
        return [tensor([batch, tokens, heads * value[3]], dtype)]
    cached: Size | None = value[1] + (call.shape_of_rank(6, 4)[2] if call.has(6) else 0)
    if call.has(8):  # the cache is a buffer that it may share with the past
        cached = call.known.fresh()
    caches = [tensor([batch, heads, cached, size // heads], dtype) for size in (width, value[2])]
    return [tensor([batch, tokens, value[2]], dtype), *caches]


@contrib("GroupQueryAttention")
def group_query_attention(call: Call) -> list[Fact]:
    batch, tokens, width = call.shape_of_rank(0, 3)
    heads, shared_heads = call.attribute("num_heads"), call.attribute("kv_num_heads")
    head_width = width // (heads if call.has(1) else heads + 2 * shared_heads)
    # The cache is as long as the longer of its buffer and the total length, which is an input's value.
    _, _, buffer, cache_width = call.shape_of_rank(3, 4) if call.has(3) else (0, 0, 0, head_width)
    is_plain = call.elements(6) is not None and not call.attribute("sliding_window_cache", 0)
    length = call.known.maximum(buffer, *call.sizes(6)) if is_plain else call.known.fresh()
    caches = [tensor([batch, shared_heads, length, cache_width], call.dtype(3 if call.has(3) else 0)) for _ in range(2)]
    return [tensor([batch, tokens, heads * head_width], call.dtype(0)), *caches]


@contrib("RelativePositionBias")
def relative_position_bias(call: Call) -> Fact:
    return tensor([1, call.shape_of_rank(0, 2)[1], *call.sizes(1), *call.sizes(2)], call.dtype(0))


@contrib("CDist")
def pairwise_distance(call: Call) -> Fact:
    return tensor([call.shape_of_rank(0, 2)[0], call.shape_of_rank(1, 2)[0]], call.dtype(0))
