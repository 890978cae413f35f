import itertools

import numpy as np
import pytest

from tests.simplifier.support import constant_input, operators, simplified
from tests.support.models import floats, shape_of

NUMBERS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, int64[1] six = {6},
    int64[1] rest = {-1}>"""
SIZES = "shape = Shape(x) b = Gather(shape, zero) s = Gather(shape, one)"


def over_sizes(body, rank, *sizes, inputs=""):
    """Simplify a graph over `x[b,s,6]`, whose sizes are in `b` and `s`."""
    output = ",".join("?" * rank)
    text = f"g (float[b,s,6] x {inputs}) => (float[{output}] y) {NUMBERS} {{ {SIZES} {body} }}"
    return simplified(text, *({"x": floats(b, s, 6)} for b, s in sizes))


@pytest.mark.parametrize(
    ("entries", "allowzero", "target", "sizes"),
    [
        ("b, s, two, three", 0, [0, 0, 2, 3], itertools.product([0, 1, 4], repeat=2)),
        ("b, s, two, three", 1, [0, 0, 2, 3], itertools.product([0, 1, 4], repeat=2)),
        ("b, s, rest, three", 0, [0, 0, 2, 3], [(1, 1), (2, 5)]),
        ("both, six", 1, [-1, 6], itertools.product([0, 1, 4], repeat=2)),
        ("b, rest", 0, [0, -1], [(1, 0), (2, 5)]),
    ],
)
def test_a_reshape_target_becomes_a_constant_that_keeps_the_axes_dynamic(entries, allowzero, target, sizes):
    body = f"both = Mul(b, s) t = Concat<axis = 0>({entries}) y = Reshape<allowzero = {allowzero}>(x, t)"
    model = over_sizes(body, len(target), *sizes)
    assert operators(model) == ["Reshape"]
    assert constant_input(model, "Reshape", 1) == target
    assert shape_of(model, "x") == ["b", "s", 6]


def test_minus_one_is_not_put_beside_a_size_that_may_be_zero():
    model = over_sizes("n = Mul(s, six) t = Concat<axis = 0>(b, n) y = Reshape(x, t)", 2, (0, 3), (2, 3), (2, 0))
    assert "Concat" in operators(model)


def test_a_computed_zero_still_copies_a_size():
    text = f"""g (float[a,b] x, float[n] other) => (int64[1] y) {NUMBERS} {{
        n = Shape(other) t = Concat<axis = 0>(n, rest) r = Reshape(x, t) y = Shape<end = 1>(r)
    }}"""
    simplified(text, *({"x": floats(4, 3), "other": floats(n)} for n in (0, 2, 6)))


def test_a_node_that_alone_narrows_an_input_axis_stays():
    text = "g (float[n,3] x) => (float[2,3] y, int64[2] z) <int64[2] t = {2, 3}> { y = Reshape(x, t) z = Shape(x) }"
    assert operators(simplified(text, {"x": floats(2, 3)})) == ["Reshape", "Shape"]


def test_static_axes_of_a_dynamic_tensor_fold():
    model = over_sizes("c = Gather(shape, two) f = Cast<to = 1>(c) r = Sqrt(f) y = Div(x, r)", 3, (2, 3))
    assert operators(model) == ["Div"]


def test_an_expand_target_becomes_a_constant():
    body = "u = Unsqueeze(x, one) t = Concat<axis = 0>(b, three, s, six) y = Expand(u, t)"
    model = over_sizes(body, 4, (0, 2), (1, 1), (2, 4))
    assert operators(model) == ["Unsqueeze", "Expand"]
    assert constant_input(model, "Expand", 1) == [1, 3, 1, 6]


def test_a_slice_to_the_end_needs_no_size():
    model = over_sizes("y = Slice(x, one, s, one)", 3, (2, 0), (2, 1), (2, 4))
    assert operators(model) == ["Slice"]


def test_a_bound_is_counted_from_the_end_only_if_it_cannot_be_negative():
    sizes = [(2, s) for s in range(5)]
    assert "Sub" in operators(over_sizes("n = Sub(s, three) y = Slice(x, zero, n, one)", 3, *sizes))
    body = "c = Concat<axis = 1>(x, x) n = Add(s, s) m = Add(n, three) y = Slice(c, one, m, one)"
    assert operators(over_sizes(body, 3, *sizes)) == ["Concat", "Slice"]


def test_one_size_is_computed_once_however_it_is_reached():
    body = """t = Transpose<perm = [1, 0, 2]>(x) other = Shape(t) again = Gather(other, zero) b2 = Gather(other, one)
        sizes = Concat<axis = 0>(s, again, b2, one) y = ConstantOfShape(sizes)"""
    assert operators(over_sizes(body, 4, (2, 3), (0, 1))) == ["Shape", "Gather", "Gather", "Concat", "ConstantOfShape"]


def test_sizes_are_picked_from_a_shape_that_is_there():
    model = over_sizes("t = Concat<axis = 0>(s, b) y = ConstantOfShape(t)", 2, (2, 3), (0, 1))
    assert operators(model) == ["Shape", "Gather", "ConstantOfShape"]
    assert constant_input(model, "Gather", 1) == [1, 0]


def test_the_expand_idiom_of_pytorch_dissolves():
    body = """t = Concat<axis = 0>(b, rest, rest) n = Shape(t) ones = ConstantOfShape<value = int64[1] {1}>(n)
        minus = Mul(ones, rest) is = Equal(t, minus) w = Where(is, ones, t) y = Expand(x, w)"""
    assert operators(over_sizes(body, 3, (2, 3), (0, 1))) == ["Identity"]


def test_nothing_is_folded_on_the_word_of_an_annotation():
    text = """<ir_version: 8, opset_import: ["" : 18, "my" : 1]>
        g (float[n] x) => (int64[1] y) <float[1] c> { c = my.Op(x) y = Shape(c) }"""
    assert operators(simplified(text)) == ["Op", "Shape"]


def test_a_stale_annotation_that_would_now_be_caught_is_dropped():
    text = f"""g (float[2,6] x) => (float[3,4] y) {NUMBERS[:-1]}, float[5,5] r> {{
        h = Abs(three) t = Concat<axis = 0>(h, rest) r = Reshape(x, t) y = Relu(r)
    }}"""
    assert shape_of(simplified(text), "r") is None


def test_a_branch_that_cannot_run_does_not_stop_the_model_from_loading():
    text = f"""g (float[6] x, bool c) => (float[?,?] y) {NUMBERS} {{
        h = Abs(three) t = Concat<axis = 0>(h, rest) r = Reshape(x, t)
        y = If(c) <then_branch = t () => (float[?,?] p) {{ q = Squeeze(r, zero) p = Unsqueeze(q, one) }},
                   else_branch = e () => (float[?,?] n) {{ n = Neg(r) }}>
    }}"""
    simplified(text, {"x": floats(6), "c": np.array(False)})
