"""What the graph proves, and where that holds: branches, loops and functions."""

import numpy as np
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.core.errors import LimitExceeded
from onnxmill.graph.editor import Editor
from onnxmill.graph.origin import Origin
from onnxmill.graph.walk import all_graphs, defined_values
from onnxmill.shapes.analysis import analyze
from onnxmill.shapes.sizes import symbol
from tests.support.models import assert_same_outputs, assert_valid, floats, parse, shape_of

LOCAL = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'
FUNCTION = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'


def shapes(text):
    model = parse(text)
    facts = analyze(model)
    return {value.name: str(facts.ir_shape(value)) for graph in all_graphs(model) for value in defined_values(graph)}


@pytest.mark.parametrize(("times", "over", "size"), [(3, 2, "(3*n)//2"), (256, 1, "256*n"), (441, 160, "unk_1")])
def test_a_size_that_float32_would_round_is_not_claimed(times, over, size):
    """At n = 38,199, float32 makes 441*n/160 one more than it is."""
    found = shapes(f"""g (float[n] x) => (float[] y) <float a = {{{times}}}, float b = {{{over}}}> {{
        s = Shape (x)  f = Cast <to = 1> (s)  m = Mul (f, a)  d = Div (m, b)  i = Cast <to = 7> (d)
        y = ConstantOfShape (i)
    }}""")
    assert found["y"] == f"[{size}]"


CACHE = """g (float[past,4] old, float[seq,4] new, float[2,total] mask) => (float[] y) {
    all = Concat <axis = 0> (old, new)
    y = MatMul (mask, all)
}"""


def test_forced_equalities_are_listed_and_used():
    model = parse(CACHE)
    facts = analyze(model)
    assert [(item.node.op_type, str(item.left), str(item.right)) for item in facts.equalities] == [
        ("MatMul", "total", "past + seq")
    ]
    assert facts.shape(model.graph.inputs[2]) == (2, symbol("past") + symbol("seq"))
    assert facts.at_most(symbol("seq"), symbol("total"))
    assert not facts.at_most(symbol("seq"), symbol("past"))


@pytest.mark.parametrize(("total", "clashes"), [(5, []), (6, [(6, 5)])])
def test_supposed_sizes_that_do_not_fit_are_listed(total, clashes):
    facts = analyze(parse(CACHE), sizes={"past": 2, "seq": 3, "total": total})
    assert [(item.left, item.right) for item in facts.contradictions] == clashes


def test_a_cautious_analysis_assumes_nothing_and_ties_no_inputs():
    model = parse("""g (float[a,b] x, float[n] w, float[k,3] v) => (float[] y, float[] z, float[] t)
        <int64[1] rest = {-1}, int64[2] fixed = {2,3}> {
        s = Shape (w) target = Concat <axis = 0> (s, rest) y = Reshape (x, target)
        own = Shape (x) z = Reshape (x, own)
        t = Reshape (v, fixed)
    }""")
    values = [*model.graph.outputs[:2], model.graph.inputs[2]]
    assert [str(analyze(model).shape(value)[0]) for value in values] == ["n", "a", "2"]
    assert [str(analyze(model, cautious=True).shape(value)[0]) for value in values] == ["unk_1", "a", "k"]


def test_a_node_that_no_output_needs_proves_nothing():
    text = "g (float[n] x, float[4] w) => (float[] %s) { dot = MatMul (x, w) y = Relu (x) }"
    assert shapes(text % "y")["y"] == "[n]"
    assert shapes(text % "y, float[] dot")["y"] == "[4]"


def test_a_branch_proves_things_only_inside_itself():
    found = shapes("""g (bool c, float[n] x, float[4] w) => (float[] y, float[] after) {
        y = If (c) <
            then_branch = t () => (float[] a) { inner = Relu (x) dot = MatMul (inner, w) a = Mul (x, dot) },
            else_branch = e () => (float[] b) { b = Neg (x) }>
        after = Relu (x)
    }""")
    assert [found[name] for name in ("inner", "b", "y", "after")] == ["[4]", "[n]", "[unk_1]", "[n]"]


def test_a_branch_that_finds_a_tensor_empty_does_not_make_it_a_constant():
    model = parse("""g (bool c, int64[n] x, int64[0] none) => (int64[] y) {
        y = If (c) <
            then_branch = t () => (int64[] a) { dot = MatMul (x, none) same = Identity (x) a = Add (same, dot) },
            else_branch = e () => (int64[] b) { b = Neg (x) }>
    }""")
    assert analyze(model).constant(model.graph.inputs[1]) is None


def test_a_branch_that_is_never_taken_does_not_make_the_model_unloadable():
    text = """g (float[n,3] x) => (float[?,?] y) <int64[1] one = {1}, int64[1] rest = {-1}> {
        rows = Shape <end = 1> (x)
        target = Concat <axis = 0> (rows, rest)
        h = Reshape (x, target)
        width = Shape <start = 1> (h)
        single = Equal (width, one)
        y = If (single) <
            then_branch = t () => (float[] a) { a = Squeeze (h, one) },
            else_branch = e () => (float[] b) { b = Identity (h) }>
    }"""
    model = parse(text)
    report = onnxmill.infer_shapes(model, policy="strict")
    assert shape_of(model, "y") == ["n", 3]
    assert "Squeeze" in report.warnings[0]
    assert_valid(model)
    assert_same_outputs(parse(text), model, {"x": floats(2, 3)})


