"""Applies rules to a graph in ONNX text, and holds the result against its source."""

import numpy as np

import onnxmill
from onnxmill.graph.walk import all_nodes, required_inputs
from tests.support.models import assert_same_outputs, assert_valid, parse


def rule(match, replace, **fields):
    return {"name": "r", "match": match, "replace": replace, **fields}


def operators(model):
    """Return the operators of every scope, but for constants, as one string."""
    return " ".join(node.op_type for node in all_nodes(model) if node.op_type != "Constant")


def feed_for(model, size=3, seed=0):
    """Return random inputs, with each dynamic axis of this size."""
    random = np.random.default_rng(seed)
    feed = {}
    for value in required_inputs(model.graph):
        shape = [axis if isinstance(axis, int) else size for axis in value.shape]
        numbers = random.normal(size=shape) if value.dtype.is_floating_point() else random.integers(0, 2, shape)
        feed[value.name] = np.array(numbers, value.dtype.numpy())
    return feed


def rewritten(text, *rules, packs=(), opset=18, ir_version=8, sizes=(3,), tolerance=1e-5):
    """Return the result and the report, once the result has proved valid and equal to its source."""
    source, model = parse(text, opset, ir_version), parse(text, opset, ir_version)
    report = onnxmill.rewrite(model, rules=rules, packs=packs)
    assert_valid(model)
    for ours, theirs in ((model.graph.inputs, source.graph.inputs), (model.graph.outputs, source.graph.outputs)):
        assert [value.name for value in ours] == [value.name for value in theirs]
    for seed, size in enumerate(sizes):
        assert_same_outputs(source, model, feed_for(source, size, seed), rtol=tolerance, atol=tolerance)
    return model, report


def miss(text, one_rule, opset=18):
    """Return the reason of the nearest miss of a rule that must not fire."""
    report = onnxmill.rewrite(parse(text, opset), rules=[one_rule])
    assert not report.changed
    return report.rules[0].misses[0].reason


def refusal(**step):
    """Return the error with which the step is refused, or None."""
    try:
        onnxmill.Pipeline.parse({"steps": [{"type": "rewrite", **step}]})
    except onnxmill.Error as error:
        return error
    return None
