import numpy as np
import onnx_ir as ir
import pytest

import onnxmill
from tests.support.models import assert_same_outputs, assert_valid, floats, parse, shape_of
from tests.support.zoo import zoo_path

CACHE = """
g (float[b,past] cache, float[b,seq] step, float[total,1] mix, float[?] other)
    => (float[b,Concat_dim_1] joined, float[b,1] mixed, int64[1,found] hits) <float[b,"past + seq"] positive> {
  joined = Concat <axis = 1> (cache, step)
  positive = Relu (joined)
  mixed = MatMul (positive, mix)
  hits = NonZero (other)
}
"""


def test_every_size_that_follows_becomes_an_integer():
    model = parse(CACHE)
    report = onnxmill.fix_axes(model, sizes={"past": 3, "seq": 2}, axes={"cache": {0: 4}, "oth*": {-1: 7}})
    assert report.fixed == {"cache": {0: 4, 1: 3}, "step": {0: 4, 1: 2}, "mix": {0: 5}, "other": {0: 7}}
    assert [shape_of(model, name) for name in ("joined", "positive", "mixed")] == [[4, 5], [4, 5], [4, 1]]
    assert shape_of(model, "hits") == [1, "found"]
    assert_valid(model)
    feed = {"cache": floats(4, 3), "step": floats(4, 2), "mix": floats(5, 1), "other": np.ones(7, np.float32)}
    assert_same_outputs(parse(CACHE), model, feed)


def test_what_stays_dynamic_is_simplified():
    model = parse(CACHE)
    onnxmill.fix_axes(model, sizes={"seq": 1})
    assert (shape_of(model, "positive"), shape_of(model, "mix")) == (["b", "past + 1"], ["total", 1])


def test_a_size_is_solved_for():
    assert onnxmill.fix_axes(parse(CACHE), sizes={"total": 8, "seq": 1}).fixed["cache"] == {1: 7}


def test_an_input_named_by_a_formula_follows_it():
    model = parse('g (float[p] a, float[q] b, float["p + q"] c) => (float["p + q"] y) { y = Neg (c) }')
    report = onnxmill.fix_axes(model, sizes={"p": 2, "q": 3})
    assert shape_of(model, "y") == [5] and "'p + q' follows" in report.warnings[0]


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({"sizes": {"past": 3, "seq": 2, "total": 6}}, "shape_conflict", "MatMul"),
        ({"sizes": {"past": 3, "total": 2}}, "shape_conflict", "MatMul"),
        ({"sizes": {"past": 3, "seq": 2, "Concat_dim_1": 6}}, "shape_conflict", "comes to 5"),
        ({"sizes": {"Concat_dim_1": 6}}, "invalid_pipeline", "Fix past, seq instead"),
        ({"sizes": {"found": 2}}, "invalid_pipeline", "No input's size decides"),
        ({"sizes": {"b": 2}, "axes": {"step": {0: 3}}}, "shape_conflict", "two sizes"),
        ({"axes": {"mix": {1: 2}}}, "shape_conflict", "free_axes"),
        ({"sizes": {"totl": 2}}, "unknown_name", "'total'"),
        ({"sizes": {"b": -1}}, "invalid_pipeline", "greater than or equal to 0"),
    ],
)
def test_refusals_leave_the_model_alone(options, code, cause):
    model = parse(CACHE)
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.fix_axes(model, **options)
    assert caught.value.code == code and cause in caught.value.message
    assert ir.to_proto(model) == ir.to_proto(parse(CACHE))


def test_an_exported_decoder_becomes_wholly_static():
    model = onnxmill.load(zoo_path("llama_op18"))
    onnxmill.fix_axes(model, sizes={"batch": 1, "seq": 4, "past": 6, "total": 10})
    assert all(value.shape.is_static() for node in model.graph for value in node.outputs if value.shape is not None)
    assert shape_of(model, "present.1.key") == [1, 2, 10, 16]
