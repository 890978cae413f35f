"""`onnxmill up`, with no settings, in a folder that has packages of the same names as ours."""

import signal
import socket
import stat
import sys
from pathlib import Path

import httpx
import onnx_ir as ir
import pytest

from tests.support.job_models import INFER, relu
from tests.support.servers import HOST, Process, clean_environment, eventually, free_port, is_alive


def up(folder, port):
    for name in ("onnxmill", "onnxmill_cli", "onnxmill_service", "onnxmill_workers", "onnxmill_migrations"):
        (folder / name).mkdir()
        (folder / name / "__init__.py").write_text("raise SystemExit('the wrong package was imported')")
    command = [Path(sys.executable).with_name("onnxmill"), "up", "--port", port, "--workers", 1]
    environment = {**clean_environment(), "CELERY_BROKER_URL": "another-application://"}
    options = {"cwd": folder, "env": environment, "is_ready": lambda: process.has_logged(f"{HOST}:{port}")}
    process = Process(command, folder / "log", **options)
    return process


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_it_serves_and_leaves_no_process_behind(tmp_path, how, status):
    (tmp_path := tmp_path / "my modèles 100%25?#").mkdir()
    port, key_file = free_port(), tmp_path / ".onnxmill" / "api-key"
    with up(tmp_path, port) as process, httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False) as http:
        assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
        assert http.get("/v1/jobs").status_code == 401
        http.headers["Authorization"] = f"Bearer {key_file.read_text().strip()}"
        upload = http.put("/v1/uploads/a/model.onnx", content=ir.to_proto(relu()).SerializeToString()).json()
        job = http.post("/v1/jobs", json={"source": upload["uri"], "pipeline": {"steps": INFER}}).json()
        assert http.get(f"/v1/jobs/{job['id']}?wait=100", timeout=110).json()["state"] == "succeeded"

        descendants = process.descendants()
        assert len(descendants) == 3  # the API, the worker and its helper
        assert process.stop(how) == status
        eventually(lambda: not any(map(is_alive, descendants)), seconds=60 if how == signal.SIGKILL else 0)
    assert "Traceback" not in process.log
    assert not list((tmp_path / ".onnxmill" / "scratch").iterdir())


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server((HOST, 0)) as taken:
        process = up(tmp_path, taken.getsockname()[1]).start(wait=False)
        assert process.popen.wait() == 1
    assert "--port" in process.log
