"""Crashes, hangs, cancellation, signals and outages, on a deployment whose processes these tests may break."""

import json
import os
import signal
import time

import psutil
import pytest

from tests.support.deployments import Deployment
from tests.support.job_models import INFER, endless, relu, with_weights
from tests.support.models import parse
from tests.support.servers import Postgres, Redis, S3Server, eventually, is_alive

JOB_MEMORY = 2 * 2**30


@pytest.fixture(scope="module")
def own_servers():
    with Postgres() as postgres, Redis() as redis, S3Server() as s3:
        yield postgres, redis, s3


@pytest.fixture(scope="module")
def deployment(own_servers, tmp_path_factory):
    settings = {"lease_seconds": 5, "drain_seconds": 0.5, "max_crashes": 2, "job_memory": "2GiB", "log_level": "debug"}
    settings |= {"large_model_size": "100KB", "max_queued_jobs": 3, "max_upload_size": "1KB"}
    with Deployment(tmp_path_factory.mktemp("breakable"), own_servers, workers=0, **settings) as deployment:
        yield deployment


@pytest.fixture
def mill(deployment):
    if not any(worker.running for worker in deployment.workers):
        deployment.start_worker("--queue", "default")
    return deployment


def hang(mill, **options):
    """Return a job that is stuck in onnxruntime, and its child process."""
    job = mill.submit(mill.put(endless()), INFER, **options)
    return job, child_of(mill, job)


def child_of(mill, job, attempt=1):
    def is_verifying(job):
        assert job["state"] in ("queued", "running"), job
        return job["attempt"] == attempt and (job["progress"] or {}).get("stage") == "verify"

    eventually(lambda: is_verifying(mill.job(job)), pause=0.2)
    [helper] = psutil.Process(mill.workers[-1].popen.pid).children()
    [child] = helper.children()
    return child


def cancel(mill, job):
    assert mill.http.post(f"/v1/jobs/{job['id']}/cancel").json()["state"] == "cancelled"


def assert_goes_on(mill):
    assert mill.run(mill.put(relu()), INFER, cache=False)["state"] == "succeeded"
    eventually(lambda: not mill.scratch_in_use())


def test_the_child_is_confined_and_cancel_kills_it(mill):
    job, child = hang(mill)
    assert [name for name in child.environ() if name.startswith(("AWS_", "ONNXMILL_"))] == []
    assert child.net_connections("inet") == []
    eventually(lambda: len(child.children(recursive=True)) == 2)  # the fork server, and the child that runs the model
    family = [child, *child.children(recursive=True)]
    assert [process.rlimit(psutil.RLIMIT_DATA)[1] for process in family] == [JOB_MEMORY] * 3
    assert {tuple(process.cmdline()) for process in family} == {tuple(child.parent().cmdline())}  # no new interpreter
    cancel(mill, job)
    eventually(lambda: not any(process.is_running() for process in family))  # not even as zombies
    assert_goes_on(mill)
    assert (mill.job(job)["state"], mill.names_under(job["destination"].removesuffix("model.onnx"))) == (
        "cancelled",
        [],
    )


def test_a_hang_fails_alone(mill):
    job = mill.submit(mill.put(endless()), INFER, timeout_seconds=2)
    assert_goes_on(mill)
    job = mill.wait(job)
    assert (job["error"]["code"], job["attempt"]) == ("timeout", 1)


def test_a_crash_is_retried_and_then_named(mill):
    job, child = hang(mill)
    child.parent().kill()  # the helper, which the worker must replace
    eventually(lambda: not is_alive(child))
    child_of(mill, job, attempt=2).send_signal(signal.SIGSEGV)
    error = mill.wait(job)["error"]
    assert error["code"] == "crashed"
    assert "SIGSEGV during `verify`" in error["message"]
    assert_goes_on(mill)


def test_a_model_that_wants_too_much_memory_fails_alone(mill):
    greedy = parse("""
        g (float[1] x) => (float y) <int64[1] size = {1000000000}> {
            wide = Expand(x, size)
            y = ReduceSum <keepdims = 0> (wide)
        }
    """)
    job = mill.run(mill.put(greedy), {"steps": INFER, "verify": {"level": "numeric"}})
    assert (job["state"], job["attempt"]) == ("failed", 1)
    assert "memory" in job["error"]["message"]
    assert_goes_on(mill)


