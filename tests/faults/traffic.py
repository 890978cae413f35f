"""The users of a deployment: one sends jobs and waits for them, and one reads destinations as they are written."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import botocore.exceptions
import httpx
import onnx

from onnxmill.core.schemas.jobs import FINAL_STATES
from tests.faults.marked_models import SEVERAL_PARTS, SMALL, flaw_in, marked_model

IN_FLIGHT = 4
BURST_SECONDS = 1
"""Jobs come in bursts, which leaves some of the CPU to the processes that are starting."""
PATIENCE_SECONDS = 120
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
    destination: str
    may_fail_with: tuple[str, ...]
    must_fail: bool
    is_set: bool
    first_ending: dict | None = None
    """The job as its sender first saw it ended."""


class Traffic:
    def __init__(self, mill, seed):
        self.mill, self.orders, self.sightings, self.reads = mill, [], [], 0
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

    def store(self, name, columns=SMALL, *, external=True):
        """Put a model that is like no other under the name, and return its URI."""
        for file, content in marked_model(next(self._numbers), columns, external=external).items():
            uri = self._put(content, f"{name}/{file}")
        return uri

    def _put(self, content, name):
        return patiently(lambda: self.mill.put(content, name))

    def send(self, source, destination=None, *, save=None, may_fail_with=(), must_fail=False, is_set=False, **options):
        destination = destination or f"{self.mill.out}/{self.new_name()}/model.onnx"
        pipeline = {"steps": [{"type": "rename_axes", "names": {"n": "batch"}}], "save": save or {}}
        pipeline |= {"variants": VARIANTS} if is_set else {}
        body = {"source": source, "pipeline": pipeline, "destination": destination, **options}
        job = self._ask("POST", "/v1/jobs", json=body, headers={"Idempotency-Key": self.new_name()})
        self.orders.append(order := Order(job["id"], destination, may_fail_with, must_fail, is_set))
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
        else:
            columns = SEVERAL_PARTS if roll > 0.93 else SMALL
            self.send(self.store(name, columns, external=self._chance.random() < 0.7), is_set=0.04 <= roll < 0.25)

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
            time.sleep(0.25)

    def _keep_reading(self):
        while not self._ended.wait(0.02):
            for destination, is_set in {(order.destination, order.is_set) for order in self.unfinished}:
                with suppress(*OUTAGES):
                    self._look_at(destination, is_set)

    def _look_at(self, destination, is_set):
        if (graph := read(self.mill, destination)) is None:
            return
        self.reads += 1
        flaw = flaw_in(graph, lambda name: read(self.mill, f"{destination.rpartition('/')[0]}/{name}"))
        flaw = flaw or (is_set and flaw_in_set(self.mill, destination, graph))
        # If the graph is still there, it lay beside those weights. If not, the model was replaced between the reads.
        if flaw and read(self.mill, destination) == graph:
            self.sightings.append(f"A reader saw that {destination} {flaw}.")
