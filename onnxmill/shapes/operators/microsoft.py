"""The `com.microsoft` operators that optimized and quantized exports hold. onnx has no schemas for them."""

import functools

import onnx_ir as ir

from onnxmill.shapes.context import InferenceContext, replaced, rule
from onnxmill.shapes.expressions import Size
from onnxmill.shapes.operators import layout, linear, windows
from onnxmill.shapes.values import AbstractValue, PartialShape, Shape, tensor

contrib = functools.partial(rule, domain="com.microsoft")
FLOAT, INT32 = ir.DataType.FLOAT, ir.DataType.INT32


@contrib(
    "BiasAdd BiasGelu BiasSoftmax FastGelu Gelu GroupNorm Inverse LongformerAttention MoE QLinearLeakyRelu "
    "QLinearSigmoid QLinearSoftmax QMoE QuickGelu RotaryEmbedding Trilu"
)
def keep_type_and_shape(ctx: InferenceContext) -> AbstractValue:
    return tensor(ctx.input(0).shape, ctx.dtype(0))


@contrib("BiasDropout")
def bias_dropout(ctx: InferenceContext) -> list[AbstractValue]:
    return [tensor(ctx.input(0).shape, ctx.dtype(0)), tensor(ctx.input(0).shape, ir.DataType.BOOL)]


@contrib("SkipGroupNorm")
def skip_group_norm(ctx: InferenceContext) -> list[AbstractValue]:
    return [tensor(ctx.input(0).shape, ctx.dtype(0)) for _ in range(2)]


