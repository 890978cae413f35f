"""Whole deployment tasks, each one job through S3 on a small model, judged by running what was published."""

import numpy as np
import onnx
import pytest

import onnxmill
from tests.support.layered import run_by_name
from tests.support.models import floats, parse, write
from tests.support.zoo import zoo_feeds, zoo_path


def numbers(count, seed):
    return ", ".join(f"{number:.3f}" for number in floats(count, seed=seed))


CLASSIFIER = f"""g (float[batch, 3, 8, 8] image) => (float[batch, 5] logits)
    <float[4, 3, 3, 3] w = {{{numbers(108, 1)}}}, float[5, 4] fc = {{{numbers(20, 2)}}}> {{
    c = Conv<pads = [1, 1, 1, 1]>(image, w)
    r = Relu(c)
    p = GlobalAveragePool(r)
    features = Flatten(p)
    logits = Gemm<transB = 1>(features, fc)
}}"""
ENCODER = f"""g (int64[B, S] input_ids, int64[B, S] token_type_ids) => (float[B, S, 4] last_hidden_state)
    <float[6, 4] words = {{{numbers(24, 3)}}}, float[2, 4] types = {{{numbers(8, 4)}}}> {{
    a = Gather(words, input_ids)
    b = Gather(types, token_type_ids)
    last_hidden_state = Add(a, b)
}}"""
TWO_RATES = """g (float[N] input, int64 sr) => (float[N] output) <int64 wide = {16000}> {
    is_wide = Equal(sr, wide)
    output = If(is_wide) <then_branch = a () => (float[N] p) { p = Sin(input) },
                          else_branch = b () => (float[N] q) { q = Cos(input) }>
}"""
NPU = ["Cast", "Transpose", "Sub", "Mul", "Add", "Conv", "Relu", "MaxPool", "AveragePool", "Reshape", "MatMul"]
IMAGE = floats(1, 3, 8, 8)


@pytest.fixture
def make(deployed, tmp_path):
    """Run a job, and return the downloaded result's path and that of its source."""

    def run(source, *steps, **rest):
        if isinstance(source, str):
            onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]>{source}'), tmp_path / "in.onnx")
            source = tmp_path / "in.onnx"
        job = deployed.run(deployed.put(source), {"steps": list(steps), **rest})
        assert job["state"] == "succeeded", job["error"]
        assert job["result"]["report"]["verification"]["level"] == "numeric"
        with onnxmill.Client(deployed.url, deployed.key) as client:
            return client.download(job["id"], tmp_path / job["id"]), source

    return run


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def test_fused_operators_become_plain_onnx(make, tmp_path):
    fused = parse("""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[1, S, 4] x) => (float[1, S, 4] y) <float[4] gain = {1, 2, 3, 4}> {
            activated = com.microsoft.FastGelu(x)
            y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 1e-5>(activated, x, gain)
        }""")
    profile = {"opset": 17, "domains": ["ai.onnx"]}
    result, source = make(write(fused, tmp_path / "fused.onnx"), {"type": "target", "profile": profile})
    assert not any(node.domain for node in onnx.load(result).graph.node)
    assert_close(*(run_by_name(path, {"x": floats(1, 3, 4)})["y"] for path in (result, source)))


def test_a_classifier_keeps_to_an_npus_operators(make):
    profile = {"opset": 11, "allow_ops": NPU, "static_shapes": True}
    result, source = make(
        CLASSIFIER, {"type": "fix_axes", "sizes": {"batch": 1}}, {"type": "target", "profile": profile}
    )
    assert operators(result) <= set(NPU)
    assert_close(*(run_by_name(path, {"image": IMAGE})["logits"] for path in (result, source)))


