"""Rewriting ends: rules that match their own result, rules that loop, and rules that ask for too much."""

import pytest

import onnxmill
from tests.rules.support import operators, rewritten, rule
from tests.support.models import parse

RELUS = "g (float[2] x) => (float[2] y) { a = Relu (x) b = Relu (a) y = Relu (b) }"


def wide(operator, count, source="Neg"):
    names = [f"v{index}" for index in range(count)]
    nodes = " ".join(f"{name} = {source} (x)" for name in names)
    return f"g (float[1] x) => (float[n] y) {{ {nodes} y = {operator} ({', '.join(names)}) }}"


def limit(text, *rules):
    with pytest.raises(onnxmill.Error) as raised:
        onnxmill.rewrite(parse(text), rules=rules)
    assert raised.value.code == "limit_exceeded"
    return raised.value.message


def test_operands_are_swapped_once():
    model, _ = rewritten(
        "g (float[2] a, float[2] b) => (float[2] y) { y = Add (a, b) }", rule("Add(a, b)", "Add(b, a)")
    )
    assert [value.name for value in model.graph[0].inputs] == ["b", "a"]


@pytest.mark.parametrize(
    ("match", "replace", "relus"),
    [
        ("Relu(x)", "Relu(Relu(x))", 6),
        ("Relu((inner := Relu(x)))", "Relu(inner)", 3),
        ("Relu(Relu(x))", "Relu(Relu(Relu(x)))", 5),
        ("Relu(Relu(x))", "Relu(x)", 1),
    ],
)
def test_a_rule_fires_once_at_each_place(match, replace, relus):
    assert operators(rewritten(RELUS, rule(match, replace))[0]).split() == ["Relu"] * relus


def test_an_attribute_is_changed_once():
    model = parse("g (float[2] x, float[2] s) => (float[2] y) { y = LayerNormalization <epsilon = 0.25> (x, s) }")
    doubled = rule("LayerNormalization(*xs, epsilon=e, **attrs)", "LayerNormalization(*xs, epsilon=2 * e, **attrs)")
    onnxmill.rewrite(model, rules=[doubled])
    assert model.graph[0].attributes["epsilon"].value == 0.5


def test_a_rule_goes_on_while_it_takes_in_new_nodes():
    model, _ = rewritten(wide("Sum", 80), rule("Sum(Neg(x), *rest)", "Sub(Sum(*rest), x)"))
    assert operators(model).split() == ["Neg", "Sum", *["Sub"] * 79]


def test_a_rule_goes_on_while_its_node_narrows():
    narrow = rule("Concat(a, b, c, *rest, axis=0)", "Concat(Concat(a, b, axis=0), c, *rest, axis=0)")
    model, _ = rewritten(wide("Concat <axis = 0>", 80), narrow)
    assert {len(node.inputs) for node in model.graph if node.op_type == "Concat"} == {2}


def test_a_long_walk_through_rewritten_nodes_is_no_loop():
    chain = " ".join(f"v{index + 1} = Relu (v{index})" for index in range(200))
    text = f"g (float[2,3] x) => (float[2,3] y) {{ v0 = Transpose (x) {chain} y = Transpose (v200) }}"
    model, _ = rewritten(text, rule("Relu(x)", "Max(x, 0)"), packs=["layout"])
    assert operators(model).split() == ["Max"] * 200


@pytest.mark.parametrize(
    ("there", "back"),
    [
        (("Relu(x)", "Max(x, 0)"), ("Max(x, 0)", "Relu(x)")),
        (("Relu(x)", "Neg(Min(Neg(x), 0))"), ("Min(x, 0)", "Neg(Relu(Neg(x)))")),
        (("Relu(x)", "Relu(Relu(x))"), ("Relu(Relu(x))", "Relu(x)")),
    ],
)
def test_rules_that_undo_each_other_are_both_named(there, back):
    message = limit(RELUS, rule("Abs(x)", "x", name="bystander"), rule(*there, name="there"), rule(*back, name="back"))
    assert "'back' and 'there' undo each other" in message
    assert "bystander" not in message


@pytest.mark.parametrize(
    ("where", "what"),
    [
        ("9 ** 9 ** 9 ** 9", "bits"),
        ("2 ** 100 * 2 ** 100", "bits"),
        ("prod(range(1, 1000))", "bits"),
        ("int(1e300)", "bits"),
        ("range(10 ** 30)", "steps"),
        ("[0] * 10 ** 12", "steps"),
        ("[[[0 for a in range(999)] for b in range(999)] for c in range(999)]", "steps"),
        ("[[[0] * 999] * 999] * 999 == [[[0] * 999] * 999] * 999", "steps"),
        ("array([[[0] * 999] * 999] * 999)", "steps"),
        ("full([10 ** 6, 10 ** 6], 0)", "elements"),
        ("full([10 ** 5, 1], 0) + full([10 ** 5], 0)", "elements"),
        ("full([10 ** 5, 1], 0) < full([10 ** 5], 0)", "elements"),
        ("close(full([10 ** 5, 1], 0), full([10 ** 5], 0))", "elements"),
        ("array([full([10 ** 5], 0)] * 10 ** 4)", "elements"),
        ("concat([full([10 ** 5], 0)] * 10 ** 4)", "elements"),
        ("prod([shape(x)[0] + k for k in range(30)])", "symbolic size"),
    ],
)
def test_an_expression_cannot_run_away(where, what):
    message = limit("g (float[n] x) => (float[n] y) { y = Relu (x) }", rule("Relu(x)", "x", where=where))
    assert message.startswith("Rule 'r'")
    assert what in message


@pytest.mark.parametrize(
    ("operator", "match"),
    [
        ("Concat <axis = 0>", "Concat(*a, *b, *c, *d, *e, *f, *g, *h, axis=0)"),
        ("Sum", "Sum(a, b, c, d, e, f, g, h, *rest)"),
        ("Sum", "Sum(*[Neg(x) for x in xs], *rest)"),
    ],
)
def test_backtracking_cannot_run_away(operator, match):
    assert "steps at one node" in limit(wide(operator, 40), rule(match, "0", where="False"))


def test_a_graph_cannot_grow_without_bound():
    assert "new nodes" in limit(RELUS, rule("Relu(x)", "Max(*[Abs(x) for k in range(20000)])"))


def test_constants_that_rules_make_earn_no_allowance():
    text = "g (float[1] x) => (float[1] y) <float[1] c = {0}> { m = ReduceMax (c) y = Add (x, m) }"
    grow = "{}(const(concat([value(c)] * 8), like=c))"
    rules = rule("ReduceMax(c)", grow.format("ReduceMin")), rule("ReduceMin(c)", grow.format("ReduceMax"), name="s")
    assert "array elements" in limit(text, *rules)
