"""Merging, branches, loops and functions."""

import numpy as np
import pytest

import onnxmill
from onnxmill.graph.walk import all_graphs
from tests.simplifier.support import operators, simplified
from tests.support.models import floats, parse

X = {"x": floats(2)}
EITHER = [X | {"c": np.array(truth)} for truth in (True, False)]


def branches(then, otherwise, outputs="float[2] r"):
    return f"<then_branch = t () => ({outputs}) {then}, else_branch = e () => ({outputs}) {otherwise}>"


def weight_count(model):
    return sum(len(graph.initializers) for graph in all_graphs(model))


def test_equal_nodes_merge_and_others_do_not():
    text = """g (float[2] x) => (float[2] y) <float k = {3}, float j = {3}> {
        a = Mul(x, k) b = Mul(x, j) c = Elu<alpha = 2.0>(a) d = Elu<alpha = 2.0>(b) e = Elu(b) y = Sum(c, d, e)
    }"""
    assert operators(simplified(text, X)) == ["Mul", "Elu", "Elu", "Sum"]


def test_equal_outputs_keep_both_names():
    model = simplified("g (float[2] x) => (float[2] y, float[2] z) { y = Exp(x) z = Exp(x) }", X)
    assert operators(model) == ["Exp", "Identity"]


def test_constants_merge_by_their_bits():
    text = """g (float[2] x) => (float[2] y, float[2] z) <float a = {0.0}, float b = {-0.0}> {
        y = Div(x, a) z = Div(x, b)
    }"""
    assert weight_count(simplified(text, X)) == 2


def test_large_weights_merge_only_if_equal_to_the_end():
    weights = {name: floats(2000) for name in "abc"}
    weights["c"][-1] += 1
    text = "g (float[1] x, float[2000] a, float[2000] b, float[2000] c) => (float[2000] y) { y = Sum(x, a, b, c) }"
    assert list(simplified(text, {"x": floats(1)}, weights=weights).graph.initializers) == ["a", "c"]


def test_a_large_weight_of_both_branches_moves_out():
    weight = "<float[300] w = {" + ", ".join(map(str, range(300))) + "}>"
    arms = branches(f"{weight} {{ r = Add(x, w) }}", f"{weight} {{ r = Mul(x, w) }}", "float[300] r")
    text = f"g (float[1] x, bool c) => (float[300] y) {{ y = If(c) {arms} }}"
    model = simplified(text, *(feed | {"x": floats(1)} for feed in EITHER))
    assert weight_count(model) == len(model.graph.initializers) == 1


def test_a_branch_reuses_outer_values_but_not_its_sibling_s():
    arms = branches("{ e = Exp(x) s = Sin(x) r = Add(e, s) }", "{ s = Sin(x) r = Neg(s) }")
    text = f"g (float[2] x, bool c) => (float[2] y) {{ a = Exp(x) i = If(c) {arms} b = Sin(x) y = Sum(a, i, b) }}"
    left = operators(simplified(text, *EITHER))
    assert (left.count("Exp"), left.count("Sin")) == (1, 3)


@pytest.mark.parametrize("header", [{}, {"opset": 13, "ir_version": 7}])
@pytest.mark.parametrize(("rank", "left"), [(1, ["Add", "Neg"]), (2, ["Abs"])])
def test_an_if_on_a_known_size_is_inlined(rank, left, header):
    arms = branches("<float[2] w = {1, 2}> { a = Add(x, w) r = Neg(a) }", "{ r = Abs(x) }")
    text = f"""g (float[2] x) => (float[2] y) <int64 rank = {{{rank}}}> {{
        s = Shape(x) n = Size(s) c = Equal(n, rank) y = If(c) {arms}
    }}"""
    assert operators(simplified(text, X, **header)) == left


def test_inlined_branches_may_share_names_and_results():
    arms = branches("<float k = {2}> { [n] a = Mul(x, k) r = Sin(a) }", "{ r = Abs(x) }")
    nested = branches(f"{{ r = If(yes) {arms.replace(' r', ' q').replace('Sin', 'Cos')} }}", "{ r = Abs(x) }")
    pair = branches(
        "{ a = Exp(x) r = Identity(a) s = Identity(a) }", "{ r = Abs(x) s = Abs(x) }", "float[2] r, float[2] s"
    )
    text = f"""g (float[2] x) => (float[2] y, float[2] u, float[2] v) <bool yes = {{1}}> {{
        i = If(yes) {arms} j = If(yes) {nested} u, v = If(yes) {pair} [n] a = Add(i, j) y = Neg(a)
    }}"""
    assert sorted(operators(simplified(text, X))) == ["Add", "Cos", "Exp", "Identity", "Mul", "Neg", "Sin"]


