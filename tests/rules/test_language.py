"""What patterns match, what conditions prove, and what replacements build."""

import numpy as np
import pytest

import onnxmill
from onnxmill.graph.origin import Origin, origin_of
from tests.rules.support import miss, operators, rewritten, rule
from tests.support.models import parse, shape_of, write


def graph(body, inputs="float[n,4] x", outputs="float[n,4] y", constants=""):
    return f"g ({inputs}) => ({outputs}) {constants and f'<{constants}>'} {{ {body} }}"


def fired(text, match, where=None, opset=18):
    """Say whether the pattern matches. Any value of the right type and shape will do as a replacement."""
    named = rule(f"(y := {match})", "ConstantOfShape(Shape(x), value=const([0], like=y))", where=where)
    return onnxmill.rewrite(parse(text, opset), rules=[named]).changed


def failure(text, *rules, opset=18, **options):
    with pytest.raises(onnxmill.Error) as raised:
        onnxmill.rewrite(parse(text, opset), rules=rules, **options)
    return raised.value


SOFTMAX, RELU = graph("y = Softmax <axis = 1> (x)"), graph("y = Relu (x)")
CONV = graph(
    "y = Conv <strides = [1], pads = [0,0], kernel_shape = [1], group = 1> (x, w)",
    "float[n,2,4] x, float[2,2,1] w",
    "float[n,2,4] y",
)
CLIP = graph('y = Clip (x, "", top)', constants="float top = {6}")
PAIR = graph("y = Add (x, z)", "float[n,4] x, float[n,4] z")


