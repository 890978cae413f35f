import numpy as np
import onnx_ir as ir
import pytest

import onnxmill
from tests.support.models import assert_valid, case, floats, op_types, parse, run_model, shape_of


def names(values):
    return [value.name for value in values]


def f32(*values):
    return np.float32(values)


def extracted(name):
    model, options, feeds = case(name)
    onnxmill.extract(model, **options)
    assert_valid(model)
    return model, feeds


def refusal(model, code, **options):
    before = ir.to_proto(model)
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.extract(model, **options)
    assert (caught.value.code, caught.value.step) == (code, "extract")
    assert ir.to_proto(model) == before
    return caught.value.message


def test_values_that_a_branch_captures_are_kept():
    model, feeds = extracted("extract_if_captures_node")
    assert op_types(model) == ["Add", "If"]
    assert [run_model(model, feed)[0].tolist() for feed in feeds] == [[12, 24], [-2, -4]]


def test_one_output_of_a_split_becomes_an_input():
    model, _ = extracted("extract_cut_one_split_output")
    assert (names(model.graph.inputs), op_types(model)) == (["x", "left"], ["Split", "Sub"])
    assert run_model(model, {"x": f32(5, 7, 1, 2), "left": f32(5, 7)})[0].tolist() == [4, 5]
    assert run_model(model, {"x": f32(5, 7, 1, 2), "left": f32(0, 0)})[0].tolist() == [-1, -2]


def test_unnamed_nodes_and_the_order_asked():
    model, _ = extracted("extract_unnamed_order")
    assert op_types(model) == ["Sub", "Mul"]
    assert (names(model.graph.inputs), names(model.graph.outputs)) == (["zeta", "alpha"], ["wide", "both"])
    assert [out.tolist() for out in run_model(model, {"zeta": f32(3, 4), "alpha": f32(1, 1)})] == [[2, 3], [6, 12]]


def test_a_new_input_gets_its_symbolic_shape():
    model, _ = extracted("extract_after_computed_reshape")
    assert shape_of(model, "cube") == ["n", 2, 3]
    assert run_model(model, {"cube": floats(5, 2, 3)})[0].shape == (5, 2, 3)
    assert not model.graph.initializers


def test_a_cut_after_a_contrib_operator():
    model, _ = extracted("extract_after_contrib_op")
    assert shape_of(model, "act") == ["n", 2]
    np.testing.assert_array_equal(run_model(model, {"act": floats(3, 2)})[0], -floats(3, 2))


def test_a_cut_inside_a_branch():
    model, _ = extracted("extract_inside_branch")
    assert op_types(model) == ["Sqrt"]
    assert run_model(model, {"inner": f32(4, 9)})[0].tolist() == [2, 3]


NESTED = """
g (int64 turns, bool flag, float[n] x) => (float[n] y, float[n] other) <float[1] bump = {10}, float[1] spare = {1}> {
  twice = Add (x, x)
  looped = Loop (turns, flag, x) <body = turn (int64 i, bool go, float[n] state) => (bool more, float[n] next) {
    more = Identity (go)
    next = If (go) <then_branch = yes () => (float[n] same) <float[1] half = {0.5}> {
      sum = Sum (state, twice, bump)
      same = Mul (sum, half)
    }, else_branch = no () => (float[n] same) {
      same = Neg (state)
    }>
  }>
  y = Relu (looped)
  other = Add (x, spare)
}
"""


def test_captures_at_any_depth_and_only_the_weights_that_are_used():
    model = parse(NESTED)
    onnxmill.extract(model, outputs=["looped"])
    assert_valid(model)
    assert (op_types(model), list(model.graph.initializers)) == (["Add", "Loop"], ["bump"])
    feed = {"turns": np.array(1), "flag": np.array(True), "x": f32(2)}
    assert run_model(model, feed)[0].tolist() == [8]


def test_a_captured_value_becomes_an_input():
    model = parse(NESTED)
    onnxmill.extract(model, inputs=["twice", "x", "flag", "turns"], outputs=["y"])
    assert_valid(model)
    feed = {"turns": np.array(1), "flag": np.array(True), "x": f32(2), "twice": f32(100)}
    assert run_model(model, feed)[0].tolist() == [56]


