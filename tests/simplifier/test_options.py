"""`skip`, `keep`, and what a quantization annotation names."""

import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.graph.keeping import QUANTIZATION_ANNOTATION
from onnxmill.graph.lookup import values_by_name
from onnxmill.steps.simplify import PASSES, Simplify
from tests.simplifier.support import operators
from tests.support.models import assert_same_outputs, assert_valid, floats, parse

EVERYTHING = """<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
g (float[n,2] x) => (float[?,?] y, float[?,?,?,?] z)
<float[2,2] w = {1,2,3,4}, float[2,2] twin = {1,2,3,4}, bool yes = {1}, int64 first = {0}, int64[1] one = {1},
 float[1,1,2] wi = {1,2}, float[1,1,1] wr = {3}, float[1,1,1] h = {0}> {
    four = Constant <value_float = 4.0> ()  two = Sqrt (four)
    product = MatMul (x, w)  biased = Add (product, two)  other = MatMul (biased, twin)
    a = Cos (other)  b = Cos (other)  c = Identity (b)  d = Sub (a, c)
    s = Shape (x)  t = Gather (s, one)  r = Shape <end = 1> (x)  target = Concat <axis = 0> (r, one, t)
    e = Reshape (x, target)  z = RNN <hidden_size = 1> (e, wi, wr, , , h)
    items = SequenceConstruct (d, x)  f = SequenceAt (items, first)
    y = If (yes) <then_branch = p () => (float[?,?] u) { i = Neg (f) j = Neg (i) u = Abs (j) },
                  else_branch = q () => (float[?,?] v) { v = Neg (f) }>
}"""
TRACES = {
    "fold_constants": lambda model: "Sqrt" in operators(model),
    "resolve_shapes": lambda model: "Shape" in operators(model),
    "inline_branches": lambda model: "If" in operators(model),
    "remove_sequences": lambda model: "SequenceAt" in operators(model),
    "remove_states": lambda model: "h" in model.graph.initializers,
    "merge_nodes": lambda model: operators(model).count("Cos") == 2,
    "merge_weights": lambda model: "twin" in model.graph.initializers,
    "remove_imports": lambda model: "ai.onnx.ml" in model.opset_imports,
    "cleanup": lambda model: "Identity" in operators(model),
    "fuse": lambda model: "Gemm" not in operators(model),
}


def simplify_checked(text, feed, **options):
    model = parse(text)
    Simplify(**options).check(model, onnxmill.simplify(model, **options))
    assert_valid(model)
    assert_same_outputs(parse(text), model, feed)
    return model


@pytest.mark.parametrize("name", [None, *TRACES])
def test_a_skipped_pass_alone_leaves_its_work(name):
    model = simplify_checked(EVERYTHING, {"x": floats(3, 2)}, skip=[name] if name else [])
    assert {each for each, is_left in TRACES.items() if is_left(model)} - {"resolve_shapes"} <= {name}
    assert TRACES[name](model) if name else not TRACES["resolve_shapes"](model)


def test_with_every_pass_skipped_nothing_changes():
    assert not onnxmill.simplify(parse(EVERYTHING), skip=PASSES).changed


def test_one_rule_can_be_skipped_and_a_misspelt_name_is_refused():
    report = onnxmill.simplify(parse(EVERYTHING), skip=["drop-identity"])
    assert "drop-identity" not in report.rules and "drop-double-negation" in report.rules
    with pytest.raises(onnxmill.Error, match="Did you mean 'fold_constants'"):
        onnxmill.Pipeline.parse({"steps": [{"type": "simplify", "skip": ["fold_constant"]}]})


@pytest.mark.parametrize("name", ["product", "b", "c", "two", "four", "twin", "target", "items", "h", "i", "j", "v"])
def test_a_kept_tensor_survives(name):
    model = simplify_checked(EVERYTHING, {"x": floats(3, 2)}, keep=[name])
    assert name in values_by_name(model.graph)
    assert [value.name for value in model.graph.outputs] == ["y", "z"]
    assert len(operators(model)) < len(operators(parse(EVERYTHING)))


def test_keep_takes_globs_and_reports_what_is_missing():
    model = parse(EVERYTHING)
    report = onnxmill.simplify(model, keep=["pro*", "absent"], missing="ignore")
    assert "product" in values_by_name(model.graph) and report.warnings == ["The model has no tensor 'absent'."]
    with pytest.raises(onnxmill.Error, match="Did you mean 'product'"):
        onnxmill.simplify(parse(EVERYTHING), keep=["prodcut"])


def annotated():
    model = parse("""g (float[2] x) => (float[2] y) <float s = {0.5}, float equal = {0.5}, float idle = {3}> {
        a = Neg (x)  b = Neg (a)  y = Mul (b, equal)  dead = Cos (x) }""")
    values = values_by_name(model.graph)
    for name, scale in {"a": "s", "dead": "idle"}.items():
        values[name][0].meta[QUANTIZATION_ANNOTATION] = {"SCALE_TENSOR": scale}
    return model


@pytest.mark.parametrize("edit", [onnxmill.simplify, lambda model: onnxmill.extract(model, outputs=["b"])])
def test_a_quantization_annotation_keeps_its_tensor_and_its_scale(edit):
    edit(model := annotated())
    graph = ir.to_proto(model).graph
    (note,) = graph.quantization_annotation
    assert (note.tensor_name, note.quant_parameter_tensor_names[0].value) == ("a", "s")
    assert {tensor.name for tensor in graph.initializer} - {"equal"} == {"s"}
