"""Records a release: `python -m tests.release.record CHECKOUT NAME`, where CHECKOUT has it installed in `.venv`.

The release's own commands do all the work. What it offered, stored and answered goes to `data/NAME/`.
"""

import base64
import io
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import onnx_ir as ir

from tests.release import recordings
from tests.support import deployments, job_models, models
from tests.support.servers import HOST, Postgres, Redis, S3Server, eventually

HOOK_SECRET = "a-secret-for-tests"
CALLBACK_SECRET = "whsec_" + base64.b64encode(bytes(32)).decode()
INFER = {"steps": [{"type": "infer_shapes"}]}
EVERY_STEP = [
    {"type": "infer_shapes"},
    {"type": "rename_axes", "names": {"n": "rows"}},
    {"type": "fix_axes", "sizes": {"rows": 2}},
    {"type": "free_axes", "axes": {"x": {0: "batch"}}},
    {"type": "rename_tensors", "names": {"r": "größe"}},
    {"type": "extract", "outputs": ["größe"]},
    {"type": "convert_opset", "opset": 17},
    {"type": "rewrite", "rules": [{"name": "relu", "match": "Relu(x)", "replace": "Max(x, 0)"}]},
    {"type": "simplify"},
    {"type": "require", "forbid_ops": ["Relu"]},
]
WRONG_RULE = [{"type": "rewrite", "rules": [{"name": "wrong", "match": "Relu(x)", "replace": "Abs(x)"}]}]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


@contextmanager
def callback_receiver():
    with HTTPServer((HOST, 0), Receiver) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://{HOST}:{server.server_port}/"
        finally:
            server.shutdown()


def put_sources(mill):
    model = models.parse("""
        g (float[n, 4] x) => (float[n, 80] y) <float[1] w = {0}> {
            t = MatMul(x, w)
            u = Identity(t)
            r = Relu(u)
            y = Neg(r)
        }
    """)
    weight = model.graph.initializers["w"]
    weight.const_value, weight.shape = ir.tensor(models.floats(4, 80), name="w"), ir.Shape([4, 80])
    with tempfile.TemporaryDirectory() as folder:
        models.write(model, Path(folder, "model.onnx"), save_as_external_data=True, location="w.bin")
        for path in Path(folder).iterdir():
            mill.put(path, f"dense/{path.name}")
    mill.put(b'{"labels": 80}', "dense/config.json")
    mill.put(job_models.relu(), "many/relu.onnx")
    mill.put(b"not a model", "many/broken.onnx")
    samples = io.BytesIO()
    np.savez(samples, x=models.floats(3, 4))
    mill.put(samples.getvalue(), "samples.npz")


