"""The algebra of sizes, against Python's own integers."""

import operator

import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnxmill.shapes.bounds import Bounds
from onnxmill.shapes.sizes import evaluate, format_size, maximum, minimum, parse_size, substitute, symbol

a, b = symbol("a"), symbol("b")
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}
POINTS = [{"a": x, "b": y} for x in (0, 1, 2, 7, 30) for y in (0, 1, 3, 8)]

trees = st.recursive(
    st.sampled_from(["a", "b", "a", "b"]) | st.integers(-4, 9),
    lambda inner: st.tuples(st.sampled_from([*OPERATIONS, "min", "max"]), inner, inner),
    max_leaves=7,
)


def fold(tree, leaves, extremes):
    if not isinstance(tree, tuple):
        return leaves.get(tree, tree)
    name, left, right = tree
    return (OPERATIONS | extremes)[name](fold(left, leaves, extremes), fold(right, leaves, extremes))


def sized(tree):
    """Return the tree's size and its values at the points where it has one, or nothing if it has none."""
    values = []
    for point in POINTS:
        try:
            values.append((point, fold(tree, point, {"min": min, "max": max})))
        except ZeroDivisionError:
            continue
    return (fold(tree, {"a": a, "b": b}, {"min": minimum, "max": maximum}) if values else None), values


@settings(max_examples=300)
@given(trees)
def test_the_normal_form_its_text_and_its_bounds_are_true(tree):
    size, values = sized(tree)
    for point, value in values:
        assert evaluate(size, point) == value
        assert eval(str(size), {}, point) == value
        assert evaluate(parse_size(format_size(size)), point) == value
    for bound in range(-3, 5) if values else ():
        assert not Bounds().at_most(bound, size) or all(value >= bound for _, value in values)
        assert not Bounds().at_most(size, bound) or all(value <= bound for _, value in values)


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (b + a, "a + b"),
        ((a + 1) * 4 - 4, "4*a"),
        ((a - 3) // 2 + 2, "(a + 1)//2"),
        (a // 2 // 4, "a//8"),
        ((6 * a * b + 6 * a) // (3 * b + 3), "2*a"),
        (5 - a // 2, "5 - a//2"),
        (-(a // 2), "-(a//2)"),
        (minimum(a, a + 1, 9, 4), "min(4, a)"),
        (maximum(a % 4, 3), "3"),
    ],
)
def test_sizes_have_a_short_form_that_onnx_ir_reads(size, text):
    assert str(size) == text
    assert ir.SymbolicDim(text).evaluate({"a": 7, "b": 2}) == evaluate(size, {"a": 7, "b": 2})


@pytest.mark.parametrize("text", ["(((a - 1)//2)) + 1", "floor(a/2 - 1/2) + 1", "ceiling(a/2)", "Max(0, (1 + a)//2)"])
def test_other_exporters_spellings_are_read(text):
    assert parse_size(text) == (a + 1) // 2


@pytest.mark.parametrize("text", ["batch size", "a/2", "f(a)", "a.b", "a//0", "a**99", "(" * 400, "a+" * 9999 + "a"])
def test_other_text_is_one_symbol(text):
    assert parse_size(text) == symbol(text)


def test_an_input_axis_is_one_symbol_whatever_it_looks_like():
    axes = ["n-frames", "n_frames", "a + 1", "a"]
    frames = symbol("n-frames")
    assert parse_size("n-frames", axes) == frames
    assert parse_size("2*n-frames", axes) == parse_size(format_size(2 * frames, axes), axes) == 2 * frames
    assert format_size(2 * frames, axes) == "2*n_frames_1"
    assert format_size(a + 1, axes) == "(a + 1)"


def test_a_dotted_name_stands_in_an_expression_as_it_is():
    name = "p2o.DynamicDimension.1"
    text = format_size(symbol(name) // 2, [name])
    assert ir.SymbolicDim(text).evaluate({name: 9}) == 4
    assert parse_size(text, [name]) == symbol(name) // 2


def test_substitution_is_all_at_once():
    assert substitute(2 * a + b // 3, {"a": b, "b": a}) == 2 * b + a // 3
