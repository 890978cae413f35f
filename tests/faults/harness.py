"""Runs jobs through a seeded series of faults, then looks for breaches. The seed fixes the series, not the timing."""

import itertools
import math
import random
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.faults import auditing
from tests.faults.injecting import Faults
from tests.faults.traffic import Traffic
from tests.support.deployments import Deployment
from tests.support.postgres_setups import PostgresPair
from tests.support.servers import Redis, S3Server, eventually
from tests.support.stand_ins import CloudS3

LEASE_SECONDS = 4
SETTLING_SECONDS = 20
"""The sweeper cleans up after a dead writer within five seconds."""


@dataclass
class Findings:
    outcomes: Counter
    faults: Counter
    reads: int
    """How often a reader found a model at a destination, before its job was known to have ended."""
    breaches: list[str]
    timeouts: list[str]
    """The harness's own waits that ran out, as on a busy machine. A fault whose wait did is not counted as dealt."""


def run_faults(
    folder,
    *,
    local,
    seed,
    jobs=0,
    faults=0,
    every_stage=True,
    lease_seconds=LEASE_SECONDS,
    minutes=math.inf,
    announce=lambda name: None,
):
    """Deal each kind of fault at least once, and go on until both numbers are reached or the `minutes` are over."""
    chance, dealt, timeouts, deadline = random.Random(seed), Counter(), [], time.monotonic() + 60 * minutes
    with ExitStack() as stack:
        servers = None if local else _start_servers(stack)
        settings = {"lease_seconds": lease_seconds, "max_crashes": 3, "log_level": "debug"}
        mill = Deployment(folder, servers, workers=2, **settings)
        has_small_disk = stack.enter_context(_small_disk(mill.scratch))
        with mill:
            with Traffic(mill, seed) as traffic:
                dealer = Faults(mill, servers, traffic, chance, lease_seconds)
                kinds = dealer.by_name(every_stage=every_stage, has_small_disk=has_small_disk)
                total = max(faults, len(kinds))
                rounds = itertools.chain.from_iterable(chance.sample(list(kinds), len(kinds)) for _ in range(total))
                while dealt.total() < total and time.monotonic() < deadline:
                    name = next(rounds)
                    announce(f"{dealt.total() + 1} {name}, after {len(traffic.orders)} jobs")
                    try:
                        kinds[name]()
                        dealt[name] += 1
                        due = jobs * dealt.total() / total
                        eventually(lambda due=due: traffic.check() or len(traffic.orders) >= due)
                    except AssertionError as timeout:
                        traffic.check()
                        timeouts.append(f"{name}: {timeout}")
            breaches = [
                *traffic.sightings,
                *auditing.endings(mill, traffic.orders, dealer.harmed),
                *auditing.destinations(mill, traffic),
                *_once_settled(lambda: auditing.leftover_files(mill, traffic.orders)),
            ]
        breaches += _once_settled(lambda: auditing.leftover_processes(mill.folder))
    ended = (order.first_ending for order in traffic.orders)
    outcomes = Counter(job["error"]["code"] if job["error"] else job["state"] for job in ended)
    return Findings(outcomes, dealt, traffic.reads, breaches, timeouts)


def _start_servers(stack):
    postgres, redis, s3 = (stack.enter_context(kind()) for kind in (PostgresPair, Redis, S3Server))
    return postgres, redis, stack.enter_context(CloudS3(s3))


def _once_settled(check):
    deadline = time.monotonic() + SETTLING_SECONDS
    while (breaches := list(check())) and time.monotonic() < deadline:
        time.sleep(0.5)
    return breaches


@contextmanager
def _small_disk(folder):
    """Mount a disk that can be filled, and tell whether that worked: it takes root, on Linux."""
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=256m", "scratch", folder]
    is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)
