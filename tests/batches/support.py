"""Helpers for tests of batches, the cache and lineage."""

import secrets

from tests.support.deployments import FINAL_STATES
from tests.support.models import parse
from tests.support.servers import eventually

TO_17 = {"steps": [{"type": "convert_opset", "opset": 17}]}


def fresh_model():
    """A model that no job has met, so that the cache of a shared deployment does not know it."""
    return parse(f"g{secrets.token_hex(6)} (float[n, 4] x) => (float[n, 4] y) {{ y = Relu(x) }}")


def renaming(old, new):
    return {"steps": [{"type": "rename_tensors", "names": {old: new}}]}


def fill(mill, files):
    """Store files by their paths under a new prefix, and return the prefix."""
    prefix = f"{mill.zoo}/{secrets.token_hex(6)}"
    for path, content in files.items():
        mill.put(content, f"{prefix}/{path}")
    return prefix


def new_destination(mill):
    return f"{mill.out}/{secrets.token_hex(6)}"


def post_batch(http, source=None, pipeline=TO_17, **options):
    return http.post("/v1/batches", json={"source": source, "pipeline": pipeline, **options})


def wait_for_batch(http, batch, seconds=200):
    def ended():
        now = http.get(f"/v1/batches/{batch['id']}", params={"wait": 60}).raise_for_status().json()
        return now if now["state"] in FINAL_STATES else None

    return eventually(ended, seconds)


def run_batch(http, source=None, pipeline=TO_17, **options):
    response = post_batch(http, source, pipeline, **options)
    assert response.status_code == 202, response.text
    return wait_for_batch(http, response.json())


def report_of(http, batch, **query):
    return http.get(f"/v1/batches/{batch['id']}/report", params=query).raise_for_status().json()


def counts(batch):
    return {state: count for state, count in batch["counts"].items() if count}


def problem(response):
    return response.status_code, response.json()["code"]