GROWING = """g (float[n,2] x, float[m,2] w, bool flag) => (float[] y, float[] ys) <int64 four = {4}> {
    count = Size (w)
    y, ys = Loop (%s, "", x) <body = turn (int64 i, bool go, float[] old) => (bool more, float[] new, float[] item) {
        more = Identity (%s)
        new = Concat <axis = 0> (old, w)
        item = Neg (w)
    }>
}"""


@pytest.mark.parametrize(
    ("limit", "condition", "state", "stack"),
    [
        ("four", "go", "[4*m + n,2]", "[4,m,2]"),
        ("four", "flag", "[m*unk_1 + n,2]", "[unk_1,m,2]"),
        ("count", "go", "[2*m*m + n,2]", "[2*m,unk_1,2]"),
    ],
)
def test_state_that_grows(limit, condition, state, stack):
    found = shapes(GROWING % (limit, condition))
    assert (found["y"], found["ys"]) == (state, stack)


def test_a_sequence_that_a_loop_fills():
    found = shapes("""g (float[n,2] x) => (float[] y) <int64 three = {3}> {
        empty = SequenceEmpty ()
        full = Loop (three, "", empty) <
            body = turn (int64 i, bool go, seq(float[]) old) => (bool more, seq(float[]) new) {
            more = Identity (go)
            new = SequenceInsert (old, x)
        }>
        y = ConcatFromSequence <axis = 0> (full)
    }""")
    assert found["y"] == "[3*n,2]"


TWO_CALLS = f"""{LOCAL} g (float[n,2] x, float[m,2] w) => (float[?,?] y, float[?,?] z) {{
    y = local.Twice <along = 0> (x)
    z = local.Twice <along = 1> (w)
}}
{FUNCTION} Twice <along> (a) => (b) {{ h = Relu (a) b = Concat <axis: int = @along> (h, h) }}"""


def test_each_call_is_exact_and_the_body_gets_what_holds_at_all_of_them():
    model = parse(TWO_CALLS)
    onnxmill.infer_shapes(model)
    assert [shape_of(model, name) for name in "yz"] == [["2*n", 2], ["m", 4]]
    (function,) = model.functions.values()
    assert [str(node.outputs[0].shape) for node in function] == ["[None,2]", "[None,None]"]
    assert_valid(model)
    assert_same_outputs(parse(TWO_CALLS), model, {"x": floats(3, 2), "w": floats(5, 2)})


def test_a_functions_defaults_absent_inputs_and_constants():
    found = shapes(f"""{LOCAL} g (float[n,6] x) => (float[] y) {{ y = local.Fold (x) }}
        {FUNCTION} Fold <target: ints = [-1, 3]> (a, axes) => (b) {{
            t = Constant <value_ints: ints = @target> ()
            h = Reshape (a, t)
            s = ReduceSum (h, axes)
            b = Add (h, s)
        }}""")
    assert (found["s"], found["y"]) == ("[1,1]", "[2*n,3]")


def test_new_nodes_are_inferred_and_teach_nothing():
    model = parse("g (float[n] x) => (float[] y) { y = Relu (x) }")
    facts = analyze(model)
    builder = Editor(model, on_new_node=facts.add).at(model.graph[0], Origin("test"))
    x = model.graph.inputs[0]
    assert facts.shape(builder.op("MatMul", x, builder.constant(np.ones((4, 2), np.float32)))) == (2,)
    assert facts.elements(builder.op("Add", builder.op("Shape", x), builder.constant(1))).tolist() == [symbol("n") + 1]
    assert facts.shape(x) == (symbol("n"),)


def test_a_function_that_calls_itself_is_refused():
    model = parse(
        f"{LOCAL} g (float[n] x) => (float[] y) {{ y = local.F (x) }} {FUNCTION} F (a) => (b) {{ b = local.F (a) }}"
    )
    with pytest.raises(LimitExceeded, match="nest"):
        analyze(model)


def test_functions_that_unfold_without_bound_are_refused():
    levels = [f"{FUNCTION} F{i} (a) => (b) {{ h = local.F{i + 1} (a) b = local.F{i + 1} (h) }}" for i in range(40)]
    text = f"{LOCAL} g (float[n] x) => (float[] y) {{ y = local.F0 (x) }} {' '.join(levels)}"
    with pytest.raises(LimitExceeded, match="unfold"):
        analyze(parse(f"{text} {FUNCTION} F40 (a) => (b) {{ b = Relu (a) }}"))


@pytest.mark.parametrize("step", ["Mul (v{0}, v{0})", "Add (v{0}, v{0})", "Mod (w, v{0})", "Div (v{0}, w)"])
def test_sizes_stay_short_however_long_the_arithmetic(step):
    chain = " ".join(f"u{i} = {step.format(i)} v{i + 1} = Add (u{i}, w)" for i in range(200))
    found = shapes(f"""g (float[n] x, float[m] z) => (float[] y) {{
        v0 = Shape (x) w = Shape (z) {chain} y = ConstantOfShape (v200)
    }}""")
    assert found["y"] != "None"
    assert len(found["y"]) < 250


def test_a_huge_tensor_is_never_built():
    found = shapes(
        "g () => (float[] y) <int64[2] s = {1000000000, 1000000000}> { c = ConstantOfShape (s) y = Tile (c, s) }"
    )
    assert found["y"] == f"[{10**18},{10**18}]"


def test_an_initializer_that_is_an_input_is_constant_before_ir_4():
    text = "g (float[6] x, int64[2] t) => (float[] y) <int64[2] t = {2,3}> { y = Reshape (x, t) }"
    model = parse(text, opset=9, ir_version=3)
    assert analyze(model).ir_shape(model.graph.outputs[0]) == ir.Shape([2, 3])