@contrib("BiasSplitGelu")
def bias_split_gelu(ctx: InferenceContext) -> AbstractValue:
    *outer, width = ctx.shape_of_rank(0, 3)
    return tensor([*outer, width // 2], ctx.dtype(0))


@contrib("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_layer_normalization(ctx: InferenceContext) -> list[AbstractValue]:
    shape, dtype = ctx.input(0).shape, ctx.dtype(0)
    statistics = shape and [*shape[:-1], 1]
    return [tensor(shape, dtype), tensor(statistics, FLOAT), tensor(statistics, FLOAT), tensor(shape, dtype)]


@contrib("EmbedLayerNormalization QEmbedLayerNormalization")
def embed_layer_normalization(ctx: InferenceContext) -> list[AbstractValue]:
    batch, tokens = ctx.shape_of_rank(0, 2)
    shape = [batch, tokens, ctx.shape_of_rank(2, 2)[1]]
    dtype = FLOAT if ctx.node.op_type.startswith("Q") else ctx.dtype(2)
    return [tensor(shape, dtype), tensor([batch], INT32), tensor(shape, dtype)]


@contrib("QuantizeLinear")
def quantize_linear(ctx: InferenceContext) -> AbstractValue:
    return tensor(ctx.input(0).shape, ctx.dtype(2) if ctx.has(2) else ir.DataType.UINT8)


@contrib("DequantizeLinear")
def dequantize_linear(ctx: InferenceContext) -> AbstractValue:
    return tensor(ctx.input(0).shape, ctx.dtype(1))


@contrib("QLinearAdd QLinearMul")
def quantized_arithmetic(ctx: InferenceContext) -> AbstractValue:
    return tensor(ctx.broadcast(ctx.shape(0), ctx.shape(3)), ctx.dtype(0))


@contrib("QLinearWhere")
def quantized_where(ctx: InferenceContext) -> AbstractValue:
    return tensor(ctx.broadcast(ctx.shape(0), ctx.shape(1), ctx.shape(4)), ctx.dtype(1))


@contrib("QLinearConcat")
def quantized_concat(ctx: InferenceContext) -> AbstractValue:
    return tensor(layout.concatenated(ctx, range(2, len(ctx.inputs), 3)), ctx.dtype(1))


def _channels_first(ctx: InferenceContext) -> Shape:
    shape = ctx.shape(0)
    return (shape[0], shape[-1], *shape[1:-1]) if _is_channels_last(ctx) else shape


def _in_own_layout(ctx: InferenceContext, shape: PartialShape) -> AbstractValue:
    return tensor([shape[0], *shape[2:], shape[1]] if _is_channels_last(ctx) else shape, ctx.dtype(0))


def _is_channels_last(ctx: InferenceContext) -> bool:
    return ctx.node.op_type.startswith("Nhwc") or bool(ctx.attribute("channels_last", 0))


@contrib("NhwcMaxPool QLinearAveragePool")
def pool(ctx: InferenceContext) -> AbstractValue:
    return _in_own_layout(ctx, windows.pooled(ctx, _channels_first(ctx)))


@contrib("QLinearGlobalAveragePool")
def global_pool(ctx: InferenceContext) -> AbstractValue:
    batch, channels, *space = _channels_first(ctx)
    return _in_own_layout(ctx, [batch, channels, *[1] * len(space)])


@contrib("FusedConv")
def fused_conv(ctx: InferenceContext) -> AbstractValue:
    return tensor(windows.convolved(ctx, ctx.shape(0), ctx.shape(1)), ctx.dtype(0))


@contrib("NhwcConv NhwcFusedConv")
def channels_last_conv(ctx: InferenceContext) -> AbstractValue:
    filters, *kernel, channels = ctx.shape(1)
    weights = (filters, channels, *kernel) if ctx.node.op_type == "NhwcConv" else ctx.shape(1)
    return _in_own_layout(ctx, windows.convolved(ctx, _channels_first(ctx), weights))


@contrib("QLinearConv")
def quantized_conv(ctx: InferenceContext) -> AbstractValue:
    return _in_own_layout(ctx, windows.convolved(ctx, _channels_first(ctx), ctx.shape(3)))


@contrib("FusedMatMul TransposeMatMul")
def fused_mat_mul(ctx: InferenceContext) -> AbstractValue:
    def operand(index: int, letter: str) -> Shape:
        shape = ctx.shape(index)
        if ctx.attribute(f"transBatch{letter}", 0):
            shape = (*shape[1:-1], shape[0], shape[-1])
        return linear.transposed(shape, ctx.attribute(f"trans{letter}", 0))

    return tensor(linear.matrix_product(ctx, operand(0, "A"), operand(1, "B")), ctx.dtype(0))


@contrib("DynamicQuantizeMatMul GemmFastGelu MatMulIntegerToFloat")
def mat_mul_to_float(ctx: InferenceContext) -> AbstractValue:
    dtype = ctx.dtype(2 if ctx.node.op_type == "MatMulIntegerToFloat" else 0)
    ranked = ctx.has_shape(0) and ctx.has_shape(1)
    return tensor(linear.matrix_product(ctx, ctx.shape(0), ctx.shape(1)) if ranked else None, dtype)


@contrib("MatMulNBits MatMulBnb4")
def packed_mat_mul(ctx: InferenceContext) -> AbstractValue:
    shape = ctx.input(0).shape
    return tensor(shape and replaced(shape, -1, ctx.attribute("N")), ctx.dtype(0))


@contrib("FusedGemm")
def fused_gemm(ctx: InferenceContext) -> AbstractValue:
    return tensor(linear.gemm_shape(ctx, ctx.shape(0), ctx.shape(1)), ctx.dtype(0))


@contrib("QGemm")
def quantized_gemm(ctx: InferenceContext) -> AbstractValue:
    return tensor(linear.gemm_shape(ctx, ctx.shape(0), ctx.shape(3)), ctx.dtype(8) if ctx.has(8) else FLOAT)


@contrib("GatherBlockQuantized")
def gather_block_quantized(ctx: InferenceContext) -> AbstractValue:
    source = list(ctx.shape(0))
    if ctx.dtype(0) == ir.DataType.UINT8:  # narrower values are packed into bytes
        source[ctx.attribute("quantize_axis", 1)] *= 8 // ctx.attribute("bits", 4)
    return tensor(replaced(source, ctx.attribute("gather_axis", 0), *ctx.shape(1)), ctx.dtype(2))


@contrib("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(ctx: InferenceContext) -> list[AbstractValue]:
    return linear.recurrent_outputs(ctx, ctx.attribute("hidden_size"), FLOAT)


@contrib("Attention QAttention")
def attention(ctx: InferenceContext) -> list[AbstractValue]:
    quantized = ctx.node.op_type == "QAttention"
    dtype, past = (ctx.dtype(2), 8) if quantized else (ctx.dtype(0), 4)
    batch, tokens, _ = ctx.shape_of_rank(0, 3)
    widths = ctx.attribute("qkv_hidden_sizes", None)
    width, heads = widths[2] if widths else ctx.shape_of_rank(1, 2)[1] // 3, ctx.attribute("num_heads")
    seen = ctx.shape_of_rank(past, 5)[3] if ctx.has(past) else 0
    cached = seen if ctx.attribute("past_present_share_buffer", 0) else seen + tokens
    return [tensor([batch, tokens, width], dtype), tensor([2, batch, heads, cached, width // heads], dtype)]


@contrib("MultiHeadAttention")
def multi_head_attention(ctx: InferenceContext) -> list[AbstractValue]:
    query, heads, dtype = ctx.shape(0), ctx.attribute("num_heads"), ctx.dtype(0)
    if not ctx.has(2):  # the values are packed with the queries, or with the keys
        return [tensor([*query[:2], query[2] * query[4] if len(query) == 5 else query[2]], dtype)]
    batch, tokens, width = query
    if len(value := ctx.shape(2)) == 4:
        return [tensor([batch, tokens, heads * value[3]], dtype)]
    cached: Size | None = value[1] + (ctx.shape_of_rank(6, 4)[2] if ctx.has(6) else 0)
    if ctx.has(8):  # the cache is a buffer that it may share with the past
        cached = ctx.known.fresh()
    caches = [tensor([batch, heads, cached, size // heads], dtype) for size in (width, value[2])]
    return [tensor([batch, tokens, value[2]], dtype), *caches]


@contrib("GroupQueryAttention")
def group_query_attention(ctx: InferenceContext) -> list[AbstractValue]:
    batch, tokens, width = ctx.shape_of_rank(0, 3)
    heads, shared_heads = ctx.attribute("num_heads"), ctx.attribute("kv_num_heads")
    head_width = width // (heads if ctx.has(1) else heads + 2 * shared_heads)
    # The cache is as long as the longer of its buffer and the total length, which is an input's value.
    _, _, buffer, cache_width = ctx.shape_of_rank(3, 4) if ctx.has(3) else (0, 0, 0, head_width)
    is_plain = ctx.elements(6) is not None and not ctx.attribute("sliding_window_cache", 0)
    length = ctx.known.maximum(buffer, *ctx.sizes(6)) if is_plain else ctx.known.fresh()
    caches = [tensor([batch, shared_heads, length, cache_width], ctx.dtype(3 if ctx.has(3) else 0)) for _ in range(2)]
    return [tensor([batch, tokens, heads * head_width], ctx.dtype(0)), *caches]


@contrib("RelativePositionBias")
def relative_position_bias(ctx: InferenceContext) -> AbstractValue:
    return tensor([1, ctx.shape_of_rank(0, 2)[1], *ctx.sizes(1), *ctx.sizes(2)], ctx.dtype(0))


@contrib("CDist")
def pairwise_distance(ctx: InferenceContext) -> AbstractValue:
    return tensor([ctx.shape_of_rank(0, 2)[0], ctx.shape_of_rank(1, 2)[0]], ctx.dtype(0))