@pytest.mark.parametrize(
    ("text", "match", "expected"),
    [
        (graph("y = Add (x, x)"), "Add(x, x)", True),
        (PAIR, "Add(x, x)", False),
        (graph("m = Neg (x) y = Add (m, x)"), "Add(x, Neg(x))", True),
        (graph("m = Neg (x) y = Sub (m, x)"), "Sub(x, Neg(x))", False),
        (graph("m = Neg (x) k = Abs (x) y = Max (k, x, m)"), "Max(Neg(x), Abs(x), x)", True),
        (graph("y = Sum (x, x, x)"), "Sum(x, x)", False),
        (SOFTMAX, "Softmax(x, axis=-1)", True),
        (SOFTMAX, "Softmax(x)", True),
        (SOFTMAX, "Softmax(x, axis=0)", False),
        (graph("y = Softmax (x)"), "Softmax(x, axis=1)", True),
        (graph("y = Softmax <axis = 1> (x)", "float[] x"), "Softmax(x, axis=-1)", False),
        (graph("y = Elu <alpha = 0.1> (x)"), "Elu(x)", False),
        (graph("y = Elu <alpha = 0.1> (x)"), "Elu(x, alpha=1 / 10)", True),
        (graph("y = Elu <alpha = 0.1> (x)"), "Elu(x, **attrs)", True),
        (graph("y = Elu <alpha = 0.1> (x)"), "Elu(x, ...)", True),
        (graph("m = Elu (x) y = Elu <alpha = 1.0> (m)"), "Elu(Elu(x, **attrs), **attrs)", True),
        (graph("m = Elu (x) y = Elu <alpha = 2.0> (m)"), "Elu(Elu(x, **attrs), **attrs)", False),
        (graph("y = Transpose (x)", "float[4,4] x", "float[4,4] y"), "Transpose(x, perm=[1, 0])", True),
        (CONV, "Conv(x, w)", True),
        (CONV, "Conv(x, w, None, dilations=[1], pads=[left, left])", True),
        (CONV, "Conv(x, w, b)", False),
        (CONV, "Conv(x, w, b | None)", True),
        (CLIP, "Clip(x, None, 6)", True),
        (CLIP, "Clip(x, max=6)", True),
        (CLIP, "Clip(x)", False),
        (CLIP, "Clip(x, low, high)", False),
        (graph("y = Pow (x, c)", constants="int64 c = {2}"), "Pow(x, 2)", True),
        (graph("y = Pow (x, c)", constants="int64 c = {2}"), "Pow(x, 2.5)", False),
        (graph("y = Mul (x, c)", constants="float[1] c = {0.1}"), "Mul(x, 0.1)", True),
        (graph("y = Mul (x, c)", constants="float[4] c = {2,2,2,2}"), "Mul(x, 2)", False),
        (graph("y = Mul (x, c)", "float[n,4] x, float c", constants="float c = {2}"), "Mul(x, 2)", False),
        (graph("y = Reshape (x, s)", constants="int64[2] s = {0,-1}"), "Reshape(x, [0, *rest])", True),
        (graph("m = Add (x, a) y = Sub (m, b)", constants="float a = {2}, float b = {2}"), "Sub(Add(x, c), c)", True),
        (graph("m = Add (x, a) y = Sub (m, b)", constants="float a = {2}, float b = {3}"), "Sub(Add(x, c), c)", False),
        (graph("m, k = Dropout (x) y = Relu (m)"), "Relu(Dropout(x))", True),
        (graph("m, k = Dropout (x) y = Where (k, m, x)"), "Where(_, Dropout(x), x)", False),
        (graph("m, k = Dropout (x) y = Where (k, m, x)"), "Where(Dropout(x)[1], Dropout(x)[0], x)", True),
        (graph("m = Cast <to = 10> (x) y = Cast <to = 1> (m)"), 'Cast(Cast(x, to="float16"), to=1)', True),
        (RELU, "(Tanh | ai.onnx.Relu)(x)", True),
    ],
)
def test_what_a_pattern_matches(text, match, expected):
    assert fired(text, match) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("shape(x)[0] == shape(y)[0] and size(x) == 4 * shape(x)[0]", True),
        ("shape(x)[0] >= 0 and shape(x)[0] + 1 > shape(x)[0] and shape(x)[0] + 1 != 0", True),
        ("shape(x)[0] == 1", False),
        ("shape(x)[0] != 1", False),
        ("not shape(x)[0] == 1", False),
        ("shape(x)[0] > 0", False),
        ("shape(x)[0] == 1 or rank(x) == 2", True),
        ("not (shape(x)[0] == 1 and rank(x) == 3)", True),
        ("not proved(shape(x)[0] == 1)", True),
        ("any(n == 4 for n in shape(x))", True),
        ("not all(n == 5 for n in shape(x))", True),
        ("shape(x) != [1, 5]", True),
        ("shape(x)[2] == 1", False),
        ("value(x) == 0", False),
        ("not is_const(x) and is_const(c) and is_static(c) and not is_static(x)", True),
        ("value(c) == [0.1, 0, 2, 3] and value(c) != [0, 0, 0, 0] and value(c) >= 0", True),
        ("value(c) != 0", False),
        ("any(value(c) == 0) and not all(value(c) > 0) and 2 in value(c)", True),
        ("max(value(c)) == 3 and close(sum(value(c) * 2), 10.2) and value(c)[0] == 0.1", True),
        ('dtype(x) in ["float16", "float32"] and dtype(x) == "float" and dtype(x) == dtype(c) == 1', True),
        ("1 < rank(x) <= 2 == opset() // 9", True),
        ('uses(x) == 1 and readers(x) == ["Add"] and readers(y) == ["output"]', True),
        ("[a * b for a, b in zip(range(3), reversed([1, 2, 3])) if a] == [2, 2]", True),
        ("concat([transpose(reshape(range(4), [2, 2])), full([1, 2], 7)]) == [[0, 2], [1, 3], [7, 7]]", True),
        ("1 / 0 == 1", False),
    ],
)
def test_a_condition_holds_only_when_proved(where, expected):
    assert (
        fired(graph("y = Add (x, c)", constants="float[4] c = {0.1,0,2,3}"), "Add(x, c)", f"rank(c) == 1 and ({where})")
        == expected
    )


def test_a_bound_axis_equals_both_of_its_forms():
    assert fired(SOFTMAX, "Softmax(x, axis=a)", "a == 1 and a == -1 and a in [-1] and a != 0")


def test_a_computed_shape_has_a_symbolic_value():
    text = graph("s = Shape (x) y = Reshape (x, s)")
    assert fired(text, "Reshape(x, s)", "value(s) == shape(x) and not is_const(s)")


@pytest.mark.parametrize("opset", [9, 11, 13, 18, 23])
def test_keywords_name_attributes_and_inputs_alike(opset):
    text = graph("m = Transpose (x) y = Flatten <axis = 0> (m)", "float[3,1] x", "float[1,3] y")
    there = rule("Flatten(Transpose(x), axis=0)", "Unsqueeze(ReduceSum(x, axes=[1], keepdims=0), axes=[0])")
    back = rule("ReduceSum(x, axes=[-1], keepdims=0)", "Squeeze(x, axes=[1])", name="back")
    assert operators(rewritten(text, there, back, opset=opset)[0]) == "Squeeze Unsqueeze"


