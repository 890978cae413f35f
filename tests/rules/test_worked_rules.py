"""The rules that the manual shows, and the cases on which other rewriters go wrong."""

import numpy as np
import pytest

import onnxmill
from onnxmill.pipeline.text import parse_document
from tests.rules.support import miss, operators, rewritten, rule
from tests.support.models import assert_same_outputs, assert_valid, case, op_types, parse, run_model, write

THROUGH_CONCAT, FOLD_RESHAPE, CAST_ONCE, DIVIDE = parse_document("""
- name: transpose-through-concat
  match: Transpose(Concat(*xs, axis=a), perm=p)
  replace: Concat(*[Transpose(x, perm=p) for x in xs], axis=index(p, a % len(p)))

- name: fold-reshape-into-concat      # for any number of inputs; wrong without its condition
  match: Reshape(Transpose(Concat(*xs, axis=1), perm=[0, 1, 3, 2]), s)
  where: >
    all(shape(x)[:2] == [1, 1] for x in xs)
    and value(s) == [1, len(xs) * shape(xs[0])[3], 1, shape(xs[0])[2]]
  replace: Transpose(Concat(*xs, axis=3), perm=[0, 3, 1, 2])

- name: cast-once
  match: Concat(*[Cast(x, to=t) for x in xs], axis=a)
  where: all(dtype(x) == dtype(xs[0]) for x in xs)
  replace: Cast(Concat(*xs, axis=a), to=t)

- name: divide-by-constant
  match: Div(x, c)
  where: is_const(c) and dtype(x) == "float32"
  replace: Mul(x, const(1 / value(c), like=x))
""")


def run_case(name):
    model, options, (feed,) = case(name)
    report = onnxmill.rewrite(model, **options)
    assert_valid(model)
    assert_same_outputs(case(name)[0], model, feed)
    return model, report, run_model(model, feed)


def test_transpose_through_nested_concats():
    text = """g (float[2,n,4] a, float[2,n,5] b, float[3,n,9] c) => (float[9,5,n] y) {
        j = Concat <axis = -1> (a, b)
        k = Concat <axis = 0> (j, c)
        y = Transpose <perm = [2,0,1]> (k) }"""
    model, report = rewritten(text, THROUGH_CONCAT)
    assert operators(model) == "Transpose Transpose Concat Transpose Concat"
    assert report.rules[0].matches == 2


@pytest.mark.parametrize("count", [2, 12, 40])
def test_fold_reshape_into_concat(count):
    names = [f"x{index}" for index in range(count)]
    text = f"""g ({", ".join(f"float[1,1,12,64] {name}" for name in names)}) => (float[1,{64 * count},1,12] y)
        <int64[4] s = {{1,{64 * count},1,12}}> {{
        j = Concat <axis = 1> ({", ".join(names)})
        t = Transpose <perm = [0,1,3,2]> (j)
        y = Reshape (t, s) }}"""
    model, _ = rewritten(text, FOLD_RESHAPE)
    assert op_types(model) == ["Concat", "Transpose"]
    assert not model.graph.initializers


CASTS = """g (int32[2] a, {} b) => (float[4] y) {{
    p = Cast <to = 1> (a)
    q = Cast <to = 1> (b)
    y = Concat <axis = 0> (p, q) }}"""


def test_cast_once():
    assert operators(rewritten(CASTS.format("int32[2]"), CAST_ONCE)[0]) == "Concat Cast"
    assert "dtype(x) is int64 and dtype(xs[0]) is int32" in miss(CASTS.format("int64[2]"), CAST_ONCE)


def test_divide_by_constant():
    text = """g (float[n,2] x, float[2] d) => (float[n,2] y) <float[2] c = {4, 0}> {
        q = Div (x, c)
        y = Div (q, d) }"""
    model, _ = rewritten(text, DIVIDE)
    assert operators(model) == "Mul Div"
    assert model.graph[0].outputs[0].name == "q"


def test_numbers_as_inputs():
    tanh = rule("Tanh(x)", "Sub(Mul(Sigmoid(Add(x, x)), 2), 1)", where='dtype(x) == "float32"')
    relu = rule("Relu(x)", "Max(x, 0)", where='dtype(x) == "float32"', name="relu")
    for opset, ir_version in ((9, 3), (18, 8)):
        text = "g (float[n] x) => (float[n] y) { t = Tanh (x) y = Relu (t) }"
        model, _ = rewritten(text, tanh, relu, opset=opset, ir_version=ir_version)
        assert operators(model) == "Add Sigmoid Mul Sub Max"


def test_one_rule_fits_any_number_of_inputs():
    model, report, _ = run_case("rewrite_concat_rule_fits")
    assert report.rules[0].matches == 2
    assert "Reshape" not in op_types(model)


def test_a_rule_without_its_condition_fails_verification(tmp_path):
    model, options, _ = case("rewrite_concat_rule_two_channels")
    source = write(model, tmp_path / "in.onnx")
    with pytest.raises(onnxmill.Error) as failure:
        onnxmill.run({"steps": [{"type": "rewrite", **options}]}, source, tmp_path / "out.onnx")
    assert failure.value.code == "verification_failed"
    assert not (tmp_path / "out.onnx").exists()
    assert not onnxmill.rewrite(model, rules=[FOLD_RESHAPE]).changed


def test_an_inner_value_that_is_an_output_stays():
    model, _, _ = run_case("rewrite_middle_is_output")
    assert op_types(model) == ["Concat", "Concat", "Transpose"]


def test_an_input_that_becomes_the_output_keeps_both_names():
    model, _, (y,) = run_case("rewrite_input_to_output")
    assert op_types(model) == ["Identity"]
    assert [value.name for value in (*model.graph.inputs, *model.graph.outputs)] == ["x", "y"]
    assert y.tolist() == [1, -2]


def test_new_constants_are_distinct():
    model, _, (y, z) = run_case("rewrite_new_constants_same_name")
    assert sorted(value.const_value.numpy().item() for value in model.graph.initializers.values()) == [0.25, 0.5]
    assert (y.tolist(), z.tolist()) == ([2, 4], [1, 2])


def test_sum_matches_in_any_position():
    model, _, (y,) = run_case("rewrite_sum_any_position")
    assert op_types(model) == ["Sum", "Sub"]
    assert y.tolist() == [6, 17]


def test_a_rule_that_changes_values_is_applied():
    model = parse("g (float[1] a, float[1] b) => (float[1] y) { y = Add (a, b) }")
    onnxmill.rewrite(model, rules=[rule("Add(a, b)", "Sub(a, b)")])
    assert run_model(model, {"a": np.float32([5]), "b": np.float32([3])})[0].tolist() == [2]
