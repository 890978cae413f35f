"""Rules on operators with several outputs, with long lists of attributes, and that only onnxruntime has."""

import onnx_ir as ir
import pytest

import onnxmill
from tests.rules.support import operators, refusal, rewritten, rule
from tests.support.models import assert_same_outputs, floats, op_types, parse

HEADS = "float[n,2,3,4] x, float[n,2,5,4] past"
CACHED = f"""g ({HEADS}) => (float[n,2,3,4] y, float[n,2,8,4] keys, float[n,2,8,4] values) {{
    q = Identity (x) y, keys, values = Attention (q, x, x, "", past, past) }}"""
AGAIN = "Attention(q, k, v, None, pk, pv)"


@pytest.mark.parametrize(
    "replace",
    [f"{AGAIN}[:3]", f"[{AGAIN}, {AGAIN}[1], {AGAIN}[2]]", f"[{AGAIN}[index] for index in [2, 1, 0]][::-1]"],
)
def test_outputs_that_are_asked_for_one_by_one_come_from_one_node(replace):
    model, _ = rewritten(CACHED, rule("*Attention(Identity(q), k, v, None, pk, pv)", replace), opset=23, ir_version=11)
    assert operators(model) == "Attention"


def test_an_optional_output_that_nothing_asks_for_is_left_out():
    text = "g (float[n,2,3,4] x) => (float[n,2,3,3] y) { t = Transpose <perm = [0,1,3,2]> (x) y = MatMul (x, t) }"
    scores = rule("MatMul(x, Transpose(x, perm=[0, 1, 3, 2]))", "Attention(x, x, x, scale=1.0)[3]")
    model, _ = rewritten(text, scores, opset=23, ir_version=11)
    assert [bool(value.name) for value in model.graph[0].outputs] == [True, False, False, True]


@pytest.mark.parametrize("replace", ["[*CLASSIFIER(x, **attrs)]", "[CLASSIFIER(x, **attrs)[i] for i in [0, 1]]"])
def test_a_tree_ensemble_passes_on_its_attributes(replace):
    text = """<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
        g (float[n,1] x) => (int64[n] label, float[n,2] y) { a = Identity (x)
        label, y = ai.onnx.ml.TreeEnsembleClassifier <nodes_falsenodeids = [2,0,0], nodes_featureids = [0,0,0],
            nodes_modes = ["BRANCH_LEQ","LEAF","LEAF"], nodes_nodeids = [0,1,2], nodes_treeids = [0,0,0],
            nodes_truenodeids = [1,0,0], nodes_values = [0.0,1.0,1.0], classlabels_int64s = [0,1], class_ids = [0,1],
            class_nodeids = [1,2], class_treeids = [0,0], class_weights = [1.0,1.0]> (a) }"""
    name = "ai.onnx.ml.TreeEnsembleClassifier"
    model, _ = rewritten(text, rule(f"*{name}(Identity(x), **attrs)", replace.replace("CLASSIFIER", name)))
    assert operators(model) == "TreeEnsembleClassifier"


@pytest.mark.parametrize("attributes", ["", "<epsilon = 0.1, axis = -1, stash_type = 1>"])
def test_an_operator_that_onnxruntime_adds_is_matched_with_its_defaults(attributes):
    text = f"g (float[n,4] x, float[4] g) => (float[n,4] y) {{ y = SimplifiedLayerNormalization {attributes} (x, g) }}"
    model = parse(text, 23, 11)
    standard = rule("SimplifiedLayerNormalization(x, g, epsilon=e)", "RMSNormalization(x, g, epsilon=e)")
    onnxmill.rewrite(model, rules=[standard])
    assert op_types(model) == ["RMSNormalization"]
    assert_same_outputs(parse(text, 23, 11), model, {"x": floats(2, 4) / 100, "g": floats(4)})


def test_such_an_operator_is_checked_like_any_other():
    assert "has no attribute 'eps'" in refusal(rules=[rule("SimplifiedLayerNormalization(x, g, eps=e)", "x")]).message


def test_an_experimental_operator_is_built_only_where_it_exists():
    text, scaled = "g (float[n] x) => (float[n] y) { y = Neg (x) }", [rule("Neg(x)", "Scale(x, scale=-1)")]
    old = parse(text, 9)
    onnxmill.rewrite(old, rules=scaled)
    assert old.graph[0].attributes["scale"].type is ir.AttributeType.FLOAT
    assert_same_outputs(parse(text, 9), old, {"x": floats(3)})
    with pytest.raises(onnxmill.Error, match="is gone at opset 13"):
        onnxmill.rewrite(parse(text, 13), rules=scaled)