def test_stars_between_fixed_inputs():
    text = graph("a = Neg (x) b = Abs (x) y = Concat <axis = 1> (x, a, x, x, b)", outputs="float[n,20] y")
    spread = rule(
        "Concat(*pre, Neg(x), *mid, Abs(x), *post, axis=a)",
        "Concat(*pre, Mul(x, -1), *mid, Max(x, Neg(x)), *post, axis=a)",
        where="[len(pre), len(mid), len(post)] == [1, 2, 0]",
    )
    assert operators(rewritten(text, spread)[0]) == "Mul Neg Max Concat"


def test_a_comprehension_takes_its_share_of_commutative_inputs():
    text = graph("a = Neg (x) b = Neg (z) y = Sum (a, x, b, z, z)", "float[n,4] x, float[n,4] z")
    gather = rule("Sum(*[Neg(x) for x in xs], *rest)", "Sub(Sum(*rest), Sum(*xs))")
    model, report = rewritten(text, gather)
    assert (operators(model), report.rules[0].matches) == ("Sum Sum Sub", 1)


def test_a_comprehension_over_thousands_of_inputs():
    names = [f"c{index}" for index in range(3000)]
    casts = " ".join(f"{name} = Cast <to = 1> (x)" for name in names)
    text = graph(f"{casts} y = Concat <axis = 0> ({', '.join(names)})", "int32[1] x", "float[3000] y")
    once = rule("Concat(*[Cast(x, to=t) for x in xs], axis=a)", "Cast(Concat(*xs, axis=a), to=t)")
    model = parse(text)
    onnxmill.rewrite(model, rules=[once])
    assert operators(model) == "Concat Cast"


def test_all_outputs_are_replaced_and_keep_their_names():
    text = graph("a, b = Split <axis = 1, num_outputs = 2> (x)", outputs="float[n,2] a, float[n,2] b")
    slices = "[Slice(x, starts=[2 * i], ends=[2 * i + 2], axes=[a]) for i in range(k)]"
    assert operators(rewritten(text, rule("*Split(x, axis=a, num_outputs=k)", slices))[0]) == "Slice Slice"
    assert "several of its outputs" in miss(text, rule("Split(x, ...)[0]", "x"))


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_a_new_node_with_several_outputs_is_made_once(opset):
    halves = "Concat(Relu(Split(x, axis=1, num_outputs=2)[0]), Relu(Split(x, axis=1, num_outputs=2)[1]), axis=1)"
    model, _ = rewritten(RELU, rule("Relu(x)", halves, where="shape(x)[1] == 4"), opset=opset)
    assert operators(model) == "Split Relu Relu Concat"


@pytest.mark.parametrize(("dtype", "numpy"), [("float16", np.float16), ("double", np.float64), ("int32", np.int32)])
def test_a_number_takes_the_type_of_its_place(dtype, numpy):
    text = graph("y = Add (x, x)", f"{dtype}[n,4] x", f"{dtype}[n,4] y")
    model, _ = rewritten(text, rule("Add(x, x)", "Reshape(Mul(2, x), [-1, 4])"))
    assert [value.const_value.numpy().dtype for value in model.graph.initializers.values()] == [numpy, np.int64]


def test_const_has_default_types():
    sums = 'Add(Add(x, const(0.0)), Add(Cast(const(0), to=dtype(x)), Cast(const([0], dtype="uint8"), to="float32")))'
    model, _ = rewritten(graph("y = Identity (x)"), rule("Identity(x)", sums))
    assert [value.dtype.name for value in model.graph.initializers.values()] == ["FLOAT", "INT64", "UINT8"]


def test_a_constant_that_does_not_fit_is_no_match():
    text = graph("y = Div (x, c)", "int64[2] x", "int64[2] y", "int64 c = {2}")
    assert "0.5 does not fit int64" in miss(text, rule("Div(x, c)", "Mul(x, const(1 / value(c), like=x))"))


