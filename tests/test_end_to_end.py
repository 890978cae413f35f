"""Real models through the API and a worker: on PostgreSQL, Redis and S3, and again in local mode."""

import hashlib

import numpy as np
import onnx
import pytest
from sqlalchemy import select

from onnxmill_service.database.tables import provenance
from tests.support.deployments import unique
from tests.support.models import assert_same_outputs, floats, parse, run_model
from tests.support.zoo import zoo_feeds, zoo_path

THIRD_LAYER = "/encoder/layer.2/output/LayerNorm/Add_1_output_0"
FOLD_RESHAPE_INTO_CONCAT = {
    "name": "fold-reshape-into-concat",
    "match": "Reshape(Transpose(Concat(*xs, axis=1), perm=[0, 1, 3, 2]), s)",
    "where": "all(shape(x)[:2] == [1, 1] for x in xs)"
    " and value(s) == [1, len(xs) * shape(xs[0])[3], 1, shape(xs[0])[2]]",
    "replace": "Transpose(Concat(*xs, axis=3), perm=[0, 3, 1, 2])",
}


def provenance_of(mill, job):
    return mill.sql(select(provenance).where(provenance.c.job_id == job["id"]))


def verified_result(mill, source, steps, folder):
    """Run a job, check its evidence and its record, and return its report and its result's path."""
    job = mill.run(source, steps)
    path = mill.download(job, folder)
    report = job["result"]["report"]
    assert report["verification"]["level"] == "numeric"
    assert all(step["changed"] for step in report["steps"])
    (record,) = provenance_of(mill, job)
    assert (record["source_uri"], record["result_digest"]) == (source, job["result"]["digest"])
    assert record["source_files"][0]["sha256"] == hashlib.sha256(mill.get(source)).hexdigest()
    assert record["result_files"][0]["sha256"] == hashlib.sha256(mill.get(job["result"]["uri"])).hexdigest()
    assert [step["type"] for step in record["report"]["steps"]] == [step["type"] for step in steps]
    assert record["tools"]["onnx"] == onnx.__version__
    assert record["worker"] and record["started_at"] < record["finished_at"]
    return report, path


def test_minilm_through_all_five_core_steps(mill, tmp_path):
    square = {"name": "square", "match": "Pow(x, 2)", "replace": "Mul(x, x)"}
    steps = [
        {"type": "infer_shapes"},
        {"type": "rename_axes", "axes": {"input_ids": {0: "batch", 1: "tokens"}}},
        {"type": "convert_opset", "opset": 17},
        {"type": "rewrite", "rules": [square], "require_match": True},
        {"type": "extract", "outputs": [THIRD_LAYER]},
    ]
    report, path = verified_result(mill, mill.put(zoo_path("minilm")), steps, tmp_path)
    assert report["after"]["opsets"] == {"ai.onnx": 17}
    assert report["after"]["outputs"] == [{"name": THIRD_LAYER, "type": "float32", "shape": ["batch", "tokens", 384]}]
    assert report["after"]["operators"]["Softmax"] == 3 and "Pow" not in report["after"]["operators"]

    source = onnx.load(zoo_path("minilm"))
    source.graph.output.add(name=THIRD_LAYER)
    feed = zoo_feeds("minilm")[1]
    np.testing.assert_allclose(run_model(path, feed)[0], run_model(source, feed)[-1], atol=1e-4)


def test_a_decoder_with_external_data_goes_down_an_opset(mill, tmp_path):
    (tmp_path / "source").mkdir()
    source = tmp_path / "source" / "llama.onnx"
    onnx.save(onnx.load(zoo_path("llama_op18")), source, save_as_external_data=True, location="llama.onnx_data")
    steps = [{"type": "convert_opset", "opset": 17}]
    report, path = verified_result(mill, mill.put_folder(source), steps, tmp_path / "result")
    assert report["after"]["opsets"] == {"ai.onnx": 17}
    (weights,) = path.parent.glob("weights-*.data")
    assert weights.read_bytes() == source.with_name("llama.onnx_data").read_bytes()
    assert_same_outputs(source, path, zoo_feeds("llama_op18")[0], atol=1e-5)


@pytest.mark.parametrize("count", [2, 12, 40])
def test_one_rule_fires_for_any_number_of_inputs(mill, tmp_path, count):
    names = [f"head{index}" for index in range(count)]
    source = parse(f"""
        g ({", ".join(f"float[1,1,12,64] {name}" for name in names)}) => (float[1,{64 * count},1,12] y)
        <int64[4] target = {{1, {64 * count}, 1, 12}}> {{
            joined = Concat <axis = 1> ({", ".join(names)})
            turned = Transpose <perm = [0, 1, 3, 2]> (joined)
            y = Reshape (turned, target)
        }}""")
    steps = [{"type": "rewrite", "rules": [FOLD_RESHAPE_INTO_CONCAT]}]
    report, path = verified_result(mill, mill.put(source), steps, tmp_path)
    assert report["after"]["operators"] == {"Concat": 1, "Transpose": 1}
    assert_same_outputs(source, path, {name: floats(1, 1, 12, 64, seed=seed) for seed, name in enumerate(names)})


def test_a_rule_that_changes_values_fails_and_publishes_nothing(mill):
    source = mill.put(parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add (a, b) }"))
    folder = f"{mill.out}/{unique('')}"
    steps = [{"type": "rewrite", "rules": [{"name": "wrong", "match": "Add(a, b)", "replace": "Sub(a, b)"}]}]
    job = mill.run(source, steps, destination=f"{folder}model.onnx")
    assert (job["state"], job["error"]["code"], job["error"]["step"]) == ("failed", "verification_failed", "rewrite")
    assert "'wrong'" in job["error"]["message"]
    assert job["result"] is None and not mill.names_under(folder) and not provenance_of(mill, job)
