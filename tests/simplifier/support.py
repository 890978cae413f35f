import onnx_ir as ir

import onnxmill
from onnxmill.graph.walk import all_nodes
from onnxmill.steps.simplify import Simplify
from tests.support.models import assert_same_outputs, assert_valid, parse


def simplified(text, *feeds, weights=None, **header):
    """Return the simplified model, having checked that it is valid, settled, and equal to its source on the feeds."""
    source, model = (with_weights(parse(text, **header), weights or {}) for _ in range(2))
    Simplify().check(model, onnxmill.simplify(model))
    assert_valid(model)
    assert [value.name for value in model.graph.outputs] == [value.name for value in source.graph.outputs]
    for feed in feeds:
        assert_same_outputs(source, model, feed)
    assert not onnxmill.simplify(model).changed
    return model


def with_weights(model, weights):
    """Add initializers that are too large to spell out. The text lists them as inputs."""
    for value in [value for value in model.graph.inputs if value.name in weights]:
        value.const_value = ir.tensor(weights[value.name], name=value.name)
        model.graph.register_initializer(value)
        model.graph.inputs.remove(value)
    return model


def operators(model):
    """Return the operators of every scope, but for Constant."""
    return [node.op_type for node in all_nodes(model) if node.op_type != "Constant"]


def constant_input(model, op_type, index):
    (node,) = [node for node in all_nodes(model) if node.op_type == op_type]
    return ir.convenience.get_const_tensor(node.inputs[index]).numpy().tolist()