def test_another_domain_is_imported_and_matched():
    text = graph("m = Relu (x) y = Neg (m)")
    model = parse(text)
    rules = [
        rule("Relu(x)", "com.microsoft.QuickGelu(x, alpha=1.5)"),
        rule("Neg((m := com.microsoft.QuickGelu(x, alpha=1.5)))", "Mul(m, -1)", where="rank(m) == 2", name="next"),
    ]
    onnxmill.rewrite(model, rules=rules)
    assert operators(model) == "QuickGelu Mul"
    assert model.opset_imports["com.microsoft"] == 1


def test_sub_graphs_and_functions():
    text = """<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
    g (float[n,4] x, bool c) => (float[n,4] y) {
        outer = Neg (x)
        m = If (c) <then_branch = a () => (float[n,4] p) { p = Neg (outer) },
                    else_branch = b () => (float[n,4] q) { q = Relu (x) }>
        y = local.leak <slope = 0.3> (m) }
    <domain: "local", opset_import: ["" : 18]>
    leak <slope> (a) => (b) { r = Relu (a)  k = Neg (r)  b = LeakyRelu <alpha: float = @slope> (k) }"""
    model, _ = rewritten(
        text,
        rule("Neg(Neg(x))", "x"),
        rule("Relu(x)", "Max(x, 0)", name="relu"),
        rule("LeakyRelu(Neg(x), alpha=a)", "LeakyRelu(Mul(x, -1), alpha=a)", name="passed-on"),
        rule("LeakyRelu(x, alpha=a)", "x", where="a != 0.3", name="unknown"),
        sizes=(1, 2, 3, 4),
    )
    assert operators(model) == "If leak Identity Max Max Mul LeakyRelu"


def test_branches_are_passed_on_and_rewritten():
    body = """k = Not (c) outer = Abs (x)
        y = If (k) <then_branch = a () => (float[n,4] p) { p = Relu (outer) },
                    else_branch = b () => (float[n,4] q) { q = Neg (x) }>"""
    swap = rule("If(Not(c), then_branch=a, else_branch=b)", "If(c, then_branch=b, else_branch=a)")
    text = graph(body, "float[n,4] x, bool c")
    model, _ = rewritten(text, swap, rule("Relu(x)", "Max(x, 0)", name="relu"), sizes=(1, 2, 3, 4))
    assert operators(model) == "Abs If Neg Max"


def test_a_shared_inner_value_stays_or_the_match_is_skipped():
    text = graph("m = Neg (x) y = Abs (m)", outputs="float[n,4] y, float[n,4] m")
    assert operators(rewritten(text, rule("Abs(Neg(x))", "Abs(x)"))[0]) == "Neg Abs"
    assert "'m' is also used elsewhere" in miss(text, rule("Abs(Neg(x))", "Abs(x)", shared="skip"))


def test_a_skipped_match_fires_once_the_other_use_is_gone():
    text = graph("m = Neg (x) a = Abs (m) b = Cos (m) y = Add (a, b)")
    rules = rule("Abs(Neg(x))", "Abs(x)", shared="skip"), rule("Cos(Neg(x))", "Cos(x)", name="cos")
    assert operators(rewritten(text, *rules)[0]) == "Abs Cos Add"


def test_the_report_names_matches_and_nearest_misses():
    body = """a = Transpose <perm = [1,0,2]> (x) far = Neg (a)
        j = Concat <axis = 1> (x, x) t = Transpose <perm = [0,2,1]> (j) near = Neg (t)
        k = Concat <axis = 1> (x, x) u = Transpose <perm = [1,0,2]> (k) hit = Neg (u)"""
    text = graph(body, "float[2,2,2] x", "float[2,2,2] far, float[2,2,4] near, float[4,2,2] hit")
    moved = rule("Neg(Transpose((j := Concat(*xs, axis=1)), perm=[1, 0, 2]))", "Transpose(Neg(j), perm=[1, 0, 2])")
    (outcome,) = rewritten(text, moved)[1].rules
    assert outcome.matched == ["Neg node that makes 'hit'"]
    assert [near.reason for near in outcome.misses[:2]] == [
        "at Transpose node that makes 't', perm is [0,2,1], not [1,0,2]",
        "at Transpose node that makes 'a', input 0 is 'x', not from Concat",
    ]


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        ("rank(x) == 2 and shape(x)[1] == 3", "the condition was false: shape(x)[1] == 3, where shape(x)[1] is 4"),
        ("shape(x)[0] == 3", "the condition was not proved: shape(x)[0] == 3, as n may or may not equal 3"),
        ('dtype(x) == "flaot32"', "Did you mean 'float32'"),
    ],
)
def test_a_miss_explains_the_condition(where, reason):
    assert reason in miss(RELU, rule("Relu(x)", "x", where=where))


