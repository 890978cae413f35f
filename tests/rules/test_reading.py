"""Rules are checked when a pipeline is validated."""

import subprocess
import sys

import pytest

from tests.rules.support import refusal, rule


@pytest.mark.parametrize(
    ("fields", "place", "hint"),
    [
        ({"match": "Relu(x"}, "`match`, character 5", "never closed"),
        ({"match": ""}, "`match`, character 1", "invalid syntax"),
        ({"match": "x"}, "`match`, character 1", "starts with an operator"),
        ({"match": "Neg(Rellu(x))"}, "`match`, character 5", "Did you mean 'Relu'"),
        ({"match": "relu(x)"}, "`match`, character 1", "Did you mean"),
        ({"match": "Transpose(x, prem=p)"}, "`match`, character 14", "Did you mean 'perm'"),
        ({"match": "Transpose(x, [1, 0])"}, "`match`, character 1", "at most 1 input"),
        ({"match": "Add(x)"}, "`match`, character 1", "at least 2 input"),
        ({"match": "Softmax(x, axis=x)"}, "`match`, character 17", "a tensor elsewhere"),
        ({"match": "Elu(x, alpha=1, alpha=2)"}, "`match`, character 8", "twice"),
        ({"match": "Add(x, x + 1)"}, "`match`, character 8", "Conditions go in `where`"),
        ({"match": "Sum(*[Neg(x) for x in xs if x])"}, "`match`, character 6", "Conditions go in `where`"),
        ({"match": "Sum(*[Neg(x) for z in xs])"}, "`match`, character 7", "does not use 'z'"),
        ({"match": "Sum(*[Neg(x) for x in xs])"}, "`replace`, character 1", "'x' is not bound"),
        ({"match": "Sum(*xs)", "replace": "Max(xs)"}, "`replace`, character 5", "write `*xs`"),
        ({"match": "Relu(é)", "replace": "Add(é, yy)"}, "`replace`, character 8", "'yy' is not bound"),
        ({"replace": "x + 1"}, "`replace`, character 1", "an operator such as `Add`"),
        ({"replace": "Elu(x, alfa=1)"}, "`replace`, character 8", "Did you mean 'alpha'"),
        ({"replace": "const(1, x)"}, "`replace`, character 1", "too many positional"),
        ({"where": "x.shape == [1]"}, "`where`, character 1", "Use a function"),
        ({"where": "x.size() == 1"}, "`where`, character 1", "no methods"),
        ({"where": "rank(x) == 1 and\nshap(x)"}, "`where`, character 18", "Did you mean 'shape'"),
        ({"where": "dtype(x) == float32"}, "`where`, character 13", "Text goes in quotes"),
        ({"where": "x == 0"}, "`where`, character 1", "value(x)"),
        ({"where": "rank(Abs(x))"}, "`where`, character 6", "only `replace`"),
        ({"where": "rank(m)", "let": {"m": "Abs(x)"}}, "`where`, character 6", "only `replace`"),
        ({"where": "True # or False"}, "`where`, character 6", "cannot stand"),
        ({"where": "__import__('os')"}, "`where`, character 1", "expected an operator"),
        ({"where": "eval('1')"}, "`where`, character 1", "unknown function 'eval'"),
        ({"where": "(lambda: 1)()"}, "`where`, character 2", "expected an operator"),
        ({"where": "f'{x}'"}, "`where`, character 1", "not part of the rule language"),
        ({"let": {"a": "b", "b": "1"}}, "`let.a`, character 1", "'b' is not bound"),
        ({"let": {"x": "1"}}, "`let.x`, character 1", "not yet in use"),
    ],
)
def test_a_malformed_rule_is_refused_with_its_place_and_a_hint(fields, place, hint):
    error = refusal(rules=[{**rule("Relu(x)", "x", name="mine"), **fields}])
    assert error.code == "invalid_pipeline"
    assert f"rule 'mine', {place}" in error.message
    assert hint in error.message


@pytest.mark.parametrize(
    "fields",
    [
        {"where": "1 and " * 1000 + "1"},
        {"match": "Relu(" * 50 + "x" + ")" * 50},
        {"where": "(" * 1000 + "1" + ")" * 1000},
        {"where": "-" * 3900 + "1"},
        {"where": "1" + "+1" * 1900},
        {"where": "9" * 3000},
        {"where": "[1 " + "for a in [1] " * 200 + "]"},
        {"let": {"a0": "1"} | {f"a{n + 1}": f"[[[a{n}]]]" for n in range(30)}},
        {"let": {f"a{n}": "1" for n in range(100)}},
    ],
)
def test_an_oversized_rule_is_refused(fields):
    assert refusal(rules=[{**rule("Relu(x)", "x"), **fields}]).code == "limit_exceeded"


def test_text_may_be_wrapped_and_indented():
    assert refusal(rules=[rule("  Add(a,\r\n\tb)\n", "Add(b,\n a)\n", where="rank(a) == 1\n  and True")]) is None


def test_an_unknown_pack_names_the_nearest():
    assert "Did you mean 'cleanup'" in refusal(packs=["clean-up"]).message


def test_a_pipeline_without_rules_loads_no_engine():
    program = "import onnxmill, sys; onnxmill.Pipeline.parse({'steps': []}); sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
