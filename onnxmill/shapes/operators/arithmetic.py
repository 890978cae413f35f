"""Operators that work element by element, or otherwise keep their input's shape."""

import functools
from collections.abc import Callable

import onnx_ir as ir

from onnxmill.shapes import scalars
from onnxmill.shapes.call import Call, is_followed, is_small
from onnxmill.shapes.facts import Element, Fact, Opaque, Shape, map_elements, tensor
from onnxmill.shapes.registry import rule

_FIRST_OPSET_WITH_NUMPY_BROADCASTING = 7


@rule(
    "Acos Acosh Asin Asinh Atan Atanh Bernoulli BitwiseNot Celu Cos Cosh CumProd CumSum DequantizeLinear Elu Erf Exp "
    "EyeLike Gelu GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization IsInf IsNaN LRN LeakyRelu Log "
    "LogSoftmax LpNormalization MeanVarianceNormalization Mish PRelu QuantizeLinear RandomNormalLike RandomUniformLike "
    "Reciprocal RegexFullMatch Relu ReverseSequence RotaryEmbedding Round Scatter ScatterElements ScatterND Selu "
    "Shrink Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt Swish Tan Tanh TensorScatter ThresholdedRelu Trilu"
)
def keep_shape(call: Call) -> Fact:
    return tensor(call.shape(0))


@rule("Identity")
def identity(call: Call) -> Fact:
    call.elements_or_opaque(0)
    return call.fact(0)


@rule("Dropout")
def dropout(call: Call) -> list[Fact]:
    return [tensor(call.shape(0)), tensor(call.shape(0))]


@rule("BitShift BitwiseAnd BitwiseOr BitwiseXor Mean StringConcat Sum")
def broadcast_inputs(call: Call) -> Fact:
    return tensor(_broadcast_shape(call))


def _broadcast_shape(call: Call) -> Shape:
    if call.opset < _FIRST_OPSET_WITH_NUMPY_BROADCASTING:
        return call.shape(0)
    return call.broadcast(*map(call.shape, call.given))


def _elementwise(call: Call, function: Callable[..., Element], dtype: ir.DataType | None = None) -> Fact:
    shape = _broadcast_shape(call)
    if not is_small(shape) or "axis" in call.attributes:
        return tensor(shape, dtype)
    if all(call.elements(index) is None for index in call.given):
        return tensor(shape, dtype)
    operands = [elements for index in call.given if (elements := call.elements_or_opaque(index)) is not None]
    return tensor(shape, dtype, map_elements(function, *operands) if len(operands) == len(call.given) else None)


@rule("Abs Add Ceil Div Floor Max Min Mod Mul Neg Pow Sub")
def arithmetic(call: Call) -> Fact:
    dtype = call.dtype(0)
    if dtype is None or not is_followed(dtype):
        return tensor(_broadcast_shape(call))
    op_type = "Fmod" if call.attribute("fmod", 0) else call.node.op_type
    compute = functools.partial(scalars.compute, call.known, op_type, dtype)
    if op_type in ("Min", "Max"):
        return _elementwise(call, lambda *operands: functools.reduce(compute, operands))
    return _elementwise(call, compute)


@rule("Clip")
def clip(call: Call) -> Fact:
    elements, dtype = call.elements(0), call.dtype(0)
    if elements is None or dtype is None or not dtype.is_integer():
        return tensor(call.shape(0))
    for index, op_type in ((1, "Max"), (2, "Min")):
        for limit in call.values(index, default=[]):
            elements = map_elements(functools.partial(scalars.compute, call.known, op_type, dtype, limit), elements)
    return tensor(call.shape(0), elements=elements)


@rule("Equal Less LessOrEqual")
def less(call: Call) -> Fact:
    return _elementwise(call, functools.partial(scalars.compare, call.known, call.node.op_type))


@rule("Greater GreaterOrEqual")
def greater(call: Call) -> Fact:
    mirrored = call.node.op_type.replace("Greater", "Less")
    return _elementwise(call, lambda a, b: scalars.compare(call.known, mirrored, b, a))


@rule("And Or")
def and_or(call: Call) -> Fact:
    decisive = int(call.node.op_type == "Or")
    return _elementwise(call, lambda a, b: decisive if decisive in (a, b) else a if a == b else Opaque())


@rule("Not Xor")
def not_xor(call: Call) -> Fact:
    return _elementwise(call, lambda a, b=1: a ^ b if isinstance(a, int) and isinstance(b, int) else Opaque())


@rule("Where")
def where(call: Call) -> Fact:
    def choose(condition: Element, a: Element, b: Element) -> Element:
        if isinstance(condition, int):
            return a if condition else b
        return a if a == b and not isinstance(a, float) else Opaque()

    return _elementwise(call, choose)


@rule("Cast", since=6)
@rule("CastLike")
def cast(call: Call) -> Fact:
    source = call.dtype(0)
    target = call.dtype(1) if call.node.op_type == "CastLike" else ir.DataType(call.attribute("to"))
    if not call.has_shape(0):
        return tensor(None, target)
    if source is None or target is None or not is_followed(target) or (elements := call.elements(0)) is None:
        return tensor(call.shape(0), target)
    converted = map_elements(lambda element: scalars.convert(call.known, element, source, target), elements)
    return tensor(call.shape(0), target, converted)
