import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnxmill
from tests.support.models import assert_valid, op_types, run_model
from tests.support.zoo import zoo_feeds, zoo_path


def converted(name, opset):
    model = ir.from_proto(onnx.load(zoo_path(name)))
    onnxmill.convert_opset(model, opset=opset)
    return model


@pytest.mark.parametrize(
    ("name", "opset"),
    [("minilm", 17), ("llama_op18", 17), ("llama_op18", 23), ("llama_op23", 11), ("whisper_op23", 13)],
)
def test_a_real_model_gives_the_same_outputs(name, opset):
    model = converted(name, opset)
    assert model.opset_imports[""] == opset
    assert_valid(model)
    for feed in zoo_feeds(name):
        for got, want in zip(run_model(model, feed), run_model(zoo_path(name), feed), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def test_a_decomposed_llama_is_about_as_lean_as_one_exported_without_the_new_operators():
    exported = len(onnx.load(zoo_path("llama_op18")).graph.node)
    assert len(op_types(converted("llama_op23", 17))) <= 1.25 * exported
