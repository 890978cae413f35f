"""The step as a whole: its report, real models, files and memory."""

import tracemalloc

import pytest

import onnxmill
from onnxmill.simplifier import folding, rounds, spilling
from onnxmill.steps.simplify import Simplify
from tests.simplifier.support import operators, with_weights
from tests.support.models import assert_same_outputs, floats, parse
from tests.support.zoo import zoo_feeds, zoo_path

BEST_PEER_NODES = {"convnext_op18": 34, "llama_op18": 201, "llama_op23": 118, "vit_op18": 113, "whisper_op23": 47}
PIPELINE = {"steps": [{"type": "simplify"}]}
REDUNDANT = """g (float[2] x) => (float[2] y) {
    k = Constant<value_float = 4.0>() r = Sqrt(k) idle = Cos(x)
    a = Mul(x, r) b = Mul(x, r) i = Identity(b) y = Sub(a, i)
}"""


def test_the_report_counts_each_kind_of_edit():
    report = onnxmill.simplify(parse(REDUNDANT))
    assert report.model_dump(exclude_defaults=True, exclude={"seconds", "findings"}) == {
        "changed": True,
        "nodes_before": 7,
        "nodes_after": 2,
        "folded": 1,
        "merged_nodes": 1,
        "lifted_constants": 1,
        "removed_dead": 1,
        "rules": {"drop-identity": 1},
    }


def test_running_out_of_rounds_is_a_warning(monkeypatch):
    monkeypatch.setattr(rounds, "MAX_ROUNDS", 1)
    assert "still shrinking" in onnxmill.simplify(parse(REDUNDANT)).warnings[0]


def test_the_postcondition_refuses_a_dead_node():
    with pytest.raises(onnxmill.Error, match="nothing needs it"):
        Simplify().check(parse(REDUNDANT), None)


@pytest.mark.parametrize(("name", "best_peer"), BEST_PEER_NODES.items())
def test_real_models_shrink_and_verify(name, best_peer, tmp_path):
    report = onnxmill.run(PIPELINE, zoo_path(name), tmp_path / "a.onnx")
    assert report.verification.level == "numeric"
    assert report.after.nodes <= 1.05 * best_peer
    assert report.after.bytes < report.before.bytes
    assert (report.after.inputs, report.after.outputs) == (report.before.inputs, report.before.outputs)
    for feed in zoo_feeds(name):
        assert_same_outputs(zoo_path(name), tmp_path / "a.onnx", feed, atol=1e-5)
    onnxmill.run(PIPELINE | {"verify": {"level": "none"}}, zoo_path(name), tmp_path / "b.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_weights_that_are_generated_stay_so(tmp_path):
    report = onnxmill.run(
        PIPELINE | {"verify": {"level": "structure"}}, zoo_path("light_squeezenet"), tmp_path / "a.onnx"
    )
    assert report.after.bytes < report.before.bytes


def save_transposing_model(path, layers):
    weights = {f"w{index}": floats(512, 512, seed=index) / 20 for index in range(layers)}
    inputs = ", ".join(f"float[512,512] {name}" for name in weights)
    body = " ".join(f"t{i} = Transpose(w{i}) v{i + 1} = MatMul(v{i}, t{i})" for i in range(layers))
    model = parse(f"g (float[1,512] v0, {inputs}) => (float[1,512] v{layers}) {{ {body} }}")
    onnxmill.save(with_weights(model, weights), path)


def test_folded_weights_are_not_all_held(tmp_path, monkeypatch):
    monkeypatch.setattr(spilling, "MAX_HELD_BYTES", 2**20)
    save_transposing_model(tmp_path / "a.onnx", layers=40)
    onnxmill.simplify(parse(REDUNDANT))  # the rules are compiled once
    model = onnxmill.load(tmp_path / "a.onnx")
    tracemalloc.start()
    onnxmill.simplify(model)
    onnxmill.save(model, tmp_path / "b.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert operators(model) == ["MatMul"] * 40
    assert peak < (tmp_path / "a.onnx").stat().st_size / 4
    assert_same_outputs(tmp_path / "a.onnx", tmp_path / "b.onnx", {"v0": floats(1, 512)}, rtol=1e-3, atol=1e-2)


def test_a_weight_past_the_limit_is_not_folded(tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "MAX_TENSOR_BYTES", 2**19)
    save_transposing_model(tmp_path / "a.onnx", layers=1)
    assert not onnxmill.simplify(onnxmill.load(tmp_path / "a.onnx")).changed
