"""Recipes that compute: arithmetic, reductions, products, windows, normalizations, attention and recurrent layers."""

import math

import numpy as np

from tests.fuzzing.writer import INT32, INT64, NotApplicable

SMOOTH = "Celu Cos Elu Erf Gelu HardSigmoid HardSwish LeakyRelu Mish Selu Sigmoid Sin Softplus Softsign Swish Tanh Atan"
REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare"


def unary(w, x, shape):
    exact = w.tensor(exact=True)
    return w.pick(
        lambda: w.op(w.pick(*SMOOTH.split()), x, rounds=True),
        lambda: w.op(w.pick("Elu", "Celu", "LeakyRelu", "HardSigmoid"), x, alpha=w.pick(0.5, 2.0), rounds=True),
        lambda: w.op("Gelu", x, approximate="tanh", rounds=True),
        lambda: w.op(w.pick("Abs", "Neg", "Relu"), x),
        lambda: w.op("Clip", x, min=w.pick(None, 0.0, -1.0), max=w.pick(None, 0.5, 6.0)),
        lambda: w.op(w.pick("Floor", "Ceil", "Round", "Sign", "Shrink", "ThresholdedRelu"), exact),
        lambda: w.op(w.pick("Sqrt", "Log", "Reciprocal"), w.op("Add", w.op("Abs", x), w.constant(1.0)), rounds=True),
        lambda: w.op("Where", w.op(w.pick("IsNaN", "IsInf"), x), w.constant(0.0), x),
    )()


def binary(w, x, shape):
    other = w.pick(w.like(x), w.tensor(), w.weights(), w.weights(shape[-1]), w.weights(1, 1))
    return w.pick(
        lambda: w.op(w.pick("Add", "Sub", "Mul", "Max", "Min"), *w.pick([x, other], [other, x])),
        lambda: w.op(w.pick("Sum", "Mean", "Max"), x, other, w.like(x), rounds=True),
        lambda: w.op("Div", x, w.positives(*w.pick([], [shape[-1]])), rounds=True),
        lambda: w.op("Pow", x, w.constant(w.pick(1.0, 2.0, 3.0)), rounds=True),
        lambda: w.op("PRelu", x, w.weights(1)),
        lambda: w.op("Mul", x, w.op(w.pick("Cos", "Neg", "Abs"), w.weights(1), rounds=True)),
    )()


def logic(w, x, shape):
    x = w.tensor(exact=True)
    other = w.pick(w.weights(), *({w.like(x)} - w.rounded))
    mask = w.op(w.pick("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"), x, other)
    if w.chance(0.5):
        also = w.pick(w.op("Less", x, w.weights()), w.constant(w.pick(True, False)))
        mask = w.op("Not", mask) if w.chance(0.5) else w.op(w.pick("And", "Or", "Xor"), mask, also)
    whole = w.op("Cast", w.op("Mul", x, w.constant(4.0)), to=(kind := w.pick(INT32, INT64)))
    divisor = w.constant(w.pick(2, 3, -3), np.int32 if kind == INT32 else np.int64)
    w.defaults.pop(divisor, None)
    return w.pick(
        lambda: w.op("Where", mask, x, w.pick(other, w.weights())),
        lambda: w.to_float(mask),
        lambda: w.to_float(w.op(w.pick("Div", "Mod", "Max", "BitwiseAnd", "BitwiseXor"), whole, divisor)),
        lambda: w.op("Mod", x, w.constant(w.pick(0.75, -2.0)), fmod=1),
    )()


def reduce(w, x, shape):
    axis, axes = w.axis(len(shape)), w.pick(None, w.axes(len(shape)), w.axes(len(shape)))
    return w.pick(
        lambda: w.op(f"Reduce{w.pick(*REDUCTIONS.split())}", x, axes=axes, keepdims=w.pick(0, 1, 1), rounds=True),
        lambda: w.op("Sub", x, w.op("ReduceMean", x, axes=axes, rounds=True)),
        lambda: w.op("ReduceSum", x, axes=w.pick(None, w.number(0)), noop_with_empty_axes=1, rounds=True),
        lambda: w.op(w.pick("Softmax", "LogSoftmax"), x, axis=w.pick(None, axis), rounds=True),
        lambda: w.op("CumSum", x, w.constant(axis), exclusive=w.pick(0, 1), reverse=w.pick(0, 1), rounds=True),
        lambda: w.op("LpNormalization", w.op("Add", w.op("Abs", x), w.constant(1.0)), axis=axis, rounds=True),
    )()


