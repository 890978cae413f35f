import onnx_ir as ir
import pytest

import onnxmill
from tests.support.models import assert_same_outputs, assert_valid, case, parse, shape_of


def shapes(model, *names):
    return [shape_of(model, name) for name in names]


def renamed(name, **more):
    model, options, feeds = case(name)
    onnxmill.rename_axes(model, **options, **more)
    assert_valid(model)
    assert_same_outputs(case(name)[0], model, feeds[0])
    return model


def refusal(model, **options):
    before = ir.to_proto(model)
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.rename_axes(model, **options)
    assert ir.to_proto(model) == before
    return caught.value


def test_a_swap_reaches_inside_expressions():
    assert shapes(renamed("rename_swap"), "x", "y", "tall", "z") == [
        ["w", "h"],
        ["h", "w"],
        ["2*w", "h"],
        ["2*w + 1", "h"],
    ]


@pytest.mark.parametrize("name", ["rename_unnamed_dims", "rename_minus_one_dim"])
def test_a_name_for_an_unnamed_axis_flows_to_the_outputs(name):
    assert shapes(renamed(name), "x", "y") == [["batch", 3], ["batch", 3]]


def test_naming_an_expression_names_it_wherever_it_stands():
    model = renamed("rename_expression_axis")
    assert shapes(model, "cache", "joined", "doubled") == [["b", "seen"], ["b", "total"], ["b", "2*total"]]


def test_a_name_that_is_taken_needs_merge():
    model, options, _ = case("rename_name_collision")
    error = refusal(model, **options)
    assert error.code == "name_conflict" and "merge: true" in error.message
    onnxmill.rename_axes(model, **options, merge=True)
    assert shapes(model, "a", "b") == [["rows", 2], ["rows", 2]]


def test_two_sizes_may_take_one_name_only_if_they_are_proved_equal():
    text = "g (float[?,2] a, float[?,3] b) => (float[?,?] y) {{ {} }}"
    both = {"*": {0: "batch"}}
    assert (
        refusal(parse(text.format("t = Transpose (b) s = ReduceSum (t) y = Add (a, s)")), axes=both).code
        == "name_conflict"
    )
    model = parse(text.format("y = Concat <axis = 1> (a, b)"))
    onnxmill.rename_axes(model, axes=both)
    assert shapes(model, "a", "b", "y") == [["batch", 2], ["batch", 3], ["batch", None]]


def test_a_static_axis_is_refused_and_points_to_free_axes():
    model, options, _ = case("rename_static_batch")
    assert "free_axes" in refusal(model, **options).message


CACHE = """
g (bool flag, float[N,past,4] "past.0", float[N,past,4] "past.1", float[N,seq,4] x, float[N,"past + seq"] mask)
    => (float[Ify_dim_0,"seq + past",4] y) {
  y = If (flag) <then_branch = yes () => (float[N,"past + seq",4] a) { a = Concat <axis = 1> ("past.0", x) },
                 else_branch = no () => (float[N,"past + seq",4] b) { b = Concat <axis = 1> ("past.1", x) }>
}
"""


def test_names_reach_branches_generated_names_and_inputs_named_by_a_formula():
    model = parse(CACHE)
    report = onnxmill.rename_axes(model, names={"N": "batch", "seq": "tokens"})
    assert report.renamed == {"N": "batch", "seq": "tokens"}
    assert shapes(model, "mask", "a") == [["batch", "past + tokens"], ["batch", "past + tokens", 4]]
    # Nothing proves that y's size is the mask's, so it must not come to share that name.
    assert shape_of(model, "y") == ["batch", "(past + tokens)", 4]


def test_a_glob_passes_over_static_axes_and_an_exact_name_wins():
    model = parse("g (float[p,2] a, float[q,2] b, float[3,2] c, float d) => (float[p,2] y) { y = Neg (a) }")
    onnxmill.rename_axes(model, axes={"b": {-2: "other"}, "*": {0: "rows"}})
    assert shapes(model, "a", "b", "c", "y") == [["rows", 2], ["other", 2], [3, 2], ["rows", 2]]


def test_a_name_that_only_looks_like_arithmetic_is_one_name():
    model = parse('g (float["n-frames",n] x) => (float[n,"n-frames"] y) { y = Transpose (x) }')
    onnxmill.rename_axes(model, names={"n": "m"})
    assert shapes(model, "x", "y") == [["n-frames", "m"], ["m", "n-frames"]]


def test_a_size_that_depends_on_the_data_can_be_named():
    model = parse("g (float[n] x) => (int64[1,?] y, int64[?,1] z) { y = NonZero (x) z = Transpose (y) }")
    onnxmill.rename_axes(model, axes={"y": {1: "hits"}})
    assert shapes(model, "y", "z") == [[1, "hits"], ["hits", 1]]


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({"names": {"sq": "s"}}, "unknown_name", "Did you mean 'seq'"),
        ({"axes": {"msk": {0: "s"}}}, "unknown_name", "Did you mean 'mask'"),
        ({"axes": {"mask": {2: "s"}}}, "unknown_name", "its rank is 2"),
        ({"axes": {"x": {0: "a"}, "mask": {0: "b"}}}, "invalid_pipeline", "two names"),
    ],
)
def test_mistakes(options, code, cause):
    error = refusal(parse(CACHE), **options)
    assert error.code == code and cause in error.message


def test_what_is_missing_can_be_ignored():
    report = onnxmill.rename_axes(parse(CACHE), names={"q": "r"}, axes={"image*": {0: "b"}}, missing="ignore")
    assert not report.changed and len(report.warnings) == 2
