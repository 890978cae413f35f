"""Recipes that move elements.

A recipe takes a writer, a float tensor and its shape on the first feed, and returns a tensor.
"""

import numpy as np
from onnx import numpy_helper

from tests.fuzzing.writer import BOOL, FLOAT, INT32, INT64, LARGEST, NotApplicable


def slice_(w, x, shape):
    axes = w.axes(len(shape))
    bounds = (0, 0, 1, 2, -1, -2, 3, 5, -7, LARGEST, -LARGEST)
    if w.opset >= 10 and w.chance(0.5):
        near_end = w.op("Sub", w.size_of(x, axes[0]), w.ints(w.pick(-1, 0, 1, 2)))
        starts, ends, axes = w.pick(w.ints(0), w.number(), near_end), w.pick(w.number(), near_end), axes[:1]
    else:
        starts, ends = [w.pick(0, 1, *bounds) for _ in axes], [w.pick(LARGEST, LARGEST, -1, *bounds) for _ in axes]
    steps = w.since(10, w.pick(None, [w.pick(1, 1, 2, 3, -1, -2) for _ in axes]))
    if steps and isinstance(ends, list):  # a quirk: see test_quirks.py
        ends = [-end if end == LARGEST and step < 0 else end for end, step in zip(ends, steps, strict=True)]
    y = w.op("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps)
    if w.chance(0.3):
        y = w.op("Slice", y, starts=[w.pick(0, 1, -2)], ends=[w.pick(2, 4, -1, LARGEST)], axes=[w.axis(len(shape))])
    return y


def regroup(w, x, shape):
    """Reshape, as exporters write it: each size is read, stored or left to a 0 or a -1."""
    parts = [w.pick(w.size_of(x, axis), w.size_of(x, axis), 0, size) for axis, size in enumerate(shape)]
    axis = w.random.randrange(len(shape))
    following = w.size_of(x, axis + 1) if axis + 1 < len(shape) else w.ints(1)
    parts[axis : axis + 2] = w.pick(
        lambda: [w.op("Mul", w.size_of(x, axis), following)],
        lambda: [-1],
        lambda: [1, *parts[axis : axis + 2]],
        lambda: parts[axis : axis + 2][::-1],
        lambda: [-1, *parts[axis + 1 : axis + 2]],
        lambda: [w.pick(1, 2), -1, following],
        lambda: [w.number(1), -1],
    )()
    is_stored = not any(isinstance(part, str) for part in parts)
    target = w.ints(*parts) if is_stored else w.vector(*parts)
    return w.op("Reshape", x, target, allowzero=w.since(14, w.pick(None, None, 1)))


def rearrange(w, x, shape):
    """A short chain of the operators that rules merge."""
    rank = len(shape)
    for _ in range(w.pick(1, 2, 3)):
        kind = w.random.random()
        if kind < 0.35:
            x = w.op("Transpose", x, perm=w.pick(None, w.random.sample(range(rank), rank)))
        elif kind < 0.55:
            x, rank = w.op("Flatten", x, axis=w.axis(rank)), 2
        elif kind < 0.7:
            x, rank = w.op("Unsqueeze", x, axes=[w.axis(rank + 1)]), rank + 1
        elif kind < 0.85:
            axis = w.axis(rank + 1)
            x = w.op("Squeeze", w.op("Unsqueeze", x, axes=[axis]), axes=w.pick([axis], [axis], [w.axis(rank)], None))
        else:
            target = w.pick([-1], [0, -1], [1, -1], [-1, 1])
            x, rank = w.op("Reshape", x, w.ints(*target)), len(target)
    return x


def join(w, x, shape):
    axis = w.axis(len(shape))
    others = [name for name, other in w.shapes.items() if len(other) == len(shape)]
    y = w.op("Concat", x, *(w.pick(x, *others) for _ in range(w.pick(0, 1, 1, 2))), axis=axis)
    return w.op("Concat", y, x, axis=axis) if w.chance(0.3) else y


def split(w, x, shape):
    axis = w.axis(len(shape))
    lengths = w.pick(
        lambda: {"num_outputs": w.since(18, 2)},
        lambda: {"split": [1, shape[axis] - 1]},
        lambda: {"split": w.vector(1, w.op("Sub", w.size_of(x, axis), w.ints(1)))},
    )()
    parts = w.op("Split", x, axis=axis, outputs=2, **lengths)
    return w.op("Concat", *w.pick(parts, parts[::-1]), axis=axis) if w.chance(0.4) else w.pick(*parts)


def repeat(w, x, shape):
    return w.pick(
        lambda: w.op("Tile", x, w.ints(*(w.pick(1, 1, 2) for _ in shape))),
        lambda: w.op("Tile", x, w.vector(*(w.pick(1, 1, w.number(1)) for _ in shape))),
        lambda: w.op("Expand", x, w.op("Shape", w.pick(x, w.tensor()))),
        lambda: w.op("Expand", x, w.vector(w.number(1), *(w.pick(1, w.size_of(x, k)) for k in range(len(shape))))),
        lambda: w.op("Expand", w.weights(1), w.op("Shape", x)),
    )()


def pad(w, x, shape):
    axes = w.since(18, w.pick(None, w.axes(len(shape))))
    pads = [w.pick(0, 0, 0, 1, 2, -1) for _ in range(2 * len(axes or shape))]
    if w.opset >= 11 and w.chance(0.3):
        pads = w.vector(w.number(1), *pads[1:])
    mode = w.pick("constant", "constant", "edge", "reflect", "wrap" if w.opset >= 19 else None)
    fill = {"constant_value" if w.opset >= 11 else "value": w.pick(None, 1.5) if mode == "constant" else None}
    return w.op("Pad", x, pads=pads, mode=mode, axes=axes, **fill)


def gather(w, x, shape):
    axis = w.axis(len(shape))
    zeros = w.op("Cast", w.op("Mul", w.op("Abs", x), w.constant(0.0)), to=INT64)
    places = w.op("Sub", zeros, w.constant(w.pick(0, 1) if w.opset >= 11 else 0))
    reduction = w.since(16, w.pick(None, "add", "mul", "max" if w.opset >= 18 else None))
    return w.pick(
        lambda: w.op("Gather", x, w.constant(w.pick(0, -1, [0], [-1, 0], [[0], [0]])), axis=axis),
        lambda: w.op("Gather", x, w.number(), axis=axis),
        lambda: w.op("GatherElements", x, places, axis=axis),
        lambda: w.op("GatherND", x, w.constant([[w.pick(0, -1)], [0]])),
        lambda: w.op("ScatterElements", x, places, w.op("Neg", x), axis=axis, reduction=reduction, rounds=True),
        lambda: w.op("ScatterND", x, w.constant([[-1]]), w.op("Gather", x, w.ints(0)), reduction=reduction),
        lambda: w.op("Trilu", x, *w.pick([], [w.scalar(w.number(1))]), upper=w.pick(0, 1)),
    )()


def select(w, x, shape):
    """Sizes and places that the data decides."""
    x = w.tensor(exact=True)
    rank = len(w.shapes[x])
    axis, last = w.axis(rank), w.since(12, w.pick(0, 1))
    mask = w.op("Greater", w.op("Reshape", x, w.ints(-1)), w.constant(w.pick(0.0, -0.5)))
    hot = x if w.opset >= 11 else w.op("Abs", x)  # a quirk: see test_quirks.py
    result = w.pick(
        lambda: w.op("NonZero", x),
        lambda: w.op("Compress", x, mask),
        lambda: w.pick(*w.op("Unique", x, sorted=w.pick(0, 1), outputs=4)),
        lambda: w.op(w.pick("ArgMax", "ArgMin"), x, axis=axis, keepdims=w.pick(0, 1), select_last_index=last),
        lambda: w.op("Hardmax", x, axis=axis),
        lambda: w.pick(*w.op("TopK", x, k=[1] if w.opset >= 10 else 1, axis=axis, outputs=2)),
        lambda: w.pick(*w.op("TopK", x, w.number(1), axis=axis, largest=w.since(11, w.pick(0, 1)), outputs=2)),
        lambda: w.op(
            "OneHot", w.op("Cast", hot, to=INT64), w.constant(3), w.constant([0.0, 2.0]), axis=w.axis(rank + 1)
        ),
    )()
    return w.to_float(result)


def generate(w, x, shape):
    kind = w.pick(FLOAT, INT64, INT32)
    fill = numpy_helper.from_array(np.array([w.pick(0, 1, 2.5)], np.float32))
    return w.pick(
        lambda: w.op("ConstantOfShape", w.pick(w.op("Shape", x), w.vector(w.number(), 2)), value=fill),
        lambda: w.to_float(w.vector(w.op("Shape", x), w.number(), w.number())),
        lambda: w.op("Mul", x, w.to_float(w.pick(w.op("Size", x), w.number()))),
        lambda: w.op("EyeLike", w.op("Flatten", x), k=w.pick(0, 1, -1)),
        lambda: w.to_float(
            w.op(
                "Range",
                *(
                    w.op("Cast", w.scalar(bound), to=kind)
                    for bound in (w.pick(w.ints(0), w.number(1)), w.number(), w.ints(w.pick(1, 1, 2, -1)))
                ),
            )
        ),
    )()


def sequence(w, x, shape):
    axis = w.axis(len(shape))
    items = w.pick(
        lambda: w.op("SequenceConstruct", x, w.like(x), w.op("Neg", x)),
        lambda: w.op("SequenceInsert", w.op("SequenceEmpty"), x),
        lambda: w.op("SplitToSequence", x, axis=axis, keepdims=w.pick(0, 1)),
        lambda: w.op("SplitToSequence", x, w.constant(w.pick(1, 2, 3, [1, shape[axis] - 1])), axis=axis),
        lambda: w.op("SplitToSequence", x, w.vector(1, w.op("Sub", w.size_of(x, axis), w.ints(1))), axis=axis),
    )()

    def position():
        return w.scalar(w.number(0)) if w.chance(0.2) else w.constant(w.pick(0, 1, -1, -2))

    if w.chance(0.4):
        edit = w.pick(["SequenceInsert", items, x], ["SequenceErase", items])
        items = w.op(*edit, *w.pick([], [position()]))
    return w.pick(
        lambda: w.op("SequenceAt", items, position()),
        lambda: w.op("Sub", w.op("SequenceAt", items, position()), w.op("SequenceAt", items, position())),
        lambda: w.op("Mul", w.op("SequenceAt", items, position()), w.to_float(w.op("SequenceLength", items))),
        lambda: w.op("ConcatFromSequence", items, axis=axis, new_axis=w.pick(0, 1)),
    )()


def no_op(w, x, shape):
    if x in w.rounded and w.chance(0.5):
        raise NotApplicable
    between = (FLOAT, 11) if x in w.rounded else (FLOAT, INT32, INT64, BOOL, 10, 11)
    return w.pick(
        lambda: w.op(w.pick("Identity", "Dropout", "Sum", "Max"), x),
        lambda: w.to_float(w.op("Cast", w.op("Cast", x, to=w.pick(*between)), to=w.pick(*between))),
        lambda: w.op("CastLike", w.op("Cast", x, to=w.pick(*between)), x),
        lambda: w.op("Reshape", x, w.op("Shape", w.pick(x, w.tensor()))),
        lambda: w.op("Neg", w.op("Neg", x)),
        lambda: w.op("Concat", w.op("Relu", x), w.op("Relu", w.op("Relu", x)), axis=w.axis(len(shape))),
        lambda: w.op(w.pick("Add", "Mul", "Sub"), x, w.constant(np.full(w.pick([], [1], [2, 1]), w.pick(0.0, 1.0)))),
    )()


RECIPES = [slice_, slice_, regroup, regroup, regroup, rearrange, rearrange, join, split, repeat, pad, gather, select]
RECIPES += [generate, sequence, no_op]