def test_a_cut_deep_inside_a_loop_brings_what_it_reads_from_outside():
    model = parse(NESTED)
    onnxmill.extract(model, inputs=["x", "state"], outputs=["sum", "same"])
    assert_valid(model)
    assert op_types(model) == ["Add", "Sum", "Mul"]
    assert [out.tolist() for out in run_model(model, {"x": f32(2), "state": f32(6)})] == [[20], [10]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"outputs": ["same"]}, "2 sub-graphs"),
        ({"inputs": ["sum"]}, "exists only inside the If node"),
        ({"outputs": ["sum", "y"]}, "two jobs"),
        ({"inputs": ["twice"], "outputs": ["y"]}, "also need 'turns', 'flag', 'x'"),
    ],
)
def test_a_cut_that_cannot_stand_alone_says_why(options, cause):
    assert cause in refusal(parse(NESTED), "invalid_cut", **options)


def test_an_open_cut_also_names_the_nearest_tensors_that_would_close_it():
    model = parse("g (float[2] a, float[2] b) => (float[2] y) { p = Abs (a) q = Neg (b) y = Add (p, q) }")
    assert "need 'b'. Add to `inputs` what is lacking, or else 'q'" in refusal(model, "invalid_cut", inputs=["p"])


def test_an_unknown_tensor_names_its_nearest_matches():
    assert "Did you mean 'looped'" in refusal(parse(NESTED), "unknown_name", outputs=["loped"])
    report = onnxmill.extract(parse(NESTED), outputs=["loped", "other"], missing="ignore")
    assert (report.inputs, report.outputs, len(report.warnings)) == (["x"], ["other"], 1)


def test_only_the_functions_that_are_called_stay():
    text = """
    <ir_version: 8, opset_import: ["" : 18, "kit" : 1]>
    g (float[2] x) => (float[2] y) { a = kit.Outer (x) y = kit.Last (a) }
    <domain: "kit", opset_import: ["kit" : 1]> Outer (t) => (u) { u = kit.Inner (t) }
    <domain: "kit", opset_import: ["" : 18]> Inner (t) => (hidden) { hidden = Neg (t) }
    <domain: "kit", opset_import: ["" : 18]> Last (t) => (u) { u = Abs (t) }
    """
    assert "local to the function 'Inner'" in refusal(parse(text), "invalid_cut", outputs=["hidden"])
    model = parse(text)
    onnxmill.extract(model, outputs=["a"])
    assert [function.name for function in model.functions.values()] == ["Outer", "Inner"]
    assert run_model(model, {"x": f32(1, 2)})[0].tolist() == [-1, -2]


UNKNOWN = """
<ir_version: 8, opset_import: ["" : 18, "mine" : 1]>
g (float[n] x) => (float[?,?] y) { a = mine.Mystery (x) b = Concat <axis = 1> (a, a) y = Neg (b) }
"""


def test_what_cannot_be_inferred_comes_from_the_request():
    assert "types: {'a': float32}" in refusal(parse(UNKNOWN), "invalid_cut", inputs=["a"], outputs=["b"])
    model = parse(UNKNOWN)
    onnxmill.extract(model, inputs=["a"], outputs=["b"], types={"a": "float32"}, shapes={"a": [1, "frames"]})
    assert_valid(model)
    assert shape_of(model, "b") == [1, "2*frames"]


def test_a_request_that_contradicts_the_graph_is_refused():
    assert "contradicts" in refusal(parse(NESTED), "shape_conflict", outputs=["twice"], shapes={"twice": [1, 2]})
    assert "float32" in refusal(parse(NESTED), "shape_conflict", outputs=["twice"], types={"twice": "int64"})


@pytest.mark.parametrize("ir_version", [3, 8])
def test_initializers_that_are_also_inputs_stay_so(ir_version):
    text = """g (float[1] x, float[1] w, float[1] v) => (float[1] y) <float[1] w = {2}, float[1] v = {3}>
    { a = Mul (x, v) y = Mul (a, w) }"""
    model = parse(text, opset=8, ir_version=ir_version)
    onnxmill.extract(model, inputs=["a"])
    assert_valid(model)
    assert names(model.graph.inputs) == ["a", "w"]
    assert run_model(model, {"a": f32(5)})[0].tolist() == [10]


def test_a_weight_can_become_an_input():
    model = parse(NESTED)
    onnxmill.extract(model, inputs=["spare", "x"], outputs=["other"])
    assert not model.graph.initializers
    assert run_model(model, {"x": f32(1), "spare": f32(4)})[0].tolist() == [5]


def test_a_chain_of_100_000_nodes():
    body = "\n".join(f"v{index + 1} = Neg (v{index})" for index in range(100_000))
    model = parse(f"g (float[n] v0) => (float[n] v100000) {{ {body} }}")
    report = onnxmill.extract(model, inputs=["v1"], outputs=["v99999"])
    assert report.nodes_kept == len(model.graph) == 99_998
    assert shape_of(model, "v99999") == ["n"]
