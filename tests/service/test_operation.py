"""Metrics, pruning and settings."""

import json

import onnx_ir as ir
import pytest
from prometheus_client.parser import text_string_to_metric_families

from service.errors import InvalidSettings
from service.settings import load_settings
from tests.support.job_models import INFER, relu


def samples(mill):
    families = text_string_to_metric_families(mill.client(None).get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_metrics_count_outcomes_and_time_stages(mill):
    before = samples(mill)
    mill.run(mill.put(relu()), INFER, cache=False)
    mill.run(mill.put(b"?"))
    grown = {key for key, value in samples(mill).items() if value > before[key]}
    assert grown >= {
        ("onnxmill_jobs_total", "succeeded"),
        ("onnxmill_jobs_total", "failed"),
        ("onnxmill_stage_seconds_sum", "verify"),
        ("onnxmill_stage_seconds_bucket", "+Inf", "publish"),
    }
    assert ("onnxmill_jobs_total", "cancelled") not in grown


def test_prune_removes_only_what_is_old_and_unneeded(deploy, servers):
    mill = deploy(servers)
    store, model = f"{mill.root}/store", ir.to_proto(relu()).SerializeToString()
    used, waiting, _ = (
        mill.http.put(f"/v1/uploads/{name}", content=model).json()["uri"]
        for name in ("used/model.onnx", "waiting/model.onnx", "waiting/w.bin")
    )
    done = mill.run(used)
    mill.workers[0].stop()
    mill.submit(waiting)
    mill.put(b"left by a job that failed", f"{store}/results/admin/failed/w.data")

    def prune(*options):
        removed = json.loads(mill.cli("prune", "--json", *options).stdout)
        return removed["uploads"]["count"], removed["results"]["count"]

    assert prune() == (0, 0)
    assert prune("--days", 0, "--dry-run") == prune("--days", 0) == (1, 1)
    assert mill.get(done["result"]["uri"])
    prune("--days", 0, "--results")
    assert mill.names_under(store) == ["uploads/admin/waiting/model.onnx", "uploads/admin/waiting/w.bin"]
    assert mill.job(done) == done


def test_settings_are_read_as_people_type_them(monkeypatch):
    typed = {"ALLOW_READ": "s3://zoo/ , S3://b/x,", "JOB_MEMORY": "4 GiB", "LOG_LEVEL": "DEBUG", "STORE": ""}
    monkeypatch.setattr("os.environ", {f"ONNXMILL_{name}": value for name, value in typed.items()})
    settings = load_settings()
    assert (settings.allow_read, settings.job_memory, settings.store) == (["s3://zoo", "s3://b/x"], 4 * 2**30, None)


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setattr("os.environ", {"ONNXMILL_ALLOW_READ": "/models"})
    with pytest.raises(InvalidSettings, match=r"ONNXMILL_ALLOW_READ: .*file:///"):
        load_settings()
