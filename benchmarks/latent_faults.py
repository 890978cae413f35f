"""Faults that show only at some sizes or values, for `benchmarks.mutations` to plant.

Each kind is given a tensor's values on the zoo's first inputs and on a witness: other inputs of the model. It writes,
in ONNX text, nodes that leave the tensor alone on the first and spoil it on the second, or returns None.
"""

import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir


def witnesses(feeds):
    """Return the zoo's other inputs, and its first ones with their floats made larger, smaller and zero."""
    first = feeds[0]
    floats = [name for name, value in first.items() if value.dtype.kind == "f"]
    return feeds[1:] + [first | {name: first[name] * scale for name in floats} for scale in (30, 1e-4, 0) if floats]


def saturate(plain, other, chance):
    """As a ReLU6 in place of a Relu does, or a cast to a narrow type and back."""
    limit = float(np.abs(plain).max()) * 1.5
    if 0 < limit < min(np.abs(other).max() / 1.1, 1e4):
        return f"high = {number(limit)} low = Neg(high) capped = Min(x, high) y = Max(capped, low)"
    return None


def flush_small(plain, other, chance):
    """As a misplaced epsilon does."""
    limit = float(np.abs(plain[plain != 0]).min(initial=1)) / 2
    if ((other != 0) & (np.abs(other) < limit)).mean() > 0.5:
        test = f"least = {number(limit)} size = Abs(x) small = Less(size, least)"
        return f"{test} zero = {number(0)} y = Where(small, zero, x)"
    return None


def mistake_zero(plain, other, chance):
    if (plain != 0).all() and (other == 0).any():
        return f"zero = {number(0)} hit = Equal(x, zero) one = {number(1)} y = Where(hit, one, x)"
    return None


def truncate(plain, other, chance):
    """As a window or a position table of a fixed length does."""
    if (axis := grown_axis(plain, other, chance)) is None:
        return None
    end = chance.randrange(plain.shape[axis], other.shape[axis])
    return f"start = {integers(0)} end = {integers(end)} axis = {integers(axis)} y = Slice(x, start, end, axis)"


def past_a_size(plain, other, chance):
    if (axis := grown_axis(plain, other, chance)) is None:
        return None
    limit = chance.randrange(plain.shape[axis], other.shape[axis])
    return halved_if(axis, f"limit = {integers(limit)} hit = Greater(size, limit)")


def at_a_remainder(plain, other, chance):
    """As a wrong rounding mode of a stride does."""
    places = [(axis, stride) for axis in range(plain.ndim) for stride in (2, 3, 4)]
    places = [(axis, stride) for axis, stride in places if (plain.shape[axis] - other.shape[axis]) % stride]
    if not places:
        return None
    axis, stride = chance.choice(places)
    test = f"stride = {integers(stride)} rest = Mod(size, stride) bad = {integers(other.shape[axis] % stride)}"
    return halved_if(axis, f"{test} hit = Equal(rest, bad)")


KINDS = [saturate, truncate, flush_small, at_a_remainder, mistake_zero, past_a_size]


def grown_axis(plain, other, chance):
    axes = [axis for axis in range(plain.ndim) if other.shape[axis] > plain.shape[axis]]
    return chance.choice(axes) if axes else None


def halved_if(axis, test):
    size = f"shape = Shape(x) axis = {integers(axis)} size = Gather(shape, axis)"
    return f"{size} {test} half = {number(0.5)} one = {number(1)} factor = Where(hit, half, one) y = Mul(x, factor)"


def number(value):
    return f"Constant<value = float {{{value:.9e}}}>()"


def integers(value):
    return f"Constant<value = int64[1] {{{value}}}>()"


def insert_after(value, text):
    """Put the nodes between a value's producer and its readers. Their last output takes the value's name."""
    graph = ir.from_proto(onnx.parser.parse_graph(f"fault (float x) => (float y) {{ {text} }}"))
    nodes, spoiled, producer = list(graph), graph.outputs.pop(), value.producer()
    graph.remove(nodes)
    value.replace_all_uses_with(spoiled, replace_graph_outputs=True)
    graph.inputs[0].replace_all_uses_with(value)
    for made in (made for node in nodes for made in node.outputs):
        made.name = f"planted/{made.name}"
    spoiled.name, spoiled.type, spoiled.shape, value.name = value.name, value.type, value.shape, "planted/x"
    producer.append(nodes)