def _with_features(w, x, shape, axis):
    """Return the tensor with 4 features along a new axis, which is 1 or -1, so that weights fit it at every size."""
    ones = [1] * (len(shape) - 1 if axis == 1 else 0)
    return w.op("Mul", w.op("Unsqueeze", x, axes=[1 if axis == 1 else len(shape)]), w.weights(4, *ones))


def _per_channel(w, y, channels, rank):
    """Add some of what exporters put after a Conv or a Gemm."""
    for _ in range(w.pick(0, 1, 1, 2)):
        if w.chance(0.4):
            statistics = [w.weights(channels) for _ in range(3)]
            y = w.op("BatchNormalization", y, *statistics, w.positives(channels), epsilon=w.pick(None, 0.1))
        else:
            operand = w.positives(*w.pick([], [channels, *[1] * (rank - 2)], [channels], [1] * (rank + 1)))
            y = w.op(w.pick("Add", "Mul", "Sub", "Div"), *w.pick([y, operand], [y, operand], [operand, y])[:2])
            if w.nodes[-1].op_type == "Div" and w.nodes[-1].input[0] == operand:
                raise NotApplicable  # a quotient near a pole magnifies rounding without bound
    return y


def dense(w, x, shape):
    rows = w.op("Reshape", _with_features(w, x, shape, -1), w.ints(-1, 4))
    bias = w.pick([], [w.weights(3)], [w.weights(1)], [w.weights(1, 3)])
    factors = {"alpha": w.pick(None, 0.5), "beta": w.pick(None, 2.0, 0.0), "rounds": True}
    y = w.pick(
        lambda: w.op("MatMul", rows, w.weights(4, 3), rounds=True),
        lambda: w.op("MatMul", rows, w.op("Transpose", w.weights(3, 4)), rounds=True),
        lambda: w.op("Gemm", rows, w.weights(4, 3), *bias, **factors),
        lambda: w.op("Gemm", w.op("Transpose", rows), w.weights(3, 4), *bias, transA=1, transB=1, **factors),
    )()
    return _per_channel(w, y, 3, 2)


def product(w, x, shape):
    rank, other = len(shape), w.like(x)
    left, right = "abcde"[:rank], "abcde"[rank - len(w.shapes[other]) : rank]
    kept = "".join(w.random.sample(left, w.random.randint(1, rank)))
    swapped = [*range(rank - 2), rank - 1, rank - 2] if rank > 1 else None
    return w.pick(
        lambda: w.op("MatMul", x, w.pick(w.tensor(), w.op("Transpose", x, perm=swapped)), rounds=True),
        lambda: w.op("Add", w.op("MatMul", x, w.op("Transpose", x), rounds=True), w.tensor()),
        lambda: w.op("Einsum", x, other, equation=f"{left},{right}->{kept}", rounds=True),
        lambda: w.op("Einsum", x, other, equation=w.pick("...i,...j->...ij", "...i,...i->..."), rounds=True),
        lambda: w.op("Einsum", x, equation=f"{left}->{kept}", rounds=True),
    )()


def _image(w, x, shape):
    """Return a tensor with 4 channels, and its number of spatial axes."""
    if len(shape) not in (2, 3):
        x, shape = w.op("Flatten", x, axis=w.random.randrange(len(shape))), (0, 0)
    return _with_features(w, x, shape, 1), len(shape) - 1


