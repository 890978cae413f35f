"""The pipelines in `examples/` do what their comments say, on real models."""

from pathlib import Path

import numpy as np
import pytest

import onnxmill
from tests.support.layered import run_by_name
from tests.support.models import assert_same_outputs, floats, run_model
from tests.support.zoo import zoo_feeds, zoo_path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, model, output="out.onnx"):
    report = onnxmill.run(EXAMPLES / f"{example}.yaml", zoo_path(model), output)
    assert report.verification.level == "numeric"
    return report.after


@pytest.mark.parametrize("model", ["vit_op18", "vit_op23"])
def test_prepare_for_npu(model):
    result = run("prepare-for-npu", model)
    assert result.opsets == {"ai.onnx": 13} and result.inputs[0].shape == [1, 3, 224, 224]
    assert not {"Shape", "LayerNormalization", "Gelu", "Attention"} & set(result.operators)
    assert_same_outputs(zoo_path(model), "out.onnx", {"pixel_values": floats(1, 3, 224, 224)}, rtol=1e-3, atol=1e-4)


def test_the_halves_of_the_split_encoder_make_the_whole():
    front, back = (run(f"split-encoder-{half}", "minilm", f"{half}.onnx") for half in ("front", "back"))
    assert front.outputs[0] == back.inputs[0] and back.inputs[0].shape == ["batch", "tokens", 384]
    assert front.operators["Softmax"] == back.operators["Softmax"] == 3
    feed = zoo_feeds("minilm")[0]
    (hidden,) = run_model("front.onnx", feed)
    joined = run_model("back.onnx", {"hidden": hidden, "attention_mask": feed["attention_mask"]})
    np.testing.assert_array_equal(joined, run_model(zoo_path("minilm"), feed))


@pytest.mark.parametrize(("model", "opset"), [("ppocr_cls", 17), ("convnext_op18", 18), ("whisper_op23", 21)])
def test_tidy_zoo(model, opset):
    assert run("tidy-zoo", model).opsets["ai.onnx"] == opset
    assert_same_outputs(zoo_path(model), "out.onnx", zoo_feeds(model)[0], rtol=1e-3, atol=1e-4)


def test_the_language_models_parts_take_a_prompt_and_then_a_token():
    run("language-model-parts", "llama_op18", "llm.onnx")
    cache = {f"past.{layer}.{kind}": floats(1, 2, 0, 16) for layer in (0, 1) for kind in ("key", "value")}
    for variant, tokens in (("prefill", np.arange(16)[None]), ("decode", np.int64([[16]]))):
        mask = np.ones((1, tokens.max() + 1), np.int64)
        values = {"input_ids": tokens, "position_ids": tokens, "attention_mask": mask, **cache}
        for part in (1, 2):
            values |= run_by_name(f"llm.{variant}.part{part}.onnx", values)
        np.testing.assert_allclose(values["logits"], run_by_name(zoo_path("llama_op18"), values)["logits"], atol=1e-5)
        cache = {name: values[name.replace("past", "present")] for name in cache}