def test_opsets_limit_a_rule():
    limited = rule("Relu(x)", "Max(x, 0)", opsets={"min": 13, "max": 17})
    assert rewritten(RELU, limited, opset=17)[1].changed
    report = rewritten(RELU, limited, opset=18)[1]
    assert not report.changed
    assert report.rules[0].skipped == "opset 18 is outside the rule's opsets (min: 13, max: 17)"


def test_require_match():
    error = failure(SOFTMAX, rule("Softmax(x, axis=0)", "x"), rule("Relu(x)", "x", name="relu"), require_match=True)
    assert error.code == "no_match"
    assert "axis is 1, not 0" in error.message
    assert "'relu' matched nowhere: no Relu node" in error.message


@pytest.mark.parametrize(
    ("replace", "code", "hint"),
    [
        ("Gelu(x)", "invalid_pipeline", "Gelu arrives at opset 20"),
        ("Upsample(x, [1.0, 1.0])", "invalid_pipeline", "deprecated"),
        ("Cast(x, to=1, saturate=0)", "invalid_pipeline", "at opset 18 has no 'saturate'"),
        ("Concat(x)", "invalid_pipeline", "needs the attribute 'axis'"),
        ("Softmax(x, axis=[1])", "invalid_pipeline", "[1] cannot be the 'axis'"),
        ("Not(x)", "invalid_pipeline", "takes no float32"),
        ("Add(x, const(1))", "invalid_pipeline", "cannot mix float32 and int64"),
        ("Reshape(x)", "invalid_pipeline", "needs its input 'shape'"),
        ("Abs(y)", "invalid_pipeline", "uses the value that it replaces"),
        ("Cast(x, to=7)", "verification_failed", "its replacement is int64"),
        ("Concat(x, x, axis=1)", "verification_failed", "its replacement has [n,8]"),
    ],
)
def test_a_replacement_that_cannot_stand_is_an_error(replace, code, hint):
    error = failure(RELU, rule("(y := Relu(x))", replace, where="rank(x) == 2"))
    assert (error.code, error.step) == (code, "rewrite")
    assert error.message.startswith("Rule 'r', at Relu node")
    assert hint in error.message


def test_a_change_of_shape_that_no_rule_relied_on_fails_verification(tmp_path):
    steps = [{"type": "rewrite", "rules": [rule("Relu(x)", "Concat(x, x, axis=1)")]}]
    with pytest.raises(onnxmill.Error) as raised:
        onnxmill.run({"steps": steps}, write(parse(RELU), tmp_path / "in.onnx"), tmp_path / "out.onnx")
    assert raised.value.code == "verification_failed"


def test_new_values_are_annotated_where_the_old_ones_were():
    model, _ = rewritten(RELU, rule("Relu(x)", "Transpose(Max(Transpose(x), 0))"))
    assert [shape_of(model, node.outputs[0].name) for node in model.graph] == [[4, "n"], [4, "n"], ["n", 4]]


def test_an_abandoned_replacement_leaves_nothing_behind():
    model = parse(RELU)
    onnxmill.rewrite(model, rules=[rule("Relu(x)", "Reshape(Max(x, 0), shape(x))")])
    assert (operators(model), dict(model.graph.initializers)) == ("Relu", {})


def test_changed_nodes_name_their_rule():
    model = parse(graph("a = Clip (x) b = Abs (a) c = Tanh (b) d = Neg (c) y = Cos (d)"))
    rules = [
        rule("Clip(x)", "x", name="removes"),
        rule("Tanh(x)", "Softsign(x)", name="rough", approximate=True),
        rule("Neg(Softsign(x))", "Softsign(Neg(x))", name="exact"),
    ]
    removed = model.graph[0]
    onnxmill.rewrite(model, rules=rules)
    assert origin_of(removed) == Origin("rule 'removes'", by_user=True)
    rough = Origin("rule 'rough'", approximate=True, by_user=True)
    assert [origin_of(node) for node in model.graph] == [None, rough, rough, None]
