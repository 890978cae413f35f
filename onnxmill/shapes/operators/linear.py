"""Matrix products, attention and recurrent layers."""

import onnx_ir as ir

from onnxmill.shapes.call import Call
from onnxmill.shapes.expressions import Size
from onnxmill.shapes.facts import Fact, Shape, tensor
from onnxmill.shapes.registry import rule


def matrix_product(call: Call, left: Shape, right: Shape) -> Shape:
    call.same(left[-1], right[-2] if len(right) > 1 else right[0])
    return (*call.broadcast(left[:-2], right[:-2]), *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


@rule("MatMul MatMulInteger")
def mat_mul(call: Call) -> Fact:
    return tensor(matrix_product(call, call.shape(0), call.shape(1)))


@rule("QLinearMatMul")
def quantized_mat_mul(call: Call) -> Fact:
    return tensor(matrix_product(call, call.shape(0), call.shape(3)))


def transposed(shape: Shape, flag: int) -> Shape:
    return (*shape[:-2], *shape[-2:][::-1]) if flag else shape


def gemm_shape(call: Call, left: Shape, right: Shape) -> Shape:
    transpose_left, transpose_right = call.attribute("transA", 0), call.attribute("transB", 0)
    return matrix_product(call, transposed(left, transpose_left), transposed(right, transpose_right))


@rule("Gemm")
def gemm(call: Call) -> Fact:
    return tensor(gemm_shape(call, call.shape_of_rank(0, 2), call.shape_of_rank(1, 2)))


@rule("Gemm", since=29)
def gemm_of_any_rank(call: Call) -> Fact:
    return tensor(gemm_shape(call, call.shape(0), call.shape_of_rank(1, 2)))


@rule("Einsum")
def einsum(call: Call) -> Fact:
    operands, arrow, result = call.attribute("equation").replace(" ", "").replace("...", ".").partition("->")
    sizes: dict[str, Shape] = {".": ()}
    for index, term in enumerate(operands.split(",")):
        shape = call.shape(index) if "." in term else call.shape_of_rank(index, len(term))
        for label in term:
            width = len(shape) - len(term.partition(".")[2]) if label == "." else 1
            sizes[label], shape = call.broadcast(sizes.get(label, ()), shape[:width]), shape[width:]
    if not arrow:
        result = "." + "".join(sorted(label for label in sizes if label != "." and operands.count(label) == 1))
    return tensor([size for label in result for size in sizes[label]])


@rule("Attention", since=23)
def attention(call: Call) -> list[Fact]:
    def by_head(index: int, heads: str) -> Shape:
        if len(shape := call.shape(index)) == 4:
            return shape
        return shape[0], call.attribute(heads), shape[1], shape[2] // call.attribute(heads)

    batch, heads, queries, _ = by_head(0, "q_num_heads")
    _, shared_heads, keys, key_width = by_head(1, "kv_num_heads")
    value_width = by_head(2, "kv_num_heads")[3]
    if call.has(4):
        keys += call.shape_of_rank(4, 4)[2]
    packed = len(call.shape(0)) == 3
    return [
        tensor([batch, queries, heads * value_width] if packed else [batch, heads, queries, value_width]),
        tensor([batch, shared_heads, keys, key_width]),
        tensor([batch, shared_heads, keys, value_width]),
        tensor([batch, heads, queries, keys]),
    ]


@rule("FlexAttention", domain="ai.onnx.preview")
def flex_attention(call: Call) -> Fact:
    return tensor([*call.shape_of_rank(0, 4)[:3], call.shape_of_rank(2, 4)[3]])


@rule("LinearAttention")
def linear_attention(call: Call) -> list[Fact]:
    batch, tokens, queries = call.shape_of_rank(0, 3)
    heads, own_heads = call.attribute("q_num_heads"), call.attribute("v_num_heads", 0)
    value_heads = own_heads or call.attribute("kv_num_heads")
    state = [value_heads, queries // heads, call.shape_of_rank(2, 3)[2] // value_heads]
    output = [batch, tokens, (own_heads or heads) * state[2]]
    return [tensor(output), tensor([batch, *state]), tensor([batch, tokens, *state])]


def recurrent_outputs(call: Call, hidden: Size, dtype: ir.DataType | None = None) -> list[Fact]:
    first, second, _ = call.shape_of_rank(0, 3)
    directions = 2 if call.attribute("direction", "") == "bidirectional" else 1
    if call.attribute("layout", 0):
        outputs, state = [first, second, directions, hidden], [first, directions, hidden]
    else:
        outputs, state = [first, directions, second, hidden], [directions, second, hidden]
    return [tensor(outputs, dtype), tensor(state, dtype), tensor(state, dtype)]


@rule("GRU LSTM RNN")
def recurrent(call: Call) -> list[Fact]:
    return recurrent_outputs(call, call.attribute("hidden_size", None) or call.shape_of_rank(2, 3)[2])