def test_without_redis_jobs_are_accepted_and_run_later(mill, own_servers):
    own_servers[1].stop(signal.SIGKILL)
    job = mill.submit(mill.put(relu()))
    assert mill.http.get("/readyz").json()["broker"] == "unavailable"
    own_servers[1].start()
    assert mill.wait(job)["state"] == "succeeded"


def test_a_worker_whose_jobs_all_ended_while_redis_was_down_takes_more(mill, own_servers):
    jobs = [mill.submit(mill.put(endless()), INFER) for _ in range(2)]
    eventually(lambda: all(mill.job(job)["state"] == "running" for job in jobs))
    own_servers[1].stop(signal.SIGKILL)
    for job in jobs:
        cancel(mill, job)
    eventually(lambda: not mill.scratch_in_use())
    time.sleep(1)  # for Celery to acknowledge the two messages
    own_servers[1].start()
    assert mill.wait(mill.submit(mill.put(relu())), seconds=30)["state"] == "succeeded"


def test_without_the_database_the_api_says_so_and_a_job_keeps_its_attempt(mill, own_servers):
    source, (job, child) = mill.put(relu()), hang(mill)
    own_servers[0].stop()
    for response in (mill.post_job(source), mill.http.get("/readyz")):
        assert (response.status_code, response.json()["code"]) == (503, "unavailable")
    assert mill.http.get("/healthz").status_code == 200
    own_servers[0].start()
    other = mill.run(source)
    assert (other["state"], mill.job(job)["attempt"], is_alive(child)) == ("succeeded", 1, True)
    cancel(mill, job)


def test_without_s3_a_job_waits_and_is_not_charged(mill, own_servers):
    source = mill.put(relu())
    own_servers[2].stop()
    job = mill.submit(source)
    eventually(lambda: mill.job(job)["attempt"] > 2, pause=0.25)
    own_servers[2].start()
    assert mill.wait(job)["state"] == "succeeded"


def test_a_killed_worker_leaves_nothing_and_another_takes_its_job(mill):
    job, _ = hang(mill)
    descendants = mill.workers[-1].descendants()
    mill.workers[-1].stop(signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, descendants)))
    assert list(mill.scratch.iterdir()) == []
    mill.start_worker("--queue", "default")
    child_of(mill, job, attempt=2)
    cancel(mill, job)


def test_sigterm_hands_a_job_back_and_a_full_queue_refuses_more(mill):
    job, child = hang(mill)
    assert mill.workers[-1].stop(signal.SIGTERM) == 0
    assert not is_alive(child)
    assert mill.sql("SELECT state, crashes FROM jobs WHERE id = :id", id=job["id"]) == [
        {"state": "queued", "crashes": 0}
    ]

    queued = [job, mill.submit(job["source"]), mill.submit(job["source"])]
    refused = mill.post_job(job["source"])
    assert (refused.status_code, refused.json()["code"], "Retry-After" in refused.headers) == (429, "queue_full", True)
    assert 'onnxmill_queue_depth{queue="default"} 3.0' in mill.http.get("/metrics").text
    assert mill.job(job, wait=0.1)["state"] == "queued"
    for job in queued:
        cancel(mill, job)


def test_large_weights_send_a_job_to_the_large_queue(mill, tmp_path):
    job = mill.submit(mill.put_folder(with_weights(tmp_path, columns=1000)))
    assert job["queue"] == "default"
    eventually(lambda: mill.job(job)["queue"] == "large")
    assert_goes_on(mill)
    assert mill.job(job)["state"] == "queued"
    with mill.start_worker("--queue", "large"):
        assert mill.wait(job)["state"] == "succeeded"
    mill.workers.pop()


def test_an_upload_past_the_limit_is_refused(deployment):
    response = deployment.http.put("/v1/uploads/a/big.onnx", content=os.urandom(1001))
    assert (response.status_code, response.json()["code"]) == (413, "limit_exceeded")
    assert deployment.names_under(f"{deployment.root}/store/uploads") == []


def test_logs_name_the_job_and_hold_no_secret(mill, own_servers):
    job = mill.run(mill.put(relu()))
    mill.http.get("/healthz?secret=in-the-query")
    eventually(lambda: f"Published {job['destination']}" in mill.logs())
    lines = [json.loads(line) for line in mill.logs().splitlines() if job["destination"] in line]
    assert {line["job_id"] for line in lines} == {job["id"]}
    secrets = (mill.key, own_servers[0].password, own_servers[2].environment["AWS_SECRET_ACCESS_KEY"], "in-the-query")
    assert [secret for secret in secrets if secret in mill.logs()] == []
