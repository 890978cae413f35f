import tracemalloc

import numpy as np
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.inspection.difference import ModelDiff, diff_models
from tests.support.models import parse, write
from tests.support.zoo import zoo_path

BASE = """g (float[n,2] x, float[n,2] z) => (float[n,2] y) <float[2] w = {1, 2}> {
    a = Mul(x, w)
    b = LeakyRelu<alpha = 0.5>(a)
    y = Add(b, z)
}"""


@pytest.fixture
def diff(tmp_path):
    def diff(before, after):
        models = [parse(side) if isinstance(side, str) else side for side in (before, after)]
        return diff_models(write(models[0], tmp_path / "a.onnx"), write(models[1], tmp_path / "b.onnx"))

    return diff


def brief(changes):
    return [(change.name, change.before, change.after) for change in changes]


def test_where_the_weights_lie_makes_no_difference(tmp_path):
    onnxmill.save(onnxmill.load(zoo_path("vit_op18")), tmp_path / "b.onnx", weights="external")
    assert diff_models(zoo_path("vit_op18"), tmp_path / "b.onnx").same


def test_interface(diff):
    found = diff(BASE, BASE.replace("float[n,2] x, float[n,2] z", "float[n,2] z, float[3,2] x, bool c"))
    assert [(c.name, c.before and c.before.shape, c.after.shape) for c in found.inputs] == [
        ("x", ["n", 2], [3, 2]),
        ("c", None, []),
    ]
    assert brief(found.properties) == [("order of inputs", "x, z", "z, x")]
    assert not found.same and not found.outputs and not found.nodes


def test_opsets_and_metadata(diff):
    after = parse(BASE, opset=17)
    after.metadata_props["licence"] = "MIT"
    assert brief(diff(BASE, after).properties) == [("opset ai.onnx", "18", "17"), ("metadata licence", None, "MIT")]


def test_nodes_and_operators(diff):
    found = diff(BASE, BASE.replace("0.5>(a)", "0.25>(c)").replace("a = Mul", "c = Div"))
    assert brief(found.operators) == [("Mul", 1, None), ("Div", None, 1)]
    assert [(c.name, bool(c.before), bool(c.after), c.aspects) for c in found.nodes] == [
        ("a", True, False, []),
        ("b", True, True, ["inputs", "attribute alpha"]),
        ("c", False, True, []),
    ]
    assert found.nodes[1].after.attributes == {"alpha": "0.25"}
    assert ModelDiff.model_validate_json(found.model_dump_json()) == found


def test_a_named_node_is_followed_when_its_output_is_renamed(diff):
    named = BASE.replace("a = Mul", "[scale] a = Mul")
    found = diff(named, named.replace(" a =", " c =").replace("(a)", "(c)"))
    assert [(change.name, change.aspects) for change in found.nodes] == [("c", ["outputs"]), ("b", ["inputs"])]


def test_a_change_inside_a_branch_is_placed_there(diff):
    text = """g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] r) { r = Relu(x) },
                   else_branch = e () => (float[2] r) { r = Abs(x) }>
    }"""
    (change,) = diff(text, text.replace("Abs", "Neg")).nodes
    assert (change.scope, change.name, change.aspects) == ("y/else_branch", "r", ["operator"])


@pytest.mark.parametrize(("weights", "distance"), [("{1, 2.5}", 0.5), ("{1, nan}", None)])
def test_a_changed_weight(diff, weights, distance):
    (change,) = diff(BASE, BASE.replace("{1, 2}", weights)).weights
    assert (change.name, change.renamed, change.largest_difference) == ("w", False, distance)


def test_a_renamed_weight(diff):
    (change,) = diff(BASE, BASE.replace("w", "v")).weights
    assert (change.before.name, change.after.name, change.renamed) == ("w", "v", True)


def test_strings(diff):
    text = 'g () => (string[2] y) <string[2] s = {"a", "bc"}> { y = Identity(s) }'
    (change,) = diff(text, text.replace('"a", "bc"', '"ab", "c"')).weights
    assert (change.after.bytes, change.largest_difference) == (3, None)


def test_annotations(diff):
    after = parse(BASE)
    onnxmill.infer_shapes(after)
    found = diff(BASE, after)
    assert [(change.name, change.after.shape) for change in found.annotations] == [("a", ["n", 2]), ("b", ["n", 2])]


def test_weights_are_streamed(tmp_path):
    weights = np.zeros(2**24, np.float32)
    for name, last in (("a", 0), ("b", 3)):
        model, weights[-1] = parse(BASE), last
        model.graph.initializers["w"].const_value = ir.tensor(weights, name="w")
        onnxmill.save(model, tmp_path / f"{name}.onnx")
    tracemalloc.start()
    (change,) = diff_models(tmp_path / "a.onnx", tmp_path / "b.onnx").weights
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert change.largest_difference == 3
    assert peak < weights.nbytes / 4
