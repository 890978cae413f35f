"""The compose file's own commands, variables and health checks, run as plain processes on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support.job_models import INFER, with_weights
from tests.support.models import assert_same_outputs, floats
from tests.support.servers import (
    HOST,
    ROOT,
    Postgres,
    Process,
    clean_environment,
    eventually,
    find_program,
    free_port,
    s3_client,
)

SECRETS = {
    "ONNXMILL_API_KEY": "compose-test-key",
    "POSTGRES_PASSWORD": "p@ss/word:with#signs",
    "S3_ACCESS_KEY": "compose-access",
    "S3_SECRET_KEY": "compose-secret",
}
PORTS = ("8000", "6379", "8333", "8334", "9333", "8080", "8888")
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def compose_config(variables):
    """Resolve the file in a folder whose `.env` holds these variables."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".env").write_text("".join(f"{name}='{value}'\n" for name, value in variables.items()))
        command = [find_program("docker-compose"), "-f", ROOT / "docker-compose.yml", "--project-directory", folder]
        return subprocess.run([*command, "config", "--format", "json"], env={}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    return json.loads(compose_config(SECRETS).stdout)["services"]


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret):
    done = compose_config({name: value for name, value in SECRETS.items() if name != secret})
    assert done.returncode != 0
    assert secret in done.stderr


def test_only_the_api_and_s3_are_published(services):
    published = {name: port["host_ip"] for name, service in services.items() for port in service.get("ports", [])}
    assert published == {"api": HOST, "s3": HOST}


def test_seaweedfs_is_reached_only_through_its_s3_socket(services):
    (seaweedfs,) = [service for service in services.values() if "seaweedfs" in service.get("image", "")]
    assert seaweedfs.get("network_mode") == "none"


def test_what_env_sets_reaches_the_api_and_the_workers():
    typed = {"ONNXMILL_JOB_MEMORY": "3GiB", "ONNXMILL_STORE": "s3://mine", "HF_TOKEN": "t", "MLFLOW_TRACKING_URI": "u"}
    services = json.loads(compose_config(SECRETS | typed).stdout)["services"]
    for name in ("migrate", "api", "worker"):
        assert typed.items() <= services[name]["environment"].items()
    assert not services["worker"]["environment"].get("ONNXMILL_API_KEY")


def test_images_are_pinned_and_awaited_services_have_health_checks(services):
    images = [service["image"] for service in services.values() if "image" in service]
    assert all(re.search(r":\d+\.\d+", image) for image in images + re.findall(r"^FROM (\S+)", DOCKERFILE, re.M))
    for service in services.values():
        for name, dependency in service.get("depends_on", {}).items():
            assert dependency["condition"] != "service_healthy" or "healthcheck" in services[name]


def test_the_image_copies_files_that_exist_and_drops_root():
    copied = [path for line in re.findall(r"^COPY (?!--)(.*) \S+$", DOCKERFILE, re.M) for path in line.split()]
    assert {"onnxmill", "cli", "service", "workers", "migrations"} <= set(copied)
    assert [path for path in copied if not (ROOT / path).exists()] == []
    assert int(re.findall(r"^USER (\d+)", DOCKERFILE, re.M)[-1]) > 0


class OnLoopback:
    """Turns a service into a process. Only host names, ports and volumes are changed."""

    def __init__(self, services, folder, postgres_port):
        self.services, self.folder = services, folder
        self.ports = {port: str(free_port()) for port in PORTS} | {"5432": str(postgres_port)}
        folders = [Path(sys.executable).parent, *(find_program(name).parent for name in ("postgres", "redis-cli"))]
        self.path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])

    def translate(self, text):
        text = re.sub(rf"(?<=[/@])({'|'.join(self.services)})(?=:\d)|0\.0\.0\.0", HOST, text)
        text = re.sub(rf"\b({'|'.join(self.ports)})\b", lambda port: self.ports[port[0]], text)
        text = text.replace("/tmp/s3.sock", "s3.sock")  # every process works in the one folder
        return re.sub(r"/data$|/var/lib/onnxmill$", str(self.folder), text)

    def environment(self, name):
        of_image = dict(re.findall(r"^ENV (ONNXMILL_\w+)=(.*)", DOCKERFILE, re.M))
        variables = {**of_image, **self.services[name].get("environment", {})}
        return {**clean_environment(), "PATH": self.path, **{k: self.translate(v) for k, v in variables.items()}}

    def is_healthy(self, name):
        check = self.services[name].get("healthcheck", {"test": ["CMD", "true"]})["test"][1:]
        command = list(map(self.translate, check))
        return subprocess.run(command, cwd=self.folder, env=self.environment(name), capture_output=True).returncode == 0

    def process(self, name, entrypoint):
        command = [*entrypoint, *map(self.translate, self.services[name]["command"])]
        options = {"cwd": self.folder, "env": self.environment(name), "is_ready": lambda: self.is_healthy(name)}
        return Process(command, self.folder / f"{name}.log", **options)


def check_s3(url):
    """It must hold many buckets on a small disk, and serve nobody without credentials."""
    client = s3_client(url, SECRETS["S3_ACCESS_KEY"], SECRETS["S3_SECRET_KEY"])
    for number in range(12):
        client.create_bucket(Bucket=f"bucket-{number}")
        client.put_object(Bucket=f"bucket-{number}", Key="a", Body=bytes(2**16))
    assert httpx.get(f"{url}/bucket-0/a", trust_env=False).status_code == 403


def test_the_services_run_a_job(services, tmp_path):
    entrypoint = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.M)[1])
    # Nine megabytes of weights, so that SeaweedFS too is sent parts and asked to copy them.
    model = with_weights(tmp_path / "model", columns=36_000)
    with ExitStack() as stack:
        database = services["postgres"]["environment"]
        postgres = stack.enter_context(Postgres(database["POSTGRES_USER"], database["POSTGRES_PASSWORD"]))
        postgres.new_database(database["POSTGRES_DB"])
        host = OnLoopback(services, tmp_path, postgres.port)
        assert host.is_healthy("postgres")
        stack.enter_context(host.process("redis", []))
        stack.callback(host.process("seaweedfs", [find_program("weed")]).start().stop, signal.SIGKILL)
        stack.enter_context(host.process("s3", [find_program("socat")]))
        migrate = host.process("migrate", entrypoint).start(wait=False)
        assert migrate.popen.wait() == 0, migrate.log
        stack.enter_context(host.process("worker", entrypoint))
        stack.enter_context(host.process("api", entrypoint))

        headers = {"Authorization": f"Bearer {SECRETS['ONNXMILL_API_KEY']}"}
        url = f"http://{HOST}:{host.ports['8000']}"
        http = stack.enter_context(httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False))
        eventually(lambda: http.get("/readyz").json() == {"status": "ok", "broker": "ok", "store": "ok"})
        check_s3(f"http://{HOST}:{host.ports['8333']}")
        for path in (model.with_name("w.bin"), model):
            upload = http.put(f"/v1/uploads/a/{path.name}", content=path.read_bytes()).raise_for_status().json()
        job = http.post("/v1/jobs", json={"source": upload["uri"], "pipeline": {"steps": INFER}}).json()
        job = http.get(f"/v1/jobs/{job['id']}", params={"wait": 100}).json()
        assert job["state"] == "succeeded", job
        for file in job["result"]["files"]:
            (tmp_path / file["name"]).write_bytes(http.get(f"/v1/jobs/{job['id']}/files/{file['name']}").content)
    assert_same_outputs(model, tmp_path / "model.onnx", {"x": floats(2, 64)})
