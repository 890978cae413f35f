"""What must hold after any faults. Each check yields the breaches that it finds."""

import hashlib
import json
from collections import defaultdict
from contextlib import suppress
from functools import cache

import psutil

from onnxmill_service.stores.folder import PARTIAL_SUFFIX
from onnxmill_service.stores.s3 import PART_BYTES
from tests.faults.marked_models import flaw_in, gives_outputs_of
from tests.faults.traffic import flaw_in_set, read, variant_uris
from tests.support.servers import is_alive


def endings(mill, orders, harmed):
    rows = {row["id"]: row for row in mill.sql("SELECT id, crashes FROM jobs")}
    if strays := rows.keys() ^ {order.id for order in orders}:
        yield f"These jobs are stored or acknowledged, but not both: {strays}"
    [totals] = mill.sql("SELECT sum(count) AS endings FROM job_totals WHERE metric = 'outcome'")
    if totals["endings"] != len(orders):
        yield f"{len(orders)} jobs ended {totals['endings']} times."
    recorded = [row["job_id"] for row in mill.sql("SELECT job_id FROM provenance")]
    if sorted(recorded) != sorted(order.id for order in orders if order.first_ending["result"]):
        yield "The provenance records are not one for each success."
    most_crashes = int(mill.environment["ONNXMILL_MAX_CRASHES"])
    for order in orders:
        job, crashes = mill.job({"id": order.id}), rows[order.id]["crashes"]
        if job != order.first_ending:
            yield f"The job {order.id} changed after it had ended."
        if crashes > harmed[order.id]:
            yield f"The job {order.id} was charged {crashes} crashes, and had {harmed[order.id]}."
        excused = (*order.may_fail_with, *["crashed"] * (harmed[order.id] >= most_crashes))
        if job["error"]["code"] not in excused if job["error"] else order.must_fail:
            yield f"The job {order.id} ended as {job['state']}: {job['error']}"


def destinations(mill, traffic):
    rivals, folders = defaultdict(list), defaultdict(list)
    for order in traffic.orders:
        rivals[order.destination].append(order)
        folders[order.destination.rpartition("/")[0]].append(order)
    for destination, orders in rivals.items():
        if winners := [order for order in orders if order.first_ending["result"]]:
            if len(winners) > 1 and not winners[0].first_ending["overwrite"]:
                yield f"{len(winners)} jobs published to {destination}."
            if (
                orders[-1].first_ending["state"] == "failed"
                and orders[-1].first_ending["error"]["code"] == "superseded"
            ):
                yield f"The newest job to {destination} gave way to an older one."
            yield from _published(mill, winners, traffic.versions[winners[-1].source])
        elif destination.endswith(".onnx") and read(mill, destination):
            yield f"{destination} holds a model, though no job succeeded."
        elif "variants" in orders[0].first_ending["pipeline"] and any(
            read(mill, uri) for uri in variant_uris(destination)
        ):
            yield f"A variant lies beside {destination}, though no job succeeded."
    for folder, orders in folders.items():
        codes = {(order.first_ending["error"] or {}).get("code") for order in orders if not order.must_fail}
        if codes and codes <= {"destination_exists", "superseded"}:
            yield f"Every job lost the race to {folder}."
    for uri in traffic.bystanders:
        yield from _gives_its_outputs(mill, uri, traffic.versions[uri])


def _beside(mill, uri):
    return cache(lambda name: read(mill, f"{uri.rpartition('/')[0]}/{name}"))


def _published(mill, winners, versions):
    """The destination must hold the result of the last job to be sent, whichever ended last."""
    destination, job = winners[-1].destination, winners[-1].first_ending
    read_beside = _beside(mill, destination)
    for file in (file for result in (job["result"], *job["result"]["results"]) for file in result["files"]):
        if hashlib.sha256(read_beside(file["name"]) or b"").hexdigest() != file["sha256"]:
            yield f"{file['name']} beside {destination} lacks the bytes that the job {job['id']} recorded."
            return
    if "variants" in job["pipeline"] and (flaw := flaw_in_set(mill, destination, read(mill, destination))):
        yield f"{destination} {flaw}."
    # A job that was sent before its source was replaced may have read any version.
    for uri in (destination, *(variant_uris(destination) if "variants" in job["pipeline"] else ())):
        yield from _gives_its_outputs(mill, uri, versions[-1:] if job["overwrite"] else versions, read_beside)
    same = [order.id for order in winners if order.first_ending["result"]["digest"] == job["result"]["digest"]]
    statements = [mill.http.get(f"/v1/jobs/{job_id}/provenance").json() for job_id in same]
    if json.loads(read(mill, f"{destination}.intoto.json") or "null") not in statements:
        yield f"The statement beside {destination} is not that of the job {job['id']}."


def _gives_its_outputs(mill, uri, versions, read_beside=None):
    read_beside = read_beside or _beside(mill, uri)
    graph = read_beside(uri.rpartition("/")[2])
    if flaw := flaw_in(graph, read_beside) if graph else "is gone":
        yield f"{uri} {flaw}."
    elif not any(gives_outputs_of(graph, read_beside, *version) for version in reversed(versions)):
        yield f"{uri} does not give its source's outputs."
    elif "/crowded-" in uri and read_beside("tokenizer.json") not in (None, str(versions[-1][0]).encode()):
        yield f"{uri} lies beside another model's tokenizer."


def leftover_files(mill, orders):
    # Each running worker keeps one folder, with nothing in it but the file that it locks.
    left = mill.scratch_in_use()
    left += list(mill.scratch.iterdir())[len(mill.workers) :]
    left += mill.folder.rglob(f"*{PARTIAL_SUFFIX}")
    yield from (f"{path} is left." for path in left)
    yield from (f"{row['uri']} is still reserved." for row in mill.sql("SELECT uri FROM reservations"))
    if not mill.is_local:
        bucket = mill.root.removeprefix("s3://")
        # MinIO lists what it took before a restart only when asked for the very key.
        keys = [
            f"{order.destination.removeprefix(f'{mill.root}/').rpartition('/')[0]}/{file['name']}"
            for order in orders
            for file in (order.first_ending["result"] or {"files": []})["files"]
            if file["size"] > PART_BYTES
        ]
        for key in ("", *keys):
            uploads = mill.s3.client.list_multipart_uploads(Bucket=bucket, Prefix=key).get("Uploads", [])
            yield from (f"A multipart upload to {upload['Key']} is open." for upload in uploads)


def leftover_processes(folder):
    """Every process of a deployment works in its folder, or below."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if is_alive(process) and f"{process.cwd()}/".startswith(f"{folder}/"):
                yield f"The process {process.pid} is left: {process.cmdline()}"
