"""Batches on real servers, each figure beside its baseline in the same run.

Run as `python -m benchmarks.batches`, or name a part: `zoo` or `scale`. `--local` uses SQLite and a folder instead.
"""

import hashlib
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import onnx
import onnx_ir as ir

from benchmarks.setting import Json, deployment, run_parts, seconds_between, verdict
from tests.batches.support import TO_17, counts, post_batch, report_of, run_batch, wait_for_batch
from tests.support.deployments import Deployment
from tests.support.job_models import relu
from tests.support.servers import eventually
from tests.support.zoo import ZOO, zoo_path

LARGE, SMALL = 10_000, 10
LONGEST_WAIT_SECONDS = 1800
STATUS_READS = 300
SINGLE_JOBS = 9

MOST_SECOND_PASS = 0.1
MOST_SECONDS_TO_ACCEPT = 1
MOST_STATUS_RATIO = 1.2


def zoo(mill: Deployment) -> list[bool]:
    for name in ZOO:
        mill.put(zoo_path(name), f"zoo/{name}.onnx")
    corrupt = mill.put(zoo_path(next(iter(ZOO))).read_bytes()[:5000], "zoo/corrupt.onnx")

    first, second = (zoo_pass(mill) for _ in range(2))
    report = report_of(mill.http, first)
    for group in report["failures"]:
        print(f"       {group['count']} failed: {group['cause']}")
    right = [row for row in report["rows"] if row["state"] == "succeeded" and is_as_reported(mill, row)]
    failed = [source for group in report["failures"] for source in group["sources"]]
    cold, warm = (seconds_between(batch["created_at"], batch["finished_at"]) for batch in (first, second))
    return [
        verdict(
            len(right) == len(ZOO) and failed == [corrupt],
            f"{len(right)} of {len(ZOO)} models are at opset 17 as reported, {len(failed)} failed; {first['levels']}",
        ),
        verdict(
            warm <= MOST_SECOND_PASS * cold and counts(second) == counts(first),
            f"first pass {cold:.1f} s, second {warm:.2f} s with {second['cached']} cached: {warm / cold:.3f} times",
        ),
    ]


def zoo_pass(mill: Deployment) -> Json:
    batch = post_batch(mill.http, f"{mill.zoo}/zoo/", destination=f"{mill.out}/zoo/").raise_for_status().json()
    return wait_for_batch(mill.http, batch, LONGEST_WAIT_SECONDS)


def is_as_reported(mill: Deployment, row: Json) -> bool:
    content = mill.get(row["destination"])
    opsets = {opset.domain or "ai.onnx": opset.version for opset in onnx.load_from_string(content).opset_import}
    found = (f"sha256:{hashlib.sha256(content).hexdigest()}", len(content), opsets["ai.onnx"])
    return found == (row["digest"], row["bytes_after"], row["opset_after"]) and row["opset_after"] == 17


def scale(mill: Deployment) -> list[bool]:
    content = ir.to_proto(relu()).SerializeToString()
    names = [f"{size}/{number:05}.onnx" for size in (LARGE, SMALL) for number in range(size)]
    with ThreadPoolExecutor(8) as pool:
        uris = list(pool.map(lambda name: mill.put(content, name), names))
    run_batch(mill.http, f"{mill.zoo}/{SMALL}/", cache=False)  # warms the processes up
    idle_wait = statistics.median(seconds_to_start(mill, uris[0])[0] for _ in range(SINGLE_JOBS))

    listed, list_seconds = accept(mill, sources=uris[:LARGE])
    mill.http.post(f"/v1/batches/{listed['id']}/cancel").raise_for_status()
    start = time.perf_counter()
    large, prefix_seconds = accept(mill, source=f"{mill.zoo}/{LARGE}/")
    eventually(lambda: not read_batch(mill, large)["listing"], LONGEST_WAIT_SECONDS, pause=0.2)
    print(f"       listed and queued in {time.perf_counter() - start:.1f} s")
    small, second_is_served = second_batch(mill, large)
    return [
        verdict(
            max(prefix_seconds, list_seconds) < MOST_SECONDS_TO_ACCEPT,
            f"{LARGE:,} objects are accepted in {prefix_seconds:.3f} s by prefix, {list_seconds:.3f} s as a list",
        ),
        second_is_served,
        single_jobs(mill, uris[0], idle_wait),
        status_reads(mill, large, small),
    ]


def accept(mill: Deployment, **source: Any) -> tuple[Json, float]:
    response = post_batch(mill.http, cache=False, **source).raise_for_status()
    return response.json(), response.elapsed.total_seconds()


def read_batch(mill: Deployment, batch: Json) -> Json:
    return mill.http.get(f"/v1/batches/{batch['id']}").raise_for_status().json()


def second_batch(mill: Deployment, large: Json) -> tuple[Json, bool]:
    before = read_batch(mill, large)["counts"]["succeeded"]
    small = run_batch(mill.http, f"{mill.zoo}/{SMALL}/", cache=False)
    meanwhile = read_batch(mill, large)["counts"]["succeeded"] - before
    seconds = seconds_between(small["created_at"], small["finished_at"])
    figures = f"a second batch of {SMALL} ends in {seconds:.1f} s, while {meanwhile} jobs of the first do"
    return small, verdict(small["state"] == "succeeded" and meanwhile < LARGE / 100, figures)


def seconds_to_start(mill: Deployment, source: str) -> tuple[float, int]:
    """Return how long a single job waited, and how many jobs of batches were taken meanwhile."""
    job = mill.run(source, TO_17, cache=False)
    [passed] = mill.sql(
        "SELECT count(*) AS jobs FROM jobs AS own, jobs AS other WHERE own.id = :id AND other.batch_id IS NOT NULL"
        " AND other.started_at > own.created_at AND other.started_at < own.started_at",
        id=job["id"],
    )
    return seconds_between(job["created_at"], job["started_at"]), passed["jobs"]


def single_jobs(mill: Deployment, source: str, idle_wait: float) -> bool:
    waits, passed = zip(*(seconds_to_start(mill, source) for _ in range(SINGLE_JOBS)), strict=True)
    # A job's time of creation is a moment before its commit, in which a worker may still take another.
    return verdict(
        statistics.median(passed) == 0,
        f"a single job behind them starts after {statistics.median(waits) * 1000:.0f} ms, "
        f"against {idle_wait * 1000:.0f} ms on an idle worker; batch jobs taken before each: {list(passed)}",
    )


def status_reads(mill: Deployment, *batches: Json) -> bool:
    rounds = [
        [mill.http.get(f"/v1/batches/{batch['id']}").raise_for_status().elapsed.total_seconds() for batch in batches]
        for _ in range(STATUS_READS)
    ]
    large, small = (statistics.median(times) for times in zip(*rounds, strict=True))
    figures = (
        f"status of {LARGE:,}: {large * 1000:.2f} ms; of {SMALL}: {small * 1000:.2f} ms; {large / small:.2f} times"
    )
    return verdict(large <= MOST_STATUS_RATIO * small, figures)


def on_a_deployment(part: Callable[[Deployment], list[bool]], local: bool) -> list[bool]:
    with deployment(local) as mill:
        return part(mill)


if __name__ == "__main__":
    run_parts(__doc__, {part.__name__: partial(on_a_deployment, part) for part in (zoo, scale)})
