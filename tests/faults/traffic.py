"""The users of a deployment: one sends jobs and waits for them, and one reads destinations as they are written."""

import itertools
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import botocore.exceptions
import httpx
import onnx

from onnxmill.core.schemas.jobs import FINAL_STATES
from tests.faults.marked_models import SEVERAL_PARTS, SMALL, flaw_in, marked_model

IN_FLIGHT = 4
FULLY_VERIFIED_ONE_IN = 4
BURST_SECONDS = 1
"""Jobs come in bursts, which leaves some of the CPU to the processes that are starting."""
READ_PAUSE_SECONDS = 0.1
"""Between any two reads, or the reader would take the CPU from the jobs."""
PATIENCE_SECONDS = 300
OWN_NAME, ONE_NAME = {"weights_name": "{name}_data"}, {"weights_name": "w.bin"}
JOBS_TO_A_BUSY_FOLDER = 60
"""After so many jobs, those that overlap move on to a new folder."""
VARIANTS = {name: [{"type": "set_metadata", "metadata": {"variant": name}}] for name in ("a", "b")}
OUTAGES = (httpx.TransportError, botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError)


def patiently(action):
    """Repeat an action until it gets through an outage."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(*OUTAGES):
            return action()
        time.sleep(0.2)
    return action()


def read(mill, uri):
    """Return the bytes at a URI, or None if there are none."""
    try:
        return mill.get(uri)
    except FileNotFoundError:
        return None
    except botocore.exceptions.ClientError as error:
        if error.response["Error"]["Code"] != "NoSuchKey":
            raise
        return None


def variant_uris(destination):
    return [f"{destination.removesuffix('.onnx')}.{name}.onnx" for name in VARIANTS]


def flaw_in_set(mill, destination, graph):
    """Say what is wrong with the variants beside a destination that holds this graph, or return None."""
    for uri in variant_uris(destination):
        if (variant := read(mill, uri)) is None:
            return f"lacks its variant {uri}"
        if onnx.load_from_string(variant).doc_string != onnx.load_from_string(graph).doc_string:
            return f"lies beside another model's variant, {uri}"
        if flaw := flaw_in(variant, lambda name: read(mill, f"{destination.rpartition('/')[0]}/{name}")):
            return f"has a variant that {flaw}"
    return None


@dataclass
class Order:
    """A job that the API acknowledged."""

    id: str
    source: str
    destination: str
    may_fail_with: tuple[str, ...]
    must_fail: bool
    is_set: bool
    first_ending: dict | None = None
    """The job as its sender first saw it ended."""


class Traffic:
    def __init__(self, mill, seed):
        self.mill, self.orders, self.sightings, self.reads = mill, [], [], 0
        self.versions = defaultdict(list)
        """The seed and the columns of each model that was stored at a URI, the oldest first."""
        self.bystanders = []
        """Models that lie among the results, and that no job may harm."""
        self._chance, self._numbers = random.Random(seed), itertools.count(seed * 10**6)
        self._stopping, self._ended = threading.Event(), threading.Event()

    def __enter__(self):
        self._pool = ThreadPoolExecutor(2)
        self._sender, self._reader = self._pool.submit(self._keep_sending), self._pool.submit(self._keep_reading)
        return self

    def __exit__(self, *_):
        self._stopping.set()
        try:
            self._sender.result()
        finally:
            self._ended.set()
            self._reader.result()
            self._pool.shutdown()

    def check(self):
        """Raise what stopped either user."""
        for user in (self._sender, self._reader):
            if user.done():
                user.result()

    @property
    def unfinished(self):
        return [order for order in list(self.orders) if order.first_ending is None]

    def new_name(self):
        return str(next(self._numbers))

    def store(self, name, columns=SMALL, *, external=True, tokenizer=False):
        """Put a model that is like no other in a folder, which is a URI or a name under the zoo. Return its URI."""
        seed = next(self._numbers)
        files = {"tokenizer.json": str(seed).encode()} if tokenizer else {}
        for file, content in (files | marked_model(seed, columns, external=external)).items():
            uri = self._put(content, f"{name}/{file}")
        self.versions[uri].append((seed, columns))
        return uri

    def _put(self, content, name):
        return patiently(lambda: self.mill.put(content, name))

    def send(self, source, destination=None, *, save=None, may_fail_with=(), must_fail=False, is_set=False, **options):
        destination = destination or f"{self.mill.out}/{self.new_name()}/model.onnx"
        pipeline = {"steps": [{"type": "rename_axes", "names": {"n": "batch"}}], "save": save or {}}
        pipeline |= {"variants": VARIANTS} if is_set else {}
        # The faults need some jobs that run models. The audit runs every result itself.
        pipeline["verify"] = {} if len(self.orders) % FULLY_VERIFIED_ONE_IN == 0 else {"level": "structure"}
        body = {"source": source, "pipeline": pipeline, "destination": destination, **options}
        job = self._ask("POST", "/v1/jobs", json=body, headers={"Idempotency-Key": self.new_name()})
        self.orders.append(order := Order(job["id"], source, destination, may_fail_with, must_fail, is_set))
        return order

    def _ask(self, method, path, **options):
        def ask():
            response = self.mill.http.request(method, path, **options)
            if response.status_code == 503:
                raise httpx.ConnectError(response.text)
            assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
            return response.json()

        return patiently(ask)

    def _send_one(self):
        name, roll = self.new_name(), self._chance.random()
        if roll < 0.04:
            self.send(self._put(b"not a model", f"{name}/model.onnx"), may_fail_with=("invalid_model",), must_fail=True)
        elif roll < 0.24:
            self._send_overlapping(self.store(name))
        else:
            columns = SEVERAL_PARTS if roll > 0.93 else SMALL
            self.send(self.store(name, columns, external=self._chance.random() < 0.7), is_set=roll < 0.4)

    def _send_overlapping(self, source):
        """These flow through every fault, so that one may strike while a result is half replaced."""
        folder = f"{self.mill.out}/busy-{len(self.orders) // JOBS_TO_A_BUSY_FOLDER}"
        name, save = self._chance.choice(
            [("own", OWN_NAME), ("own", OWN_NAME), ("own", {}), ("a", ONE_NAME), ("b", ONE_NAME)]
        )
        excused = ("superseded", "destination_exists") if save == ONE_NAME else ("superseded",)
        self.send(source, f"{folder}/{name}.onnx", save=save, overwrite=True, may_fail_with=excused)

    def _keep_sending(self):
        last_ending = next_burst = time.monotonic()
        while self.unfinished or not self._stopping.is_set():
            # A job that waits out an outage is no work for the workers, and faults need jobs to hit.
            jobs = [(order, self._ask("GET", f"/v1/jobs/{order.id}")) for order in self.unfinished]
            active = sum(job["state"] == "running" or not job["attempt"] for _, job in jobs)
            for order, job in jobs:
                if job["state"] in FINAL_STATES:
                    order.first_ending, last_ending = job, time.monotonic()
            if time.monotonic() >= next_burst and not self._stopping.is_set():
                next_burst = time.monotonic() + BURST_SECONDS
                for _ in range(IN_FLIGHT - active):
                    self._send_one()
            assert time.monotonic() < last_ending + PATIENCE_SECONDS, f"These never ended: {jobs}"
            time.sleep(0.5)

    def _keep_reading(self):
        while not self._ended.wait(READ_PAUSE_SECONDS):
            watched = {(order.destination, order.is_set) for order in self.unfinished if not order.must_fail}
            for destination, is_set in watched:
                with suppress(*OUTAGES):
                    self._look_at(destination, is_set)
                self._ended.wait(READ_PAUSE_SECONDS)

    def _look_at(self, destination, is_set):
        if (graph := read(self.mill, destination)) is None:
            return
        self.reads += 1
        flaw = flaw_in(graph, lambda name: read(self.mill, f"{destination.rpartition('/')[0]}/{name}"))
        flaw = flaw or (is_set and flaw_in_set(self.mill, destination, graph))
        # If the graph is still there, it lay beside those weights. If not, the model was replaced between the reads.
        if flaw and read(self.mill, destination) == graph:
            self.sightings.append(f"A reader saw that {destination} {flaw}.")
