"""What must hold after any faults. Each check yields the breaches that it finds."""

import hashlib
import json
from collections import defaultdict
from contextlib import suppress

import psutil

from onnxmill_service.stores.folder import PARTIAL_SUFFIX
from onnxmill_service.stores.s3 import PART_BYTES
from tests.faults.marked_models import flaw_in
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


def destinations(mill, orders):
    rivals = defaultdict(list)
    for order in orders:
        rivals[order.destination].append(order.first_ending)
    for destination, jobs in rivals.items():
        if winners := [job for job in jobs if job["result"]]:
            if len(winners) > 1 and not winners[0]["overwrite"]:
                yield f"{len(winners)} jobs published to {destination}."
            yield from _published(mill, destination, max(winners, key=lambda job: job["finished_at"]))
        elif read(mill, destination):
            yield f"{destination} holds a model, though no job succeeded."
        elif "variants" in jobs[0]["pipeline"] and any(read(mill, uri) for uri in variant_uris(destination)):
            yield f"A variant lies beside {destination}, though no job succeeded."
        elif all(job["error"]["code"] == "destination_exists" for job in jobs):
            yield f"Every job lost the race to {destination}."


def _published(mill, destination, job):
    def read_beside(name):
        return read(mill, f"{destination.rpartition('/')[0]}/{name}")

    for file in (file for result in (job["result"], *job["result"]["results"]) for file in result["files"]):
        if hashlib.sha256(read_beside(file["name"]) or b"").hexdigest() != file["sha256"]:
            yield f"{file['name']} beside {destination} lacks the bytes that the job {job['id']} recorded."
            return
    if flaw := flaw_in(read(mill, destination), read_beside):
        yield f"{destination} {flaw}."
    if "variants" in job["pipeline"] and (flaw := flaw_in_set(mill, destination, read(mill, destination))):
        yield f"{destination} {flaw}."
    statement = mill.http.get(f"/v1/jobs/{job['id']}/provenance").json()
    if json.loads(read(mill, f"{destination}.intoto.json") or "null") != statement:
        yield f"The statement beside {destination} is not that of the job {job['id']}."


def leftover_files(mill, orders):
    # Each running worker keeps one empty folder.
    left = list(mill.scratch.glob("*/*")) + list(mill.scratch.iterdir())[len(mill.workers) :]
    left += mill.folder.rglob(f"*{PARTIAL_SUFFIX}")
    yield from (f"{path} is left." for path in left)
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
