"""Reproductions and caveats reach the user, by every way in."""

import io
import json
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest

import onnxmill
from tests.support.deployments import unique
from tests.support.job_models import WRONG, relu


def test_a_local_failure_says_how_to_see_it(cli, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(temporary := tmp_path_factory.mktemp("with space")))
    ir.save(relu(), "in.onnx")
    cli("infer in.onnx -o out.onnx")
    assert not list(temporary.iterdir())
    printed = cli("rewrite in.onnx --match Relu(x) --replace Abs(x) -o out.onnx", status=1).err
    _, archive = shlex.split(printed.rpartition("onnxruntime: ")[2])
    assert Path(archive).parent.parent == temporary and Path(archive).parent.stat().st_mode & 0o077 == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.onnx", "out.onnx"]
    shown = subprocess.run([sys.executable, archive], capture_output=True, text=True)
    assert (shown.returncode, shown.stdout.splitlines()[-1]) == (1, "The models differ.")

    Path("wrong.json").write_text(json.dumps({"steps": WRONG}))
    error = cli("run wrong.json in.onnx -o out.onnx --reproduction here.zip --json", status=1).json["error"]
    assert error["details"]["reproduction"] == {"path": "here.zip"} and zipfile.is_zipfile("here.zip")


def test_a_failed_jobs_download_shows_the_difference_in_plain_onnxruntime(cli, served):
    job = served.run(served.put(relu()), WRONG)
    assert f"onnxmill jobs {job['id']} --reproduction" in cli("jobs", job["id"], status=1).err
    assert cli("jobs --json --reproduction found", job["id"]).json == {"path": "found/reproduction.zip"}
    with zipfile.ZipFile("found/reproduction.zip") as archive:
        feed = dict(np.load(io.BytesIO(archive.read("inputs.npz"))))
        sessions = [onnxruntime.InferenceSession(archive.read(name)) for name in ("source.onnx", "result.onnx")]
        assert job["error"]["message"] in archive.read("README.txt").decode()
    old, new = (session.run(None, feed)[0] for session in sessions)
    assert old.item() == 0 < new.item()
    assert served.names_under(job["destination"].removesuffix("model.onnx")) == ["failure/reproduction.zip"]

    key = served.http.post(
        "/v1/keys", json={"name": unique("k").replace("/", "-"), "role": "read", "prefixes": ["s3://other/"]}
    )
    assert served.client(key.json()["key"]).get(f"/v1/jobs/{job['id']}/reproduction").status_code == 404


def test_a_job_that_succeeded_has_no_reproduction(served):
    job = served.run(served.put(relu()))
    assert served.http.get(f"/v1/jobs/{job['id']}/reproduction").status_code == 404
    with onnxmill.Client() as client, pytest.raises(onnxmill.Error, match="has no reproduction"):
        client.download_reproduction(job["id"], "found")
