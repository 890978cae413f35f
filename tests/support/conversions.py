"""Converts a model that is written in ONNX text, and runs it before and after."""

import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir
import pytest
from onnx.reference import ReferenceEvaluator

import onnxmill
from tests.support.models import assert_valid, parse, run_model

NEWEST_RUNTIME_OPSET = 28
TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}


def model_at(text, opset):
    return parse(text, opset, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", max(opset, 9))]))


def converted(text, source, target):
    model = model_at(text, source)
    onnxmill.convert_opset(model, opset=target)
    assert model.opset_imports[""] == target
    assert_valid(model)
    return model


def refusal(text, source, target):
    """Return the error, having checked that the model is unchanged."""
    model = model_at(text, source)
    before = ir.to_proto(model).SerializeToString()
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.convert_opset(model, opset=target)
    assert caught.value.code == "unsupported_conversion"
    assert ir.to_proto(model).SerializeToString() == before
    return caught.value


def run(model, feed):
    if model.opset_imports[""] <= NEWEST_RUNTIME_OPSET:
        return run_model(model, feed)
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(ir.to_proto(model)).run(None, feed)


def make_feed(model, sizes, given=None, *, special=False):
    """Fill the inputs at random. `special` scatters NaN and infinities over the first."""
    random, feed = np.random.default_rng(0), {}
    for value in model.graph.inputs:
        dtype = value.dtype.numpy()
        if value.name in (given or {}):
            feed[value.name] = np.array(given[value.name], dtype)
        elif not value.is_initializer():
            shape = [size if isinstance(size, int) else sizes[size.value] for size in value.shape]
            feed[value.name] = _random_array(random, shape, dtype)
    first = next(iter(feed.values()), np.zeros(0))
    if special and first.size:
        np.put(first, random.integers(first.size, size=3), [np.nan, np.inf, -np.inf])
    return feed


def _random_array(random, shape, dtype):
    if dtype.kind in "iu":
        return np.array(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    numbers = random.normal(size=shape)
    return np.array(numbers > 0 if dtype.kind == "b" else numbers, dtype)


def assert_agree(source, result, feed):
    for got, want in zip(run(result, feed), run(source, feed), strict=True):
        if (tolerance := TOLERANCES.get(np.asarray(want).dtype.name)) is None:
            np.testing.assert_array_equal(got, want, strict=True)
        else:
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)


def assert_converts(text, source, *targets, given=None, empty="", special=False):
    """Check each target at two sizes, then with each axis in `empty` of size 0, then with special values."""
    original = model_at(text, source)
    small, large = {"n": 2, "m": 5, "k": 4}, {"n": 3, "m": 8, "k": 7}
    sizes = [
        small,
        large,
        *({**small, axis: 0} for axis in empty),
        *([{**small, **dict.fromkeys(empty, 0)}] * bool(empty)),
    ]
    feeds = [make_feed(original, each, given) for each in sizes]
    feeds += [make_feed(original, large, given, special=True)] if special else []
    for target in targets:
        result = converted(text, source, target)
        for feed in feeds:
            assert_agree(original, result, feed)
