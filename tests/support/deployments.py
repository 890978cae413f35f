"""The service as real processes, with a client for it. The fixtures are in `tests/support/fixtures.py`."""

import secrets
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import httpx
import onnx_ir as ir
import sqlalchemy

from onnxmill.core.schemas.jobs import FINAL_STATES
from onnxmill_service.database.connections import Database
from tests.support.servers import HOST, Process, answers, clean_environment, free_port

ONNXMILL = [sys.executable, "-P", "-m", "onnxmill_cli"]


def unique(name="model.onnx"):
    """A path in a folder that no other test uses."""
    return f"{secrets.token_hex(6)}/{name}"


class Deployment:
    """On `servers` (PostgreSQL, Redis, S3) it runs `migrate`, `api` and `worker`; with none, in local mode.

    Keyword arguments are settings, such as `lease_seconds=2`; `env` holds other variables. Jobs may read under
    `self.zoo` and write under `self.out`. As a context manager it starts the API and `workers` workers.
    """

    def __init__(self, folder, servers=None, *, workers=1, concurrency=2, port=None, env=None, **settings):
        self.folder, self.port, self.key = Path(folder), port or free_port(), secrets.token_hex(16)
        self.url, self.is_local = f"http://{HOST}:{self.port}", servers is None
        self.workers, self.api, self._initial_workers, self._concurrency = [], None, workers, concurrency
        self.folder.mkdir(parents=True, exist_ok=True)
        self.environment = {**clean_environment(), **(env or {})}
        if servers:
            postgres, redis, self.s3 = servers
            self.root = f"s3://{self.s3.new_bucket()}"
            self.environment |= self.s3.environment
            places = {"database_url": postgres.new_database(), "broker_url": redis.new_database()}
            settings = {**places, "store": f"{self.root}/store", **settings}
        else:
            self.root = self.folder.as_uri()
        self.zoo, self.out, self.scratch = f"{self.root}/zoo", f"{self.root}/out", self.folder / ".onnxmill" / "scratch"
        settings = {"api_key": self.key, "allow_read": f"{self.zoo},{self.out}", "allow_write": self.out, **settings}
        self.environment |= {f"ONNXMILL_{name.upper()}": str(value) for name, value in settings.items()}
        self.database = Database(settings.get("database_url", f"sqlite:///{self.folder}/.onnxmill/onnxmill.db"))
        self.http = self.client(self.key)

    def __enter__(self):
        try:
            self.cli("migrate")
            self.api = self.process("api", "--port", self.port, is_ready=lambda: answers(f"{self.url}/healthz"))
            self.api.start(wait=False)
            for _ in range(self._initial_workers):
                self.start_worker(wait=False)
            for process in (self.api, *self.workers):
                process.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        self.database.engine.dispose()
        for process in filter(None, (*self.workers, self.api)):
            process.stop()

    # Processes

    def process(self, *arguments, env=None, **options):
        """Return an `onnxmill` command, with this deployment's settings, that is not started yet."""
        log_path = self.folder / f"{arguments[0]}-{secrets.token_hex(3)}.log"
        environment = {**self.environment, **(env or {})}
        return Process([*ONNXMILL, *arguments], log_path, cwd=self.folder, env=environment, **options)

    def start_worker(self, *arguments, wait=True, env=None):
        arguments = ("worker", "--concurrency", self._concurrency, *arguments)
        worker = self.process(*arguments, env=env, is_ready=lambda: worker.has_logged("is ready"))
        self.workers.append(worker)
        return worker.start(wait)

    def cli(self, *arguments, check=True, env=None):
        """Run an `onnxmill` command to its end, as an operator or as a client of this deployment."""
        environment = {**self.environment, "ONNXMILL_URL": self.url, **(env or {})}
        command = [*ONNXMILL, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def logs(self):
        return "".join(process.log for process in (self.api, *self.workers))

    def scratch_in_use(self):
        """Return what is in the workers' scratch folders, but for the lock that each holds all its life."""
        return [path for path in self.scratch.glob("*/*") if path.name != ".onnxmill-owner"]

    # The API

    def client(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False)

    def post_job(self, source, pipeline=(), **options):
        """Return the response. A list stands for a pipeline of those steps."""
        pipeline = {"steps": list(pipeline)} if isinstance(pipeline, list | tuple) else pipeline
        return self.http.post("/v1/jobs", json={"source": source, "pipeline": pipeline, **options})

    def submit(self, source, pipeline=(), **options):
        response = self.post_job(source, pipeline, **options)
        assert response.status_code == 202, response.text
        return response.json()

    def job(self, job, wait=0):
        return self.http.get(f"/v1/jobs/{job['id']}", params={"wait": wait}).raise_for_status().json()

    def wait(self, job, seconds=110):
        job = self.job(job, seconds)
        assert job["state"] in FINAL_STATES, f"{job}\n{self.logs()[-4000:]}"
        return job

    def run(self, source, pipeline=(), **options):
        """Submit a job, and return it once it has ended, however it ended."""
        return self.wait(self.submit(source, pipeline, **options))

    def download(self, job, folder):
        """Save a result's files through the API, and return the graph file's path."""
        assert job["state"] == "succeeded", job["error"]
        for file in job["result"]["files"]:
            path = Path(folder, file["name"])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.http.get(f"/v1/jobs/{job['id']}/files/{file['name']}").raise_for_status().content)
        return Path(folder, job["result"]["files"][0]["name"])

    # The store and the database, behind the service's back

    def put(self, content, name=None):
        """Store bytes, an `ir.Model` or a file at a URI, or at a name under `zoo`, and return the URI."""
        if isinstance(content, ir.Model):
            content = ir.to_proto(content).SerializeToString()
        elif isinstance(content, Path):
            content = content.read_bytes()
        uri = name if "://" in (name or "") else f"{self.zoo}/{name or unique()}"
        if self.is_local:
            _path(uri).parent.mkdir(parents=True, exist_ok=True)
            staged = self.folder / secrets.token_hex(8)  # as in S3, no reader sees a part of it
            staged.write_bytes(content)
            staged.replace(_path(uri))
        else:
            self.s3.client.put_object(**_address(uri), Body=content)
        return uri

    def put_folder(self, graph):
        """Store a graph file with all else in its folder, and return the graph file's URI."""
        prefix = unique("")
        for path in filter(Path.is_file, graph.parent.rglob("*")):
            self.put(path, f"{prefix}{path.relative_to(graph.parent)}")
        return f"{self.zoo}/{prefix}{graph.name}"

    def get(self, uri):
        return _path(uri).read_bytes() if self.is_local else self.s3.client.get_object(**_address(uri))["Body"].read()

    def delete(self, uri):
        return _path(uri).unlink() if self.is_local else self.s3.client.delete_object(**_address(uri))

    def names_under(self, prefix):
        """List the files under a URI, by their paths from it."""
        if self.is_local:
            return sorted(str(path.relative_to(_path(prefix))) for path in _path(prefix).rglob("*") if path.is_file())
        bucket, key = _address(f"{prefix.rstrip('/')}/").values()
        pages = self.s3.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key)
        return sorted(entry["Key"].removeprefix(key) for page in pages for entry in page.get("Contents", []))

    def sql(self, statement, **parameters):
        """Run SQL text or a SQLAlchemy statement, and return any rows as dicts."""
        statement = sqlalchemy.text(statement) if isinstance(statement, str) else statement
        with self.database.write() as connection:
            result = connection.execute(statement, parameters)
            return [dict(row) for row in result.mappings()] if result.returns_rows else []


def _path(uri):
    return Path(unquote(uri.removeprefix("file://")))


def _address(uri):
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}
