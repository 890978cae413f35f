"""Seeded property tests: whatever a rule says, the outcome is a result or an error of ours."""

import ast
import builtins
import collections
import inspect
import random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import onnxmill
from onnxmill.rules.evaluating.functions import FUNCTIONS
from tests.rules.support import refusal, rule
from tests.support.models import op_types, parse


def call_forms(name):
    """Return a call of the function with each number of arguments that it takes."""
    places = [p for p in inspect.signature(FUNCTIONS[name]).parameters.values() if p.kind is not p.KEYWORD_ONLY][1:]
    least = sum(place.default is place.empty and place.kind is not place.VAR_POSITIONAL for place in places)
    return [f"{name}({', '.join(['{}'] * count)})" for count in range(least, len(places) + 1)]


# fmt: off
DATA = [
    "xs", "xs[0]", "p", "a", "attrs", "op", "None", "True", "0", "1", "-1", "2", "0.5", "1e999", "2**63", "2**127",
    "[]", "[0]", "[1, 0]", "[2, 2]", "'float32'", "'string'", "'int4'", "''", "shape(x)", "shape(x)[0]", "dtype(x)",
    "value(c)", "value(c)[0]", "value(c)[0][1]", "(value(c) > 0)", "array([1, -2])",
]
HOSTILE = ["__import__", "eval", "open", "x.__class__", "().__class__.__base__", "os.system", "...", "b''", "1j"]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "in", "and", "or")),
    "(-{})", "(not {})", "[{}, {}]", "[*{}, {}]", "{}[{}]", "{}[{}:{}:{}]", "({} if {} else {})",
    "[{} for a in {} if {}]", "[{} for a, p in {}]",
    *(form for name in FUNCTIONS if name != "const" for form in call_forms(name)),
]
NODE_FORMS = [
    "Relu({})", "Add(x, {})", "Where({}, {}, c)", "Concat(*{}, axis={})", "op({}, **{})", "Reshape(x, {})",
    "Cast(x, to={})", "Transpose(x, perm={})", "Constant(value={})", "Elu(x, alpha={})", "Unsqueeze(x, axes={})",
    "Split(x, split={})[{}]", "Split(x, num_outputs={})[{}]", "com.example.Op({}, key={})[{}]", "const({}, like={})",
    "const({}, dtype={})", "Pad(x, pads={}, mode={})", "If({}, then_branch={}, else_branch={})",
]
OTHER_FORMS = [
    "{}.real", "{}({})", "{}.count({})", "(lambda: {})", "{{{}: {}}}", "{{{}}}", "f'{{{}}}'", "(a := {})", "({} | {})",
    "({} << {})", "*{}", "(await {})", "(yield {})", "{}[{}, {}]", "{} {}", "{}, {}", "(~{})", "[{} async for a in {}]",
    "Sum(*[{} for x in xs])", "(op := Relu | Abs)({})", "Relu({}, {})", "Split(x)[{}]", "Sum(*{}, {})",
]
# fmt: on

MATCH = "(op := Transpose)(Concat(x, c, *xs, axis=a, **attrs), perm=p)"
UNCHANGED = "Transpose(Concat(x, c, *xs, axis=a))"
MODEL = """g (float[n,2] x) => (float[2,m] y) <float[2,2] c = {1,0,-2,3}> {
    j = Concat <axis = 0> (x, c, x)
    y = Transpose (j) }"""


def expression(chance, leaves, forms, depth):
    if depth == 0 or chance.random() < 0.3:
        return chance.choice(leaves)
    form = chance.choice(forms)
    return form.format(*(expression(chance, leaves, forms, depth - 1) for _ in range(form.count("{}"))))


def is_accepted(field, text):
    """Say whether the text is accepted, having checked that it can then reach nothing outside the language."""
    if error := refusal(rules=[{**rule(MATCH, "0"), field: text}]):
        assert error.code == "invalid_pipeline"
        return False
    nodes = list(ast.walk(ast.parse(f"[{text.strip()}]", mode="eval")))
    callees = [node.func for node in nodes if isinstance(node, ast.Call)]
    operator_names = [part for callee in callees for part in ast.walk(callee)]
    assert all(node in operator_names and node.attr[0] != "_" for node in nodes if isinstance(node, ast.Attribute))
    assert not any(hasattr(builtins, name) for name in {ast.unparse(callee) for callee in callees} - FUNCTIONS.keys())
    return True


@pytest.mark.parametrize("field", ["match", "where", "replace"])
def test_any_expression_gives_a_rule_or_invalid_pipeline(field):
    chance, leaves = random.Random(field), [*DATA, *HOSTILE, *["x", "c", "_"] * 5]
    forms = FORMS + 2 * NODE_FORMS + 2 * OTHER_FORMS
    accepted = collections.Counter(is_accepted(field, expression(chance, leaves, forms, 3)) for _ in range(1500))
    assert accepted[True] > 10 < accepted[False]


@given(field=st.sampled_from(["match", "where", "replace"]), text=st.text(max_size=30))
@example(field="where", text="\ud800")
@example(field="where", text="\0")
@example(field="where", text="1if x else 2")
def test_any_text_gives_a_rule_or_invalid_pipeline(field, text):
    error = refusal(rules=[{**rule(MATCH, "0"), field: text}])
    assert error is None or error.code == "invalid_pipeline"


def outcome(fields):
    model = parse(MODEL)
    try:
        report = onnxmill.rewrite(model, rules=[{**rule(MATCH, UNCHANGED), **fields}])
    except onnxmill.Error as error:
        return error.code
    assert report.changed or (op_types(model), list(model.graph.initializers)) == (["Concat", "Transpose"], ["c"])
    return "fired" if report.changed else "missed"


def outcomes(field, seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        parts = [expression(chance, DATA, FORMS, 2) for _ in range(3)]
        yield outcome({field: parts[0] if field == "where" else chance.choice(NODE_FORMS).format(*parts)})


@pytest.mark.parametrize("field", ["where", "replace"])
def test_any_rule_fires_or_misses_or_gives_an_error_of_ours(field):
    seen = set(outcomes(field, seed=0, count=500))
    assert (
        {"fired", "missed"} <= seen <= {"fired", "missed", "invalid_pipeline", "limit_exceeded", "verification_failed"}
    )
