"""Small models that other converters get wrong, each with its stated result."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnxmill
from tests.support.models import assert_valid, case, op_types, run_model, write


def converted(name):
    model, options, feeds = case(name)
    onnxmill.convert_opset(model, **options)
    assert model.opset_imports[""] == options["opset"]
    assert_valid(model)
    return model, feeds[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("convert_softmax_13_to_12", [0.5] * 4),
        ("convert_softmax_11_to_18", [0.25] * 4),
        ("convert_resize_nearest_down_10_to_13", [0, 2, 4]),
        ("convert_groupnorm_18_to_21", [-0.5, 0.5, -5, 5]),
        ("convert_local_function_17_to_18", [2, 4]),
        ("convert_gridsample_18_to_20", [2.5]),
        ("convert_reducemean_18_to_17", [2, 7]),
        ("convert_layernorm_17_to_13", [-1, 3]),
        ("convert_ir_version_21_to_13", [0]),
    ],
)
def test_a_case_gives_its_stated_output(name, expected):
    np.testing.assert_allclose(run_model(*converted(name))[0].ravel(), expected, atol=1e-4)


def test_group_normalization_gets_a_gain_for_each_channel_and_keeps_its_epsilon():
    (node,) = converted("convert_groupnorm_18_to_21")[0].graph
    assert node.inputs[1].const_value.numpy().tolist() == [1, 1, 10, 10]
    assert node.attributes["epsilon"].value == 3


def test_a_function_is_kept_and_converted():
    model, _ = converted("convert_local_function_17_to_18")
    peak = model.functions["kit", "RowPeak", ""][-1]
    assert op_types(model) == ["RowPeak"]
    assert (peak.op_type, len(peak.inputs), list(peak.attributes)) == ("ReduceMax", 2, [])


def test_grid_sample_takes_the_new_name_of_its_mode():
    assert converted("convert_gridsample_18_to_20")[0].graph[0].attributes["mode"].value == "linear"


def test_axes_become_an_attribute_even_from_external_data(tmp_path):
    source, options, feeds = case("convert_reducemean_18_to_17")
    last = source.graph.initializers["last"]
    last.const_value = ir.tensor(last.const_value.numpy(), name="last")
    path = write(source, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert onnx.load(path, load_external_data=False).graph.initializer[0].external_data
    model = onnxmill.load(path)
    onnxmill.convert_opset(model, **options)
    assert list(model.graph[0].attributes["axes"].value) == [-1]
    assert not model.graph.initializers
    assert run_model(model, feeds[0])[0].tolist() == [[2], [7]]


def test_the_ir_version_is_lowered_with_the_opset():
    assert converted("convert_ir_version_21_to_13")[0].ir_version == 7