def test_a_lifted_constant_does_not_clash_with_a_name_in_an_earlier_branch():
    arms = branches("{ k = Exp(x) r = Neg(k) }", "{ r = Abs(x) }")
    text = f"""g (float[2] x, bool c) => (float[2] y) {{
        i = If(c) {arms} k = Constant<value_float = 3.0>() y = Mul(i, k)
    }}"""
    assert list(simplified(text).graph.initializers) == ["k"]


def test_an_unused_output_of_an_if_takes_its_nodes_with_it():
    arms = branches("{ r = Exp(x) s = Sin(x) }", "{ r = Cos(x) s = Neg(x) }", "float[2] r, float[2] s")
    model = simplified(f"g (float[2] x, bool c) => (float[2] y) {{ idle, y = If(c) {arms} }}", *EITHER)
    assert sorted(operators(model)) == ["If", "Neg", "Sin"]


def test_a_loop_body_is_simplified_but_its_state_is_no_constant():
    text = """g (int64 n) => (float[?] y, int64[?,1] lengths) <float[1] start = {1}, float four = {4}> {
        y, idle, lengths = Loop(n, "", start) <body = b (int64 i, bool go, float[?] state)
                => (bool on, float[?] next, float waste, int64[1] length) {
            on = Identity(go) two = Sqrt(four) scaled = Mul(state, two) same = Identity(scaled)
            next = Concat<axis = 0>(state, same) waste = Cast<to = 1>(i) length = Shape(state)
        }>
    }"""
    model = simplified(text, {"n": np.array(1)}, {"n": np.array(3)})
    assert operators(model) == ["Loop", "Identity", "Mul", "Concat", "Shape"]


def test_a_scan_body_is_simplified():
    text = """g (float[n,2,3] x) => (float[n,6] y) {
        y = Scan(x) <num_scan_inputs = 1, body = b (float[2,3] item) => (float[6] flat) {
            size = Size(item) axes = Constant<value_ints = [0]>() target = Unsqueeze(size, axes)
            flat = Reshape(item, target)
        }>
    }"""
    assert operators(simplified(text, {"x": floats(4, 2, 3)})) == ["Scan", "Reshape"]


FUNCTIONS = """<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
    g (float[2] x, float[3] z) => (float[2] y, float[3] w) { %s }
    <domain: "local", opset_import: ["" : 18]> F <gain> (p) => (q) { %s }"""


def test_a_function_is_simplified_only_by_what_holds_at_every_call():
    body = """four = Constant<value_float = 4.0>() two = Sqrt(four) k = Constant<value_float: float = @gain>()
        n = Size(p) f = Cast<to = 1>(n) same = Identity(p) q = Sum(same, two, k, f)"""
    text = FUNCTIONS % ("y = local.F<gain = 2.0>(x) w = local.F<gain = 5.0>(z)", body)
    assert operators(simplified(text, X | {"z": floats(3)})) == ["F", "F", "Size", "Cast", "Sum"]


@pytest.mark.parametrize(("operator", "calls"), [("Exp", 1), ("RandomNormalLike", 2)])
def test_calls_merge_unless_the_function_is_random(operator, calls):
    text = FUNCTIONS % ("a = local.F(x) b = local.F(x) y = Add(a, b) w = Neg(z)", f"q = {operator}(p)")
    assert operators(simplified(text)).count("F") == calls


def test_nodes_of_other_domains_are_neither_folded_nor_merged():
    text = """<ir_version: 8, opset_import: ["" : 18, "my" : 1]>
        g () => (float[2] y) <float[2] w = {1, 2}> { a = my.Identity(w) b = my.Identity(w) y = Add(a, b) }"""
    assert operators(simplified(text)) == ["Identity", "Identity", "Add"]


def test_descriptions_are_kept():
    model = parse(f"""g (float[2] x) => (float[2] y) <bool yes = {{1}}> {{
        k = Constant<value_float = 3.0>() y = If(yes) {branches("{ r = Mul(x, k) }", "{ r = Abs(x) }")}
    }}""")
    product = model.graph[1].attributes["then_branch"].as_graph()[0]
    described = [model, model.graph, model.graph.inputs[0], model.graph.outputs[0], model.graph[0], product]
    for index, part in enumerate([*described, model.graph[1]]):
        part.doc_string = part.metadata_props["note"] = str(index)
    onnxmill.simplify(model)
    graph = model.graph
    kept = [model, graph, graph.inputs[0], graph.outputs[0], graph.initializers["k"], graph[0]]
    assert [(part.doc_string, part.metadata_props["note"]) for part in kept] == [(str(i), str(i)) for i in range(6)]
