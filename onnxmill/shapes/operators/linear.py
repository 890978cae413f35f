"""Matrix products, attention and recurrent layers."""

import onnx_ir as ir

from onnxmill.shapes.context import InferenceContext, rule
from onnxmill.shapes.expressions import Size
from onnxmill.shapes.values import AbstractValue, Shape, tensor


def matrix_product(ctx: InferenceContext, left: Shape, right: Shape) -> Shape:
    ctx.same(left[-1], right[-2] if len(right) > 1 else right[0])
    return (*ctx.broadcast(left[:-2], right[:-2]), *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


@rule("MatMul MatMulInteger")
def mat_mul(ctx: InferenceContext) -> AbstractValue:
    return tensor(matrix_product(ctx, ctx.shape(0), ctx.shape(1)))


@rule("QLinearMatMul")
def quantized_mat_mul(ctx: InferenceContext) -> AbstractValue:
    return tensor(matrix_product(ctx, ctx.shape(0), ctx.shape(3)))


def transposed(shape: Shape, flag: int) -> Shape:
    return (*shape[:-2], *shape[-2:][::-1]) if flag else shape


def gemm_shape(ctx: InferenceContext, left: Shape, right: Shape) -> Shape:
    transpose_left, transpose_right = ctx.attribute("transA", 0), ctx.attribute("transB", 0)
    return matrix_product(ctx, transposed(left, transpose_left), transposed(right, transpose_right))


@rule("Gemm")
def gemm(ctx: InferenceContext) -> AbstractValue:
    return tensor(gemm_shape(ctx, ctx.shape_of_rank(0, 2), ctx.shape_of_rank(1, 2)))


@rule("Gemm", since=29)
def gemm_of_any_rank(ctx: InferenceContext) -> AbstractValue:
    return tensor(gemm_shape(ctx, ctx.shape(0), ctx.shape_of_rank(1, 2)))


@rule("Einsum")
def einsum(ctx: InferenceContext) -> AbstractValue:
    operands, arrow, result = ctx.attribute("equation").replace(" ", "").replace("...", ".").partition("->")
    sizes: dict[str, Shape] = {".": ()}
    for index, term in enumerate(operands.split(",")):
        shape = ctx.shape(index) if "." in term else ctx.shape_of_rank(index, len(term))
        for label in term:
            width = len(shape) - len(term.partition(".")[2]) if label == "." else 1
            sizes[label], shape = ctx.broadcast(sizes.get(label, ()), shape[:width]), shape[width:]
    if not arrow:
        result = "." + "".join(sorted(label for label in sizes if label != "." and operands.count(label) == 1))
    return tensor([size for label in result for size in sizes[label]])


@rule("Attention", since=23)
def attention(ctx: InferenceContext) -> list[AbstractValue]:
    def by_head(index: int, heads: str) -> Shape:
        if len(shape := ctx.shape(index)) == 4:
            return shape
        return shape[0], ctx.attribute(heads), shape[1], shape[2] // ctx.attribute(heads)

    batch, heads, queries, _ = by_head(0, "q_num_heads")
    _, shared_heads, keys, key_width = by_head(1, "kv_num_heads")
    value_width = by_head(2, "kv_num_heads")[3]
    if ctx.has(4):
        keys += ctx.shape_of_rank(4, 4)[2]
    packed = len(ctx.shape(0)) == 3
    return [
        tensor([batch, queries, heads * value_width] if packed else [batch, heads, queries, value_width]),
        tensor([batch, shared_heads, keys, key_width]),
        tensor([batch, shared_heads, keys, value_width]),
        tensor([batch, heads, queries, keys]),
    ]


@rule("FlexAttention", domain="ai.onnx.preview")
def flex_attention(ctx: InferenceContext) -> AbstractValue:
    return tensor([*ctx.shape_of_rank(0, 4)[:3], ctx.shape_of_rank(2, 4)[3]])


@rule("LinearAttention")
def linear_attention(ctx: InferenceContext) -> list[AbstractValue]:
    batch, tokens, queries = ctx.shape_of_rank(0, 3)
    heads, own_heads = ctx.attribute("q_num_heads"), ctx.attribute("v_num_heads", 0)
    value_heads = own_heads or ctx.attribute("kv_num_heads")
    state = [value_heads, queries // heads, ctx.shape_of_rank(2, 3)[2] // value_heads]
    output = [batch, tokens, (own_heads or heads) * state[2]]
    return [tensor(output), tensor([batch, *state]), tensor([batch, tokens, *state])]


def recurrent_outputs(ctx: InferenceContext, hidden: Size, dtype: ir.DataType | None = None) -> list[AbstractValue]:
    first, second, _ = ctx.shape_of_rank(0, 3)
    directions = 2 if ctx.attribute("direction", "") == "bidirectional" else 1
    if ctx.attribute("layout", 0):
        outputs, state = [first, second, directions, hidden], [first, directions, hidden]
    else:
        outputs, state = [first, directions, second, hidden], [directions, second, hidden]
    return [tensor(outputs, dtype), tensor(state, dtype), tensor(state, dtype)]


@rule("GRU LSTM RNN")
def recurrent(ctx: InferenceContext) -> list[AbstractValue]:
    return recurrent_outputs(ctx, ctx.attribute("hidden_size", None) or ctx.shape_of_rank(2, 3)[2])
