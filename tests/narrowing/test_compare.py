import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnxmill
from onnxmill_cli.main import run
from tests.narrowing.support import convolutional, images, model_of, perceptron, quantize, rows
from tests.support.models import floats, run_model


@pytest.fixture
def pair(mill):
    onnx.save(perceptron(), mill.source)
    onnx.save(perceptron(b2=np.zeros(64, np.float32)), mill.output)
    return [str(mill.source), str(mill.output)]


def test_a_model_equals_itself(pair):
    found = onnxmill.compare(pair[0], pair[0])
    assert (found.within_budget, found.made_up, found.first_divergence) == (True, True, None)


def test_the_figures_and_the_first_tensor_that_diverges(mill, pair):
    found = onnxmill.compare(*pair, samples=mill.samples(rows, count=5))
    all_rows = {"x": np.concatenate([rows(seed)["x"] for seed in range(5)])}
    assert found.outputs["y"]["relative_error"].value == pytest.approx(mill.error(all_rows), rel=1e-4)
    assert (found.within_budget, found.samples) == (False, 5)
    assert (found.first_divergence.tensor, found.first_divergence.operator) == ("c", "Gemm")


def test_the_command_exits_by_the_budget(pair, capsys):
    assert run(["compare", *pair]) == 1
    assert "c (Gemm)" in capsys.readouterr().out
    assert run(["compare", *pair, "--budget", "cosine=0.9", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"]["y"]["cosine"]["limit"] == 0.9
    assert run(["compare", *pair, "--budget", "cosin=0.9"]) == 2


def test_the_commands_of_both_steps(mill, pair, capsys):
    assert run(["cast", pair[0], "-o", pair[1], "--keep-float", "first"]) == 0
    assert "kept 1 in float32, as keep_float asks: first" in capsys.readouterr().out
    options = ["--mode", "static", "--samples", mill.samples(rows), "--budget", "top1=0.8"]
    assert run(["quantize", pair[0], "-o", pair[1], *options]) == 0
    assert "quantize, on 3 held-out samples: top1 of 'y'" in capsys.readouterr().out


def test_models_with_other_names_are_told_apart(mill, pair):
    onnx.save(model_of("g (float[n, 64] x) => (float[n, 64] z) { z = Relu(x) }"), mill.output)
    with pytest.raises(onnxmill.Error, match="no output 'y', only 'z'"):
        onnxmill.compare(*pair)


def saturating():
    """As other tools write it: signed weights over their whole range."""
    text = """g (float[n, 64] x) => (float[n, 16] y) <float s = {0.02}, uint8 z = {128}, int8 none = {0}> {
        q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = DequantizeLinear(w, s, none)
        [product] y = MatMul(a, b)
    }"""
    return model_of(text, w=np.where(floats(64, 16) > 0, 127, -127).astype(np.int8))


def test_layers_that_saturate_elsewhere_are_named(mill):
    onnx.save(saturating(), mill.source)
    assert onnxmill.compare(mill.source, mill.source).saturating_layers == ["product"]


RUN_ALL = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
for path in sys.argv[1:]:
    session = onnxruntime.InferenceSession(path, options)
    numpy.save(path + ".npy", session.run(None, dict(numpy.load(path + ".npz")))[0])
"""


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user on x86")
def test_results_hold_on_a_processor_without_vnni(mill):
    cases = {"other tool": (saturating(), rows(50))}
    for signed in (False, True):
        for name, make, mode, feed in [
            ("dynamic", perceptron, "dynamic", rows),
            ("static", convolutional, "static", images),
        ]:
            mill.run(make(), quantize(mode, signed=signed), samples=feed)
            cases[f"{name} {signed}"] = (mill.result, feed(50))
    for to in ("int8", "int4"):
        mill.run(perceptron(), quantize("weights", to=to, budget={"relative_error": 0.5}), samples=rows)
        cases[to] = (mill.result, rows(50))
    for name, (model, feed) in cases.items():
        onnx.save(model, mill.folder / name)
        np.savez(mill.folder / f"{name}.npz", **feed)
    haswell = ["qemu-x86_64", "-cpu", "Haswell-v4", sys.executable, "-c", RUN_ALL]
    subprocess.run([*haswell, *cases], cwd=mill.folder, check=True, capture_output=True)

    def gap(name):
        model, feed = cases[name]
        want = run_model(model, feed)[0]
        return np.linalg.norm(np.load(mill.folder / f"{name}.npy") - want) / np.linalg.norm(want)

    assert [name for name in cases if gap(name) > 0.02] == ["other tool"]
