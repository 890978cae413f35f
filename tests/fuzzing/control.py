"""Recipes that put other recipes inside branches, loops and functions."""

from onnx import helper

from tests.fuzzing import layers, shaping
from tests.fuzzing.writer import BOOL, FLOAT, INT64, NotApplicable


def _inner(w, x):
    recipes = RECIPES if w.chance(0.1) and not w.in_function else shaping.RECIPES + layers.RECIPES
    return w.pick(*recipes)(w, x, w.shapes[x])


def _holder(w, op_type, *inputs, outputs=1, **options):
    bodies = [body for body in options.values() if hasattr(body, "output")]
    rounds = any(value.name in w.rounded for body in bodies for value in body.output)
    return w.op(op_type, *inputs, outputs=outputs, rounds=rounds, **options)


def branch(w, x, shape):
    condition = w.pick(
        w.condition,
        w.condition,
        lambda: w.constant(w.pick(True, False)),
        lambda: w.op("Greater", w.op("ReduceMax", w.tensor(exact=True), keepdims=0), w.constant(1.0)),
    )()
    bodies = {name: w.body([], lambda: [(_inner(w, x), FLOAT)]) for name in ("then_branch", "else_branch")}
    return _holder(w, "If", condition, **bodies)


def squeeze_if_one(w, x, shape):
    """How PyTorch exports `x.squeeze(axis)`."""
    axis = w.axis(len(shape))
    squeezed = w.body([], lambda: [(w.op("Squeeze", x, axes=[axis]), FLOAT)])
    is_one = w.op("Equal", w.size_of(x, axis), w.ints(1))
    y = _holder(w, "If", is_one, then_branch=squeezed, else_branch=w.body([], lambda: [(x, FLOAT)]))
    return w.op("Reshape", y, w.ints(-1))


def loop(w, x, shape):
    turn, going, state = w.name(), w.name(), w.name()

    def build():
        w.shapes[state] = shape
        w.rounded.add(state)
        more = w.op("Less", turn, w.scalar(w.number(0))) if w.chance(0.3) else going
        new = w.op("Concat", state, x, axis=w.axis(len(shape))) if w.chance(0.4) else _inner(w, state)
        return [(more, BOOL), (new, FLOAT), (w.op("Add", _inner(w, x), w.to_float(turn)), FLOAT)]

    inputs = [(turn, INT64, []), (going, BOOL, []), (state, FLOAT, w.pick(None, [None] * len(shape)))]
    body = w.body([helper.make_tensor_value_info(*each) for each in inputs], build)
    # At least one turn: after none, onnxruntime gives a stacked output whatever shape the body declares.
    turns = w.op("Add", w.op("Cast", w.condition(), to=INT64), w.ints(w.pick(1, 2)))
    w.defaults.pop(w.nodes[-1].input[1], None)
    limit, starts = w.scalar(turns), w.constant(True)
    w.defaults.pop(starts, None)
    return w.pick(*_holder(w, "Loop", limit, starts, x, body=body, outputs=2))


def scan(w, x, shape):
    if w.opset < 9 or len(shape) < 2:
        raise NotApplicable
    item, axis = w.name(), w.axis(len(shape))

    def build():
        w.shapes[item] = tuple(size for place, size in enumerate(shape) if place != axis % len(shape))
        w.rounded.update({item} if x in w.rounded else ())
        return [(_inner(w, item), FLOAT)]

    body = w.body([helper.make_tensor_value_info(item, FLOAT, None)], build)
    options = {"num_scan_inputs": 1, "scan_input_axes": [axis], "scan_input_directions": [w.pick(0, 1)]}
    return _holder(w, "Scan", x, body=body, **options)


def call(w, x, shape):
    """A local function, called once, or twice at different shapes."""
    if w.opset < 9 or w.in_function:
        raise NotApplicable
    formal, outer = w.name(), w.shapes
    w.shapes, w.in_function = {formal: shape}, True
    try:
        body = w.body([], lambda: [(_inner(w, formal), FLOAT)])
    finally:
        w.shapes, w.in_function = outer, False
    name, result = w.name("F"), body.output[0].name
    arguments = [x, w.op("Concat", x, x, axis=w.axis(len(shape)))][: w.pick(1, 2)]
    if x in w.rounded:
        raise NotApplicable
    w.functions.append(
        helper.make_function("local", name, [formal], [result], body.node, [helper.make_opsetid("", w.opset)])
    )
    results = [w.name() for _ in arguments]
    w.nodes += [helper.make_node(name, [a], [r], domain="local") for a, r in zip(arguments, results, strict=True)]
    w.rounded.update(results if result in w.rounded else ())
    return (
        w.op("Concat", *(w.op("Reshape", each, w.ints(-1)) for each in results), axis=0) if results[1:] else results[0]
    )


RECIPES = [branch, branch, squeeze_if_one, loop, scan, call]
