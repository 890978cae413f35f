"""One plain use of each operator, and the ways in which the probe varies it. All are written at opset 20 or later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import onnx.parser


@dataclass(frozen=True)
class Data:
    """An operand of the type under test. Without a shape, it also has the rank under test."""

    shape: tuple[int, ...] | None = None
    low: float = -3
    high: float = 3
    is_constant: bool = False
    dtype: str | None = None
    """Its own type, if it does not take that under test."""


@dataclass(frozen=True)
class Fed:
    """An input of the model, whatever the type under test. Any other array is a constant."""

    array: Any


@dataclass(frozen=True)
class Case:
    operator: str
    inputs: Sequence[Any]
    """A function among these, or among the attributes, is called with the rank."""
    attributes: Mapping[str, Any]
    outputs: int = 1
    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Other values to try for each attribute. A tuple is a value, with the inputs that it needs."""
    others: Sequence["Case"] = ()
    """Uses at other ranks, or with more inputs or outputs."""
    least_rank: int = 0

    def varying(self, **values: Sequence[Any]) -> "Case":
        return replace(self, values=values)

    def also(self, *inputs: Any, outputs: int | None = None, **attributes: Any) -> "Case":
        other = Case(self.operator, inputs or self.inputs, {**self.attributes, **attributes}, outputs or self.outputs)
        return replace(self, others=[*self.others, other])


def case(operator: str, *inputs: Any, outputs: int = 1, least_rank: int = 0, **attributes: Any) -> Case:
    return Case(operator, inputs, attributes, outputs, least_rank=least_rank)


def x(*shape: int) -> Data:
    return Data(shape)


def w(*shape: int, low: float = -1) -> Data:
    return Data(shape, low, 2, is_constant=True)


def i64(*numbers: Any) -> Any:
    return np.array(numbers, np.int64)


def f32(*numbers: Any) -> Any:
    return np.array(numbers, np.float32)


def u8(*shape: int) -> Any:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(np.uint8) * np.uint8(7) % np.uint8(120)


def last(rank: int) -> int:
    return rank - 1


def last_axes(rank: int) -> Any:
    return i64(rank - 1)


def _graph(text: str) -> onnx.GraphProto:
    return onnx.parser.parse_graph(text)


X, POSITIVE, UNIT = Data(), Data(low=1, high=4), Data(low=-0.9, high=0.9)
IMAGE, LINE, VOLUME = x(2, 4, 5, 6), x(2, 4, 6), x(1, 4, 3, 4, 5)
SCALE, ZERO, FLAGS = np.float32(0.05), np.uint8(3), Fed(np.arange(4) % 3 == 0)
_SIGN, _KEEP, _SAME = {"axis": [-1]}, {"keepdims": [0]}, ["SAME_UPPER", "SAME_LOWER", "VALID"]
_UNARY = """Abs Asinh Atan BitwiseNot Ceil Celu Cos Cosh Dropout Elu Erf Exp Floor HardSigmoid HardSwish Identity IsInf
    IsNaN LeakyRelu Mish Neg Not RandomNormalLike RandomUniformLike Relu Round Selu Shrink Sigmoid Sign Sin Sinh Size
    Softplus Softsign Tanh ThresholdedRelu"""
_BINARY = """Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Or
    Sub Sum Xor"""
_REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare"
_MAPPINGS = ["asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]


def _pool(operator: str, **values: Sequence[Any]) -> Case:
    plain = case(operator, IMAGE, kernel_shape=[2, 3], strides=[2, 2])
    varied = plain.varying(auto_pad=_SAME, ceil_mode=[1], dilations=[[2, 2]], pads=[[1, 1, 1, 1]], **values)
    return varied.also(LINE, kernel_shape=[2], strides=[2]).also(VOLUME, kernel_shape=[2] * 3, strides=[1] * 3)


def _convolution(operator: str, **values: Sequence[Any]) -> Case:
    plain = case(operator, IMAGE, w(4, 4, 3, 3), w(4), kernel_shape=[3, 3], strides=[2, 2])
    varied = plain.varying(auto_pad=_SAME, dilations=[[2, 2]], **values)
    line = varied.also(LINE, w(4, 4, 3), kernel_shape=[3], strides=[1])
    return line.also(VOLUME, w(4, 4, 2, 2, 2), kernel_shape=[2] * 3, strides=[1] * 3)


def _recurrent(operator: str, gates: int, **values: Sequence[Any]) -> Case:
    def inputs(ways: int) -> list[Any]:
        return [x(3, 2, 4), w(ways, 2 * gates, 4), w(ways, 2 * gates, 2), w(ways, 4 * gates)]

    plain = case(operator, *inputs(1), hidden_size=2)
    varied = plain.varying(direction=["reverse", ("bidirectional", *inputs(2))], layout=[1], **values)
    lengths = varied.also(*inputs(1), Fed(np.array([3, 2], np.int32)))
    return lengths.also(*inputs(1), None, *[x(1, 2, 2)] * (1 + (gates == 4))).also(outputs=2)


CASES = [
    *(case(name, X) for name in _UNARY.split()),
    *(case(name, POSITIVE) for name in ("Acosh", "Log", "Reciprocal", "Sqrt")),
    *(case(name, UNIT) for name in ("Acos", "Asin", "Atanh", "Tan")),
    *(case(name, X, X) for name in _BINARY.split()),
    *(case(f"Reduce{name}", X, last_axes, least_rank=1).varying(**_KEEP) for name in _REDUCTIONS.split()),
    *(case(name, X, axis=last, least_rank=1).varying(**_SIGN) for name in ("Softmax", "LogSoftmax", "Hardmax")),
    *(
        case(name, X, axis=last, least_rank=1).varying(**_SIGN, **_KEEP, select_last_index=[1])
        for name in ("ArgMax", "ArgMin")
    ),
    *(case(f"Global{name}Pool", IMAGE).also(LINE).also(VOLUME) for name in ("Average", "Max", "Lp")),
    case("ReduceLogSum", POSITIVE, last_axes, least_rank=1).varying(**_KEEP),
    case("Div", Data(low=-9, high=9), POSITIVE),
    case("Mod", X, POSITIVE, fmod=1).varying(fmod=[(0, Fed(i64(-7, 7, 5)), Fed(i64(3, -3, 2)))]),
    case("Pow", POSITIVE, Data((), 2, 3, is_constant=True)),
    case("BitShift", POSITIVE, POSITIVE, direction="LEFT").varying(direction=["RIGHT"]),
    case("Gelu", X).varying(approximate=["tanh"]),
    case("PRelu", IMAGE, w(4, 1, 1)).also(LINE, w(4, 1)).also(x(2, 4), w(4)),
    case("Clip", X, Data((), 0, 0.5, is_constant=True), Data((), 1, 2, is_constant=True)),
    case("Where", Data(dtype="bool"), X, X),
    case("Cast", X, to=1).varying(to=[2, 3, 6, 7, 9, 10, 11]),
    case("CastLike", X, Fed(f32(1))),
    case("Shape", X, least_rank=1).varying(start=[1], end=[-1]),
    case("ConstantOfShape", i64(2, 3), value=onnx.numpy_helper.from_array(f32(2))),
    case("Range", np.int64(1), np.int64(8), np.int64(2)),
    case("Reshape", X, i64(2, -1), least_rank=1).varying(allowzero=[1]),
    case("Flatten", X, axis=1, least_rank=2).varying(**_SIGN),
    case("Squeeze", x(2, 1, 4), i64(1))
    .also(x(1, 4), i64(0))
    .also(x(2, 1, 3, 4), i64(1))
    .also(x(2, 1, 3, 2, 4), i64(1)),
    case("Unsqueeze", X, i64(0)),
    case("Transpose", X, perm=lambda rank: [*range(1, rank), 0], least_rank=2),
    case("Expand", x(2, 1, 4), i64(2, 3, 4))
    .also(x(2, 1, 3, 4), i64(2, 3, 3, 4))
    .also(x(2, 1, 3, 1, 4), i64(2, 3, 3, 2, 4)),
    case("Tile", X, lambda rank: i64(*[2] * rank), least_rank=1),
    case("Concat", X, X, axis=last, least_rank=1).varying(**_SIGN),
    case("Split", X, i64(1, 3), axis=last, outputs=2, least_rank=1).varying(**_SIGN),
    case("Slice", X, i64(1), i64(3), last_axes, least_rank=1).also(X, i64(3), i64(0), last_axes, i64(-2)),
    case("Pad", X, lambda rank: i64(*[0] * (rank - 1), 1, *[0] * (rank - 1), 2), least_rank=1).varying(
        mode=["reflect", "edge", "wrap"]
    ),
    case("Gather", X, i64(3, 0), axis=last, least_rank=1).varying(**_SIGN),
    case("GatherElements", x(2, 3), i64([2, 0], [1, 1]), axis=1).varying(**_SIGN),
    case("GatherND", x(2, 3, 4), i64([1, 2], [0, 1])).varying(batch_dims=[1]),
    case("ScatterElements", x(2, 3), i64([2, 0], [1, 0]), x(2, 2), axis=1).varying(
        reduction=["add", "mul", "max", "min"]
    ),
    case("ScatterND", x(2, 3, 4), i64([1, 2], [0, 1]), x(2, 4)).varying(reduction=["add", "mul", "max", "min"]),
    case("OneHot", Fed(i64(0, 2, -1)), np.int64(4), f32(0, 1)),
    case("Trilu", X, np.int64(1), least_rank=2).varying(upper=[0]),
    case("CumSum", X, lambda rank: np.int64(rank - 1), least_rank=1).varying(exclusive=[1], reverse=[1]),
    case("TopK", Data((2, 4), -100, 100), i64(2), axis=1, outputs=2).varying(**_SIGN, largest=[0]),
    case("NonZero", X, least_rank=1),
    case("Compress", x(2, 4), FLAGS, axis=1),
    case("Unique", x(6)),
    case("EyeLike", x(3, 4)),
    case("Det", x(2, 3, 3)),
    case("ReverseSequence", x(3, 2, 4), i64(3, 2)),
    case("DepthToSpace", x(1, 8, 2, 3), blocksize=2).varying(mode=["CRD"]),
    case("SpaceToDepth", x(1, 2, 4, 6), blocksize=2),
    case("MatMul", X, w(4, 3), least_rank=2),
    case("Gemm", x(3, 3), w(3, 3), w(3)).varying(transA=[1], transB=[1], alpha=[0.5], beta=[0.5]),
    case("Einsum", x(2, 3, 4), x(2, 4, 3), equation="bij,bjk->bik"),
    _convolution("Conv"),
    _convolution("ConvTranspose", output_padding=[[1, 1]]),
    _pool("MaxPool").also(outputs=2),
    _pool("AveragePool", count_include_pad=[1]),
    _pool("LpPool"),
    case("LRN", IMAGE, size=3),
    case("BatchNormalization", IMAGE, w(4), w(4), w(4), w(4, low=1))
    .also(LINE, w(4), w(4), w(4), w(4, low=1))
    .also(x(2, 4), w(4), w(4), w(4), w(4, low=1))
    .also(VOLUME, w(4), w(4), w(4), w(4, low=1)),
    case("InstanceNormalization", IMAGE, w(4), w(4)).also(LINE, w(4), w(4)).also(VOLUME, w(4), w(4)),
    case("LayerNormalization", X, w(4), w(4), axis=last, least_rank=1).varying(**_SIGN).also(outputs=3),
    case("GroupNormalization", IMAGE, w(4), w(4), num_groups=2),
    case("RMSNormalization", X, w(4), least_rank=1),
    case("LpNormalization", POSITIVE, axis=last, least_rank=1).varying(**_SIGN, p=[1]),
    case("MeanVarianceNormalization", IMAGE, axes=[0, 2, 3]),
    case("Resize", IMAGE, None, f32(1, 1, 2, 2), mode="linear", coordinate_transformation_mode="half_pixel")
    .varying(
        mode=["nearest", "cubic"],
        coordinate_transformation_mode=_MAPPINGS,
        antialias=[(1, IMAGE, None, f32(1, 1, 0.5, 0.5))],
    )
    .also(LINE, None, f32(1, 1, 2))
    .also(VOLUME, None, f32(1, 1, 2, 2, 2))
    .also(IMAGE, None, None, i64(2, 4, 10, 9)),
    case("GridSample", IMAGE, Data((2, 3, 3, 2), -1.2, 1.2)).varying(
        mode=["nearest", "cubic"], padding_mode=["border", "reflection"], align_corners=[1]
    ),
    case("RoiAlign", IMAGE, Fed(f32([0, 1, 3, 4])), i64(1), output_height=2, output_width=2).varying(
        mode=["max"], coordinate_transformation_mode=["output_half_pixel"]
    ),
    case(
        "NonMaxSuppression",
        Fed(f32([[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]])),
        Fed(f32([[3, 2, 1]])),
        i64(2),
        f32(0.5),
    ),
    _recurrent("LSTM", 4),
    _recurrent("GRU", 3, linear_before_reset=[1]),
    _recurrent("RNN", 1),
    case("DFT", x(1, 8, 1)).varying(onesided=[1], inverse=[(1, x(1, 8, 2))]),
    case("STFT", x(1, 16, 1), np.int64(4), w(8), np.int64(8)).varying(onesided=[0]),
    case("QuantizeLinear", x(2, 3, 4), SCALE, ZERO),
    case("DequantizeLinear", Data((2, 4), 0, 100), SCALE).varying(block_size=[(2, Fed(u8(2, 4)), f32([1, 2], [3, 4]))]),
    case("DynamicQuantizeLinear", x(2, 3, 4), outputs=3),
    case("MatMulInteger", Fed(u8(2, 3, 4)), u8(4, 3).astype(np.int8), ZERO, np.int8(0)),
    case("ConvInteger", Fed(u8(1, 2, 4, 4)), u8(2, 2, 3, 3), ZERO, ZERO, kernel_shape=[3, 3]),
    case("QLinearMatMul", Fed(u8(3, 4)), SCALE, ZERO, u8(4, 3), SCALE, ZERO, np.float32(0.71), ZERO),
    case(
        "QLinearConv",
        Fed(u8(1, 2, 4, 4)),
        SCALE,
        ZERO,
        u8(2, 2, 3, 3),
        SCALE,
        ZERO,
        np.float32(1.7),
        ZERO,
        kernel_shape=[3, 3],
    ),
    case("RandomNormal", shape=[2, 3]),
    case("RandomUniform", shape=[2, 3]),
    case("Attention", x(2, 4, 3, 8), x(2, 2, 5, 8), x(2, 2, 5, 8))
    .varying(is_causal=[1], softcap=[1.5])
    .also(x(2, 3, 8), x(2, 5, 8), x(2, 5, 8), q_num_heads=2, kv_num_heads=2)
    .also(x(2, 2, 3, 8), x(2, 2, 5, 8), x(2, 2, 5, 8), x(2, 1, 3, 5))
    .also(x(2, 2, 3, 8), x(2, 2, 3, 8), x(2, 2, 3, 8), None, x(2, 2, 2, 8), x(2, 2, 2, 8), outputs=3),
    case("RotaryEmbedding", x(2, 2, 3, 8), x(2, 3, 4), x(2, 3, 4))
    .varying(interleaved=[1])
    .also(x(2, 3, 16), x(2, 3, 4), x(2, 3, 4), num_heads=2)
    .also(x(1, 2, 3, 8), w(5, 4), w(5, 4), Fed(i64([0, 4, 2]))),
    case(
        "If",
        Fed(np.array(True)),
        then_branch=_graph("yes () => (float[2] a) { a = Constant <value = float[2] {1, 2}> () }"),
        else_branch=_graph("no () => (float[2] b) { b = Constant <value = float[2] {3, 4}> () }"),
    ),
    case(
        "Loop",
        np.int64(3),
        np.array(True),
        Fed(f32(1, 2)),
        body=_graph("b (int64 i, bool go, float[2] s) => (bool on, float[2] t) { on = Identity (go) t = Add (s, s) }"),
    ),
    case(
        "Scan",
        Fed(f32(1, 2)),
        Fed(f32([1, 2], [3, 4], [5, 6])),
        outputs=2,
        num_scan_inputs=1,
        body=_graph("b (float[2] s, float[2] r) => (float[2] t, float[2] u) { t = Add (s, r) u = Neg (t) }"),
    ),
]
