"""onnxruntime's operators that `test_fused_operators.py` cannot hold against a CPU kernel, or that stay as they are."""

import inspect
import math
import re

import numpy as np
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.shapes.analysis import analyze
from onnxmill.shapes.operators import microsoft
from tests.support.models import run_model
from tests.target.test_fused_operators import CASES, Fed, lstm, n_bits, one_node, w, whole, x


def gelu(values):
    return values * (1 + np.vectorize(math.erf)(values / math.sqrt(2))) / 2


def fast_gelu(values):
    return values * (1 + np.tanh(math.sqrt(2 / math.pi) * (values + 0.044715 * values**3))) / 2


def group_norm(image, gamma, beta):
    groups = image.reshape(len(image), -1, 2, image.shape[-1] // 2)
    normal = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    return normal.reshape(image.shape) * gamma + beta


def swish(values):
    return values / (1 + np.exp(-values))


DEFINED = {
    "BiasAdd": ([x(2, 3, 4), w(4), x(2, 3, 4)], {}, lambda a, bias, skip: a + bias + skip),
    "BiasSplitGelu": ([x(2, 3, 4), w(4)], {}, lambda a, bias: (a + bias)[..., :2] * gelu((a + bias)[..., 2:])),
    "GemmFastGelu": ([x(2, 3), w(3, 4), w(4)], {}, lambda a, b, bias: fast_gelu(a @ b + bias)),
    "GroupNorm": ([x(2, 3, 5, 4), w(4), w(4)], {"groups": 2, "activation": 1}, lambda *a: swish(group_norm(*a))),
    "SkipGroupNorm": (
        [x(2, 3, 5, 4), w(4), w(4), x(2, 4), w(4)],
        {"groups": 2, "activation": 0},
        lambda a, gamma, beta, skip, bias: group_norm(a + skip[:, None, None] + bias, gamma, beta),
    ),
}
SHAPES = {
    "BiasDropout": ([x(2, 3), w(3)], {}, (2, 3)),
    "BiasSoftmax": ([x(2, 3), w(3)], {"is_inner_broadcast": 0}, (2, 3)),
    "Inverse": ([x(2, 3, 3)], {}, (2, 3, 3)),
    "LongformerAttention": ([x(1, 4, 8), w(8, 24), w(24), x(1, 4)], {"num_heads": 2, "window": 2}, (1, 4, 8)),
    "MatMulBnb4": ([x(2, 16), whole(np.uint8, 24), w(3)], {"K": 16, "N": 3, "block_size": 16}, (2, 3)),
    "MoE": ([x(5, 4), x(5, 2), w(2, 8, 4), None, w(2, 4, 8)], {}, (5, 4)),
    "QMoE": ([x(5, 4), x(5, 2), whole(np.uint8, 2, 8, 2), w(2, 8)], {}, (5, 4)),
    "NhwcConv": ([x(1, 6, 5, 2), w(4, 3, 2, 2)], {}, (1, 4, 4, 4)),
    "NhwcFusedConv": ([x(1, 6, 5, 2), w(4, 2, 3, 2)], {}, (1, 4, 4, 4)),
    "RelativePositionBias": ([w(32, 4), np.int64(3), np.int64(5)], {"max_distance": 8}, (1, 4, 3, 5)),
}


def standard_outputs(operator, inputs, outputs, attributes, **limits):
    model, feed = one_node(operator, inputs, outputs, attributes, 17)
    facts = analyze(model)
    for value in model.graph.outputs:
        value.dtype, value.shape = facts.dtype(value), facts.ir_shape(value)
    report = onnxmill.target(model, profile={"extends": "standard", **limits})
    return run_model(model, feed), model, report


@pytest.mark.parametrize("operator", DEFINED)
def test_an_operator_for_gpus_follows_its_definition(operator):
    inputs, attributes, definition = DEFINED[operator]
    (got,), model, _ = standard_outputs(operator, inputs, ["y"], attributes)
    want = definition(*(each.array if isinstance(each, Fed) else each for each in inputs))
    assert model.graph.outputs[0].shape == ir.Shape(want.shape)
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("case", "way"),
    [
        (n_bits("level-4", 4, accuracy_level=4), "blocks-without-rounded-activations"),
        (lstm("no-scan", 2, direction="bidirectional"), "lstm-of-dequantized-weights"),
    ],
)
def test_an_approximate_way_stays_close(case, way):
    expected = run_model(*one_node(*case.values, 17))
    outputs, _, report = standard_outputs(*case.values, forbid_ops=["Scan"])
    assert [each.way for each in report.rebuilt] == [way]
    for got, want in zip(outputs, expected, strict=True):
        assert np.linalg.norm(got - want) < 0.03 * np.linalg.norm(want)


@pytest.mark.parametrize("operator", SHAPES)
def test_the_shape_of_an_operator_that_has_no_standard_form(operator):
    inputs, attributes, shape = SHAPES[operator]
    model, _ = one_node(operator, inputs, ["y"], attributes, 17)
    facts, (output,) = analyze(model), model.graph.outputs
    assert (facts.dtype(output), facts.shape(output)) == (ir.DataType.FLOAT, shape)


def test_every_operator_with_a_shape_rule_has_a_case():
    decorators = re.findall(r"@contrib\((.*?)\)", inspect.getsource(microsoft), re.DOTALL)
    with_rules = set(re.findall(r"[A-Z]\w+", " ".join(decorators)))
    assert len(with_rules) > 50
    assert with_rules - {case.values[0] for case in CASES} - DEFINED.keys() - SHAPES.keys() == set()
