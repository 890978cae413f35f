"""What the service adds to a job, each figure beside its baseline in the same run.

Run as `python -m benchmarks.overhead`, or name a part.
"""

import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import boto3

import onnxmill
from benchmarks.bare import echoing_app
from benchmarks.setting import deployment, run_parts, seconds_between, verdict
from tests.batches.support import post_batch, wait_for_batch
from tests.support.deployments import Deployment
from tests.support.job_models import INFER, relu
from tests.support.servers import ROOT, Process
from tests.support.zoo import TINY, zoo_path

ROUND_TRIPS = 60
BATCH_SIZE = 200
BATCH_ROUNDS = 5
CPU_BOUND_JOBS = 42
CORES = 2
PIPELINE = {"steps": [{"type": "convert_opset", "opset": 17}]}

MOST_ADDED_SECONDS = 0.25
LEAST_RATE = 0.7
LEAST_SPEED_UP = 0.9


def latency(local: bool) -> Iterator[bool]:
    with deployment(local) as mill:
        broker = mill.environment.get("ONNXMILL_BROKER_URL", f"sqla+sqlite:///{mill.folder}/bare-broker.db")
        backend = f"db+sqlite:///{mill.folder}/bare-results.db" if local else broker
        environment = {**mill.environment, "BARE_BROKER": broker, "BARE_BACKEND": backend}
        command, log = [sys.executable, "-m", "benchmarks.bare"], mill.folder / "bare.log"
        worker = Process(command, log, cwd=ROOT, env=environment, is_ready=lambda: worker.has_logged("ready."))
        source, app = mill.put(relu()), echoing_app(broker, backend)

        def job() -> None:
            assert mill.run(source, INFER, cache=False)["result"]["report"]["verification"]["level"] == "numeric"

        def echo() -> None:
            assert app.send_task("echo", [1]).get(timeout=30, interval=0.005) == 1

        with worker:
            rounds = [(after_a_pause(job), after_a_pause(echo)) for _ in range(ROUND_TRIPS)]
    ours, bare = (statistics.median(times) for times in zip(*rounds, strict=True))
    figures = f"a one-node job takes {ours * 1000:.0f} ms, and a bare Celery round trip {bare * 1000:.0f} ms"
    yield verdict(ours - bare <= MOST_ADDED_SECONDS, f"{figures}: {(ours - bare) * 1000:.0f} ms more")


def after_a_pause(action: Any) -> float:
    time.sleep(random.uniform(0.05, 0.15))  # or the runs would fall into step with a broker that is polled
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def throughput(local: bool) -> Iterator[bool]:
    """The two take turns, because a shared machine's speed drifts by more than they differ."""
    with deployment(local, concurrency=CORES) as mill:
        sources = copies_of_the_tiny_zoo(mill, BATCH_SIZE)
        rounds = [(batch_seconds(mill, sources), pool_seconds(mill, sources, CORES)) for _ in range(BATCH_ROUNDS)]
    ours, pool = (statistics.mean(times) for times in zip(*rounds, strict=True))
    figures = f"{BATCH_SIZE} jobs take {ours:.1f} s as a batch, and {pool:.1f} s in a process pool"
    by_round = ", ".join(f"{pool_time / batch_time:.2f}" for batch_time, pool_time in rounds)
    yield verdict(pool / ours >= LEAST_RATE, f"{figures}: {pool / ours:.2f} times its rate (by round: {by_round})")


def scaling(local: bool) -> Iterator[bool]:
    with deployment(local, concurrency=1) as mill:
        sources = copies_of_the_tiny_zoo(mill, CPU_BOUND_JOBS)
        pool_alone, alone = pool_seconds(mill, sources, 1), batch_seconds(mill, sources)
        mill.start_worker()
        ours, pool = alone / batch_seconds(mill, sources), pool_alone / pool_seconds(mill, sources, 2)
    figures = f"two workers are {ours:.2f} times as fast as one, and two pool processes {pool:.2f} times"
    yield verdict(ours / pool >= LEAST_SPEED_UP, f"{figures}: {ours / pool:.2f} of their speed-up")


def copies_of_the_tiny_zoo(mill: Deployment, count: int) -> list[str]:
    return [mill.put(zoo_path(TINY[number % len(TINY)]), f"copies/{number}.onnx") for number in range(count)]


def batch_seconds(mill: Deployment, sources: list[str]) -> float:
    """The workers are warmed as the pool is."""
    for part in (sources[: len(TINY)], sources):
        batch = post_batch(mill.http, sources=part, pipeline=PIPELINE, cache=False).raise_for_status().json()
        batch = wait_for_batch(mill.http, batch, 1800)
        assert batch["levels"].get("numeric") == len(part), batch
    return seconds_between(batch["created_at"], batch["finished_at"])


def pool_seconds(mill: Deployment, sources: list[str], processes: int) -> float:
    """The pool is warm: each process has done some jobs before the clock starts."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, set_environment, (mill.environment,)) as pool:
        list(pool.map(plain_job, sources[: len(TINY)]))
        started = time.perf_counter()
        list(pool.map(plain_job, sources))
        return time.perf_counter() - started


def set_environment(environment: dict[str, str]) -> None:
    os.environ.update(environment)


@cache
def s3() -> Any:
    return boto3.client("s3")


def plain_job(uri: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "source.onnx"), Path(folder, "result.onnx")
        if uri.startswith("file://"):
            onnxmill.run(PIPELINE, uri.removeprefix("file://"), result)
            return
        bucket, key = uri.removeprefix("s3://").split("/", 1)
        source.write_bytes(s3().get_object(Bucket=bucket, Key=key)["Body"].read())
        onnxmill.run(PIPELINE, source, result)
        s3().put_object(Bucket=bucket, Key=f"pool/{key}", Body=result.read_bytes())


if __name__ == "__main__":
    run_parts(__doc__, {part.__name__: part for part in (latency, throughput, scaling)})
