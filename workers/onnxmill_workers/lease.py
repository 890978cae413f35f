"""A worker's hold on one job: it renews the lease, reports progress, and says when the work must stop."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from onnxmill.core.schemas.jobs import Queue, Span, Stage
from onnxmill_service.context import Service
from onnxmill_service.errors import TimedOut, Unavailable
from onnxmill_service.scheduling import leases
from onnxmill_service.scheduling.claiming import ClaimedJob

RENEW_SECONDS = 0.4
"""Far more often than a lease needs, because a renewal is also how a worker learns of a cancellation."""

log = logging.getLogger(__name__)


class Requeue(Exception):
    """This worker should not go on with the job, though nothing is wrong with it."""

    def __init__(self, reason: str, queue: Queue) -> None:
        super().__init__(reason)
        self.queue = queue


class Lease:
    def __init__(self, service: Service, claim: ClaimedJob, must_stop: Callable[[], bool]) -> None:
        self._service, self._claim, self._must_stop = service, claim, must_stop
        self._seconds_allowed = min(filter(None, (claim.timeout_seconds, service.settings.timeout_seconds)))
        self._deadline = time.monotonic() + self._seconds_allowed
        self._lost = False
        self._starts: list[tuple[Stage, int | None, datetime]] = []
        self.doing: str | None = None
        """What the present step last said of its work."""
        self.enter("fetch")

    @property
    def stage(self) -> Stage:
        return self._starts[-1][0]

    def enter(self, stage: Stage, step: int | None = None) -> None:
        self.doing = None
        self._starts.append((stage, step, datetime.now(UTC)))
        log.debug("Stage %s", stage)

    def timeline(self) -> list[Span]:
        starts = list(self._starts)
        ends = [start for _, _, start in starts[1:]] + [datetime.now(UTC)]
        return [
            Span(stage=stage, step=step, started_at=start, seconds=(end - start).total_seconds())
            for (stage, step, start), end in zip(starts, ends, strict=True)
        ]

    def check(self) -> None:
        """Raise if the work must stop. Call this often."""
        if self._lost:
            raise leases.LeaseLost
        if self._must_stop():
            raise Requeue("Its worker was stopped.", self._claim.queue)
        if time.monotonic() > self._deadline:
            raise TimedOut(
                f"The job passed its limit of {self._seconds_allowed:g} seconds during `{self.stage}`. "
                "Raise timeout_seconds, up to the operator's ONNXMILL_TIMEOUT_SECONDS."
            )

    @contextmanager
    def renewed(self) -> Iterator[None]:
        done = threading.Event()
        threading.Thread(target=self._keep_renewing, args=(done,), name="lease", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _keep_renewing(self, done: threading.Event) -> None:
        try:
            while not done.wait(RENEW_SECONDS):
                # While the database is down nobody else can take the job either, so the work goes on.
                with suppress(Unavailable), self._service.database.write() as connection:
                    leases.renew(
                        connection, self._claim, self._service.settings.lease_seconds, self.timeline(), self.doing
                    )
        except leases.LeaseLost:
            self._lost = True