def _window(w, space, dilates):
    kernel = [w.pick(1, 2, 3) for _ in range(space)]
    options = {"kernel_shape": kernel, "strides": w.pick(None, [w.pick(1, 2, 3, 5) for _ in kernel]), "rounds": True}
    if w.chance(0.3):
        return options | {"auto_pad": w.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    dilations = [w.pick(1, 2) for _ in kernel] if dilates and w.chance(0.3) else None
    return options | {"pads": [w.random.randrange(size) for size in kernel * 2], "dilations": dilations}


def convolve(w, x, shape):
    image, space = _image(w, x, shape)
    options, group = _window(w, space, dilates=True), w.pick(1, 1, 2)
    if w.chance(0.3):
        image = w.op("Pad", image, pads=[pad for _ in range(2) for pad in (0, 0, *[w.pick(0, 1, 2)] * space)])
    op_type = w.pick("Conv", "Conv", "ConvTranspose")
    weights = w.weights(4, 4 // group, *options["kernel_shape"])
    y = w.op(op_type, image, weights, *w.pick([], [w.weights(4)]), group=group, **options)
    return _per_channel(w, y, 4, space + 2)


def pool(w, x, shape):
    image, space = _image(w, x, shape)
    op_type, since = w.pick(("MaxPool", 10), ("AveragePool", 19), ("LpPool", 18))
    if w.chance(0.15):
        return w.op(w.pick("GlobalAveragePool", "GlobalMaxPool"), image, rounds=True)
    options = _window(w, space, dilates=w.opset >= since)
    options["ceil_mode"] = w.since(18 if op_type == "LpPool" else 10, w.pick(None, 1)) if "pads" in options else None
    if options["ceil_mode"] and w.opset < 22:  # a quirk: see test_quirks.py
        axes = zip(options["strides"] or [1] * space, options["kernel_shape"], options["pads"][space:], strict=True)
        options["strides"] = [min(stride, size - after) for stride, size, after in axes]
    if op_type == "AveragePool" and "SAME" not in options.get("auto_pad", ""):  # another: it must fill one window
        dilations, pads = options.get("dilations") or [1] * space, options.get("pads") or [0] * 2 * space
        lacking = [(size - 1) * dilations[k] - sum(pads[k::space]) for k, size in enumerate(options["kernel_shape"])]
        if max(lacking) > 0:
            image = w.op("Pad", image, pads=[0] * (space + 4) + [max(each, 0) for each in lacking], mode="edge")
    return w.op(op_type, image, count_include_pad=w.pick(0, 1) if op_type == "AveragePool" else None, **options)


def resize(w, x, shape):
    image, space = _image(w, x, shape)
    scales = [1.0, 1.0, *(w.pick(1.0, 2.0, 2.0, 3.0, 0.5, 1.5, 0.6) for _ in range(space))]
    mode = w.pick("nearest", "linear")
    if w.opset < 11:
        return w.op("Resize" if w.opset == 10 else "Upsample", image, scales=scales, mode=mode, rounds=True)
    options = {
        "coordinate_transformation_mode": w.pick(None, "asymmetric", "align_corners", "pytorch_half_pixel"),
        "nearest_mode": w.pick(None, "floor", "ceil") if mode == "nearest" else None,
        "roi": np.zeros(0, np.float32) if w.opset < 13 else None,
    }
    if w.chance(0.4):
        options["sizes"] = w.vector(w.size_of(x, 0) if len(shape) in (2, 3) else 1, 4, *[w.number(1)] * space)
        scales = np.zeros(0, np.float32) if w.opset < 13 else None
    return w.op("Resize", image, scales=scales, mode=mode, rounds=True, **options)


def spatial(w, x, shape):
    image, space = _image(w, x, shape)
    if space != 2:
        raise NotApplicable
    corners = w.pick(0, 1)

    def sampled():
        theta = w.op("Expand", w.weights(1, 2, 3), w.vector(w.size_of(x, 0), 2, 3))
        grid = w.op("AffineGrid", theta, w.op("Shape", image), align_corners=corners, rounds=True)
        return w.op("GridSample", image, grid, align_corners=corners, padding_mode=w.pick(None, "border"))

    return w.pick(
        lambda: w.op("DepthToSpace", image, blocksize=2, mode=w.since(11, w.pick("DCR", "CRD"))),
        lambda: w.op("SpaceToDepth", w.op("Tile", image, w.ints(1, 1, 2, 2)), blocksize=2),
        lambda: w.op("CenterCropPad", image, w.pick(w.ints(2, 5), w.vector(w.number(1), 3)), axes=[2, 3]),
        lambda: w.op("LRN", image, size=3, rounds=True),
        sampled,
    )()


def normalize(w, x, shape):
    y, (image, _) = _with_features(w, x, shape, -1), _image(w, x, shape)
    epsilon, last = w.pick(0.01, 0.5), [len(shape)]

    def spelled_out(centered):
        square = w.op("Pow", centered, w.constant(2.0)) if w.chance(0.5) else w.op("Mul", centered, centered)
        variance = w.op("ReduceMean", square, axes=last, rounds=True)
        scaled = w.op("Div", centered, w.op("Sqrt", w.op("Add", variance, w.constant(epsilon))))
        return w.op("Add", w.op("Mul", scaled, w.weights(4)), w.weights(*w.pick([4], [1, 4], [])))

    groups = 4 if w.opset >= 21 else 2
    options = {"epsilon": epsilon, "rounds": True}
    return w.pick(
        lambda: w.op("LayerNormalization", y, w.weights(4), *w.pick([], [w.weights(4)]), **options),
        lambda: w.op("RMSNormalization", y, w.weights(4), **options),
        lambda: w.op("InstanceNormalization", image, w.weights(4), w.weights(4), **options),
        lambda: w.op("GroupNormalization", image, w.weights(groups), w.weights(groups), num_groups=2, **options),
        lambda: spelled_out(w.op("Sub", y, w.op("ReduceMean", y, axes=last, rounds=True))),
        lambda: spelled_out(y),
    )()


def spelled_activation(w, x, shape):
    def c(number):
        return w.constant(w.pick(number, number, number, [number], number * 1.25))

    if w.chance(0.5):
        gate = w.op("Add", w.op("Erf", w.op("Div", x, c(math.sqrt(2))), rounds=True), c(1.0))
        return w.op("Mul", w.op("Mul", x, gate), c(0.5))
    gate = w.op("Clip", w.op("Add", x, c(3.0), rounds=True), min=0.0, max=6.0)
    return w.op("Div", w.pick(gate, w.op("Mul", x, gate)), c(6.0))


def transposed(w, x, shape):
    """Put a recipe between a Transpose and its inverse, as converters from channels-last do."""
    order = w.random.sample(range(len(shape)), len(shape))
    moved = w.op("Transpose", x, perm=order)
    w.shapes[moved] = tuple(shape[axis] for axis in order)
    y = w.pick(unary, binary, binary, reduce)(w, moved, w.shapes[moved])
    return w.op("Transpose", y, perm=np.argsort(order).tolist()) if w.chance(0.7) else y


def recur(w, x, shape):
    if len(shape) != 2:
        x = w.op("Flatten", x, axis=w.random.randrange(len(shape)))
        w.shapes[x] = shape = (0, 0)
    w.recurs = True
    op_type, gates = w.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, ways = w.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    state = w.op("Expand", w.constant(w.pick(0.0, 0.0, 0.5)), w.vector(ways, w.size_of(x, 1), 2))
    weights = w.weights(ways, 2 * gates, 4), w.weights(ways, 2 * gates, 2)
    options = {"hidden_size": 2, "direction": direction, "initial_h": w.pick(None, state, state), "rounds": True}
    return w.pick(*w.op(op_type, _with_features(w, x, shape, -1), *weights, outputs=2, **options))


def attend(w, x, shape):
    if len(shape) != 2:
        raise NotApplicable
    q, k, v = (_with_features(w, x, shape, -1) for _ in range(3))
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "is_causal": w.pick(0, 1), "softcap": w.pick(None, 2.0)}
    return w.op("Attention", q, k, v, scale=w.pick(None, 0.25), rounds=True, **heads)


def quantize(w, x, shape):
    x, kind = w.tensor(exact=True), w.pick(np.int8, np.uint8)
    scale, zero = w.constant(w.pick(0.25, 0.5)), w.constant(w.pick(0, 3), kind)
    if w.chance(0.3):
        table = w.constant(w.numbers.integers(0, 9, (2, 1)), kind)
        weights = w.op("DequantizeLinear", table, w.positives(2), w.constant([0, 1], kind), axis=0, rounds=True)
        return w.op("Mul", w.op("Reshape", x, w.ints(-1)), weights)
    return w.op("DequantizeLinear", w.op("QuantizeLinear", x, scale, zero), scale, zero)


RECIPES = [unary, unary, binary, binary, logic, reduce, reduce, dense, product, convolve, pool, resize, spatial]
RECIPES += [normalize, spelled_activation, transposed, recur, attend, quantize]