def test_an_encoder_takes_int32_and_pools(make):
    pooled = "LpNormalization(ReduceMean(last_hidden_state, axes=[1], keepdims=0), axis=-1)"
    result, source = make(
        ENCODER,
        {"type": "edit_inputs", "inputs": {"*": {"dtype": "int32"}, "token_type_ids": {"freeze": 0}}},
        {"type": "edit_outputs", "append": {"embedding": pooled}, "drop": ["last_hidden_state"]},
        {"type": "set_metadata", "metadata": {"pooling": "mean"}},
    )
    ids = np.int64([[5, 1, 2]])
    mean = run_by_name(source, {"input_ids": ids, "token_type_ids": 0 * ids})["last_hidden_state"].mean(1)
    assert_close(run_by_name(result, {"input_ids": np.int32(ids)})["embedding"], mean / np.linalg.norm(mean))
    assert onnx.load(result).metadata_props[0].value == "mean"


def test_a_classifier_takes_a_cameras_bytes_and_gives_its_features(make):
    mean, std = np.float32([124, 116, 104]), np.float32([58, 57, 56])
    image = {"dtype": "uint8", "layout": "NHWC", "reverse_channels": True, "mean": mean.tolist(), "std": std.tolist()}
    steps = {"type": "edit_inputs", "inputs": {"image": image}}, {"type": "edit_outputs", "add": ["features"]}
    result, source = make(CLASSIFIER, *steps)
    rgb = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 3), np.uint8)
    got = run_by_name(result, {"image": rgb[..., ::-1].copy()})
    assert_close(got["logits"], run_by_name(source, {"image": ((rgb - mean) / std).transpose(0, 3, 1, 2)})["logits"])
    assert got["features"].shape == (1, 4)


def test_a_frozen_rate_leaves_one_branch(make):
    result, _ = make(TWO_RATES, {"type": "edit_inputs", "inputs": {"sr": {"freeze": 16000}}}, {"type": "simplify"})
    assert operators(result) == {"Sin"}


def test_a_backbone_and_a_head_at_another_opset_become_one_model(make, deployed):
    body, source = make(CLASSIFIER, {"type": "extract", "outputs": ["features"]})
    head, _ = make(
        source,
        {"type": "extract", "inputs": ["features"]},
        {"type": "rename_tensors", "names": {"features": "x"}},
        {"type": "convert_opset", "opset": 11},
    )
    result, _ = make(body, {"type": "merge", "model": deployed.put(head), "connect": {"x": "features"}})
    assert_close(*(run_by_name(path, {"image": IMAGE})["logits"] for path in (result, source)))


def test_prefill_and_decode_share_their_weights(make):
    sizes = {"prefill": {"seq": 4, "past": 0, "total": 4}, "decode": {"seq": 1, "past": 4, "total": 5}}
    variants = {
        name: [{"type": "fix_axes", "sizes": {"batch": 1, **fixed}}, {"type": "simplify"}]
        for name, fixed in sizes.items()
    }
    result, source = make(
        zoo_path("llama_op18"), {"type": "infer_shapes"}, variants=variants, save={"weights": "external"}
    )
    assert sum(file.stat().st_size for file in result.parent.glob("*.data")) < source.stat().st_size
    cache = {f"past.{layer}.{kind}": floats(1, 2, 0, 16) for layer in (0, 1) for kind in ("key", "value")}
    feed = {"input_ids": np.int64([[3, 1, 4, 1]]), "attention_mask": np.ones((1, 4), np.int64), **cache}
    outputs = run_by_name(result.with_suffix(".prefill.onnx"), feed | {"position_ids": np.arange(4)[None]})
    feed = {name.replace("present", "past"): value for name, value in outputs.items()}
    feed |= {"input_ids": np.int64([[5]]), "attention_mask": np.ones((1, 5), np.int64), "position_ids": np.int64([[4]])}
    assert_close(*(run_by_name(path, feed)["logits"] for path in (result.with_suffix(".decode.onnx"), source)))


def test_four_parts_run_one_after_the_other(make):
    result, source = make(zoo_path("llama_op18"), {"type": "split", "parts": 4}, save={"weights": "external"})
    values = zoo_feeds("llama_op18")[0]
    for number in range(1, 5):
        values |= run_by_name(result.with_suffix(f".part{number}.onnx"), values)
    for name, want in run_by_name(source, values).items():
        assert_close(values[name], want)