def use(mill, callback_url):
    """Do one of everything, and return what a later test must know in order to go on from there."""

    def call(method, route, **request):
        response = mill.http.request(method, route, **request)
        assert response.is_success, response.text
        return response.json()

    put_sources(mill)
    dense, relu = f"{mill.zoo}/dense/model.onnx", f"{mill.zoo}/many/relu.onnx"
    keys = {name: mill.cli("keys", "create", name).stdout.strip() for name in ("ci", "revoked")}
    keys["confined"] = mill.cli(
        "keys", "create", "confined", "--role", "read", "--prefix", f"{mill.zoo}/x/"
    ).stdout.strip()
    mill.cli("keys", "revoke", "revoked")

    every_option = Path(__file__).with_name("every_option.yaml").read_text().replace(recordings.ROOT_MARK, mill.root)
    call("PUT", "/v1/pipelines/every-option", content=every_option, headers={"Content-Type": "application/yaml"})
    call("PUT", "/v1/pipelines/tidy", json=INFER)
    call("PUT", "/v1/pipelines/tidy", json={"steps": [{"type": "simplify"}]})

    options = {"copy": ["*.json"], "labels": {"team": "search"}, "callback_url": callback_url}
    jobs = {"every_step": mill.run(dense, EVERY_STEP, destination=f"{mill.out}/dense/model.onnx", **options)}
    jobs["child"] = mill.run(jobs["every_step"]["result"]["uri"], "tidy@1")
    jobs["samples"] = mill.run(relu, {**INFER, "verify": {"samples": [f"{mill.zoo}/samples.npz"]}})
    jobs["wrong"] = mill.run(relu, WRONG_RULE)
    jobs["replay"] = mill.wait(call("POST", f"/v1/jobs/{jobs['samples']['id']}/replay"))

    as_ci = {"Authorization": f"Bearer {keys['ci']}"}
    upload = call("PUT", "/v1/uploads/first/model.onnx", content=mill.get(relu), headers=as_ci)
    request = {"source": upload["uri"], "pipeline": INFER}
    jobs["upload"] = mill.wait(call("POST", "/v1/jobs", json=request, headers=as_ci))

    batch = call("POST", "/v1/batches", json={"source": f"{mill.zoo}/many/", "pipeline": INFER})
    assert call("GET", f"/v1/batches/{batch['id']}?wait=100")["counts"]["failed"] == 1

    trigger = {"provider": "generic", "secret": HOOK_SECRET, "pipeline": "tidy", "source": f"{mill.zoo}/many/"}
    call("PUT", "/v1/triggers/ci", json=trigger)
    for source in (relu, relu, dense):  # accepted, repeated and ignored
        call("POST", "/v1/hooks/ci", json={"source": source}, headers={"Authorization": f"Bearer {HOOK_SECRET}"})
    for job in call("GET", "/v1/jobs")["items"]:
        mill.wait(job)
    eventually(lambda: '"delivered"' in mill.http.get(f"/v1/callbacks/{jobs['every_step']['id']}").text)
    assert [name for name, job in jobs.items() if job["state"] != "succeeded"] == ["wrong"], jobs

    mill.workers[0].stop()
    jobs["cancelled"] = call("POST", f"/v1/jobs/{mill.submit(relu, 'tidy')['id']}/cancel")
    jobs["queued"] = mill.submit(dense, "tidy")
    return {"keys": keys, "hook_secret": HOOK_SECRET, "jobs": {name: job["id"] for name, job in jobs.items()}}


def ask_everything(mill):
    answers = {}

    def ask(route):
        answers[route] = mill.http.get(route).raise_for_status().json()
        return answers[route]

    for job in ask("/v1/jobs")["items"]:
        if result := ask(f"/v1/jobs/{job['id']}")["result"]:
            ask(f"/v1/jobs/{job['id']}/provenance")
            if job["labels"]:
                ask(f"/v1/callbacks/{job['id']}")
                ask(f"/v1/models/{result['source_digest']}/lineage")
                ask(f"/v1/models/{result['digest']}/lineage")
    ask("/v1/jobs?label=team=search")
    for batch in ask("/v1/batches")["items"]:
        ask(f"/v1/batches/{batch['id']}")
        ask(f"/v1/batches/{batch['id']}/report")
    for pipeline in ask("/v1/pipelines")["items"]:
        ask(f"/v1/pipelines/{pipeline['name']}@1")
        ask(f"/v1/pipelines/{pipeline['name']}/versions")
    for trigger in ask("/v1/triggers")["items"]:
        ask(f"/v1/triggers/{trigger['name']}")
        ask(f"/v1/triggers/{trigger['name']}/deliveries")
    return answers


def record_deployment(release, database, servers):
    settings = {"allow_callbacks": HOST, "callback_secret": CALLBACK_SECRET}
    with (
        tempfile.TemporaryDirectory() as folder,
        callback_receiver() as callback_url,
        deployments.Deployment(folder, servers, **settings) as mill,
    ):
        recordings.write(release, "openapi.json", mill.http.get("/openapi.json").json(), depth=3)
        recordings.write(release, f"{database}/setup.json", use(mill, callback_url))
        recordings.write(release, f"{database}/answers.json", ask_everything(mill), mill.root, depth=1)
        mill.api.stop()
        recordings.write(release, f"{database}/database.sql", recordings.dump_database(mill), mill.root)
        recordings.write(release, f"{database}/files.json", recordings.dump_files(mill), mill.root)


def record(checkout, release):
    programs = checkout / ".venv" / "bin"
    deployments.ONNXMILL[:] = [str(programs / "onnxmill")]
    recordings.write(release, "surface.json", recordings.describe_surface(programs / "python", checkout))
    record_deployment(release, "sqlite", None)
    with Postgres() as postgres, Redis() as redis, S3Server() as s3:
        record_deployment(release, "postgresql", (postgres, redis, s3))


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve(), sys.argv[2])
