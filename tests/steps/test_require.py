import pytest

import onnxmill
from tests.support.models import parse

TEXT = """
<ir_version: 8, opset_import: ["" : 18, "com.microsoft" : 1]>
g (bool flag, float[n,2] x) => (float[n,2] y) {
  act = com.microsoft.FastGelu (x)
  y = If (flag) <then_branch = yes () => (float[n,2] a) { a = Erf (act) },
                 else_branch = no () => (float[n,2] b) { b = Erf (x) }>
}
"""


def problems(model, **options):
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.require(model, **options)
    assert caught.value.code == "requirement_not_met"
    return caught.value.details["problems"]


def test_every_problem_is_listed_also_from_inside_branches():
    domain, forbidden, inputs, inner = problems(parse(TEXT), static_shapes=True, domains=[""], forbid_ops=["Erf"])
    assert "com.microsoft.FastGelu" in domain
    assert "Erf is forbidden" in forbidden and "1 more" in forbidden
    assert "'x'" in inputs and "fix_axes" in inputs
    assert inner.startswith("4 values")


def test_allowed_operators():
    (problem,) = problems(parse(TEXT), allow_ops=["If", "Erf"])
    assert "FastGelu" in problem
    report = onnxmill.require(
        parse(TEXT), allow_ops=["If", "Erf", "com.microsoft.FastGelu"], domains=["ai.onnx", "com.microsoft"]
    )
    assert not report.changed


def test_static_shapes_are_inferred_and_not_taken_from_annotations():
    assert not onnxmill.require(parse("g (float[3] x) => (float[?] y) { y = Neg (x) }"), static_shapes=True).changed
    (problem,) = problems(parse("g (float[3] x) => (int64[1,3] y) { y = NonZero (x) }"), static_shapes=True)
    assert "'y'" in problem


def test_a_misspelt_operator_draws_a_warning():
    assert "Did you mean 'Erf'" in onnxmill.require(parse(TEXT), forbid_ops=["Erff"]).warnings[0]
