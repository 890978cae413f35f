"""Small models on which other tools claim a wrong size."""

import pytest

import onnxmill
from tests.support.models import assert_valid, case, run_model, shape_of

EXPECTED = {
    "infer_slice_clamp": {"first4": ["min(4, n)"], "last3": ["min(3, n)"], "rest": ["max(0, n - 2)"], "back": ["n"]},
    "infer_broadcast_two_symbols": {"y": ["max(p, q)*min(1, p, q)", 2]},
    "infer_loop_early_exit": {"ys": ["unk_1", 2]},
    "infer_minus_one_dim": {"a": ["a_dim_0", 3], "y": ["a_dim_0 + 2", 3]},
    "infer_cache_concat": {"joined": ["b", "fresh + past", 4], "flat": ["b", "4*fresh + 4*past"]},
    "infer_overridable_shape": {"y": ["unk_1", "unk_2"]},
    "infer_stale_value_info": {"h": ["batch", 3], "y": ["batch", 3]},
    "infer_awkward_symbol_names": {
        "a": ["batch size", 2],
        "y": ["batch_size + n_frames", 2],
        "z": ["E*N"],
        "w": ["2*n_frames"],
    },
}


@pytest.mark.parametrize("name", EXPECTED)
def test_case_gives_its_stated_shapes_and_still_runs(name):
    source, options, feeds = case(name)
    model, _, _ = case(name)
    onnxmill.infer_shapes(model, **options)
    assert {value: shape_of(model, value) for value in EXPECTED[name]} == EXPECTED[name]
    assert_valid(model)
    for feed in feeds:
        assert [x.tolist() for x in run_model(model, feed)] == [x.tolist() for x in run_model(source, feed)]


def test_the_stale_annotation_is_reported():
    report = onnxmill.infer_shapes(case("infer_stale_value_info")[0])
    assert [item.model_dump() for item in report.replaced] == [
        {"value": "h", "declared": "float[1,3]", "inferred": "float[batch,3]"}
    ]
