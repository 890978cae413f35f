"""`submit` and `jobs`, against a real service."""

import secrets
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.deployments import ONNXMILL
from tests.support.job_models import endless, relu
from tests.support.servers import eventually

pytestmark = pytest.mark.usefixtures("example", "served")


@pytest.fixture
def label():
    return f"test={secrets.token_hex(4)}"


def test_submit_gives_what_run_gives(cli):
    words = cli("submit pipeline.yaml activity.onnx -o remote.onnx").words
    assert "Verified numeric" in words and "succeeded" in words and "Wrote remote.onnx" in words
    cli("run pipeline.yaml activity.onnx -o here.onnx")
    assert Path("remote.onnx").read_bytes() == Path("here.onnx").read_bytes()


def test_submit_takes_a_uri_and_a_job_s_options(cli, served, label):
    source, destination = served.put(Path("activity.onnx")), f"{served.out}/{secrets.token_hex(4)}/m.onnx"
    flags = f"--destination {destination} --overwrite --label {label} --timeout 90 --copy *.txt --json"
    job = cli(f"submit pipeline.yaml {source} {flags}").json
    assert (job["state"], job["result"]["uri"]) == ("succeeded", destination)
    assert (job["overwrite"], job["timeout_seconds"], job["copy"]) == (True, 90, ["*.txt"])
    assert job == served.job(job)


def test_a_callback_is_for_the_service_to_allow(cli, nowhere):
    error = cli("submit pipeline.yaml activity.onnx --json --callback-url", nowhere, status=1).json["error"]
    assert "ONNXMILL_CALLBACK_SECRET" in error["message"]


def test_a_failed_job_exits_with_1_and_can_be_found_and_retried(cli, served, label):
    job = cli(f"submit pipeline.yaml {served.put(relu())} --label {label} --json", status=1).json
    assert (job["state"], job["error"]["code"], job["error"]["step"]) == ("failed", "unknown_name", "rename_axes")
    assert job["error"]["message"] in cli("jobs", job["id"], status=1).err
    listed = cli(f"jobs --state failed --label {label}").words
    assert job["id"] in listed and "model.onnx unknown_name" in listed
    assert cli(f"jobs --state succeeded --label {label}").out == "No jobs.\n"
    served.put(Path("activity.onnx"), job["source"])
    assert cli(f"jobs {job['id']} --retry --wait --json").json["state"] == "succeeded"


def test_a_job_is_sent_now_and_fetched_later(cli, label):
    sent = [cli(f"submit pipeline.yaml activity.onnx --no-wait --label {label} --json").json["id"] for _ in range(2)]
    assert [job["id"] for job in cli(f"jobs --label {label} --limit 1 --json").json["items"]] == sent[1:]
    assert "Wrote results/activity.onnx" in cli(f"jobs {sent[0]} -o results").words
    assert Path("results/activity.onnx").exists()


def test_ctrl_c_stops_the_waiting_and_cancel_stops_the_job(cli, served, label):
    Path("p.yaml").write_text("steps: [{type: convert_opset, opset: 17}]")
    command = [*ONNXMILL, "submit", "p.yaml", served.put(endless()), "--label", label, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as waiting:
        (job,) = eventually(lambda: cli(f"jobs --label {label} --json").json["items"], pause=0.2)
        eventually(lambda: f"{job['id']}" in served.api.log, pause=0.2)
        waiting.send_signal(signal.SIGINT)
        out, err = waiting.communicate()
    assert cli(f"jobs {job['id']} --cancel --json").json["state"] == "cancelled"
    assert waiting.returncode == 130 and '"interrupted"' in out
    assert err == f"The work goes on. To follow it: onnxmill jobs {job['id']} --wait\n"
