"""Counts outcomes and times stages in SQL, so that any API process can report on all the workers."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from onnxmill.core.schemas.jobs import Span
from onnxmill_service.database.connections import upsert
from onnxmill_service.jobs.tables import job_totals

BUCKETS = ("0.01", "0.05", "0.25", "1.0", "5.0", "15.0", "60.0", "300.0", "1800.0", "+Inf")
"""Upper bounds, in seconds."""


def count_endings(connection: Connection, state: str, count: int, timeline: Sequence[Span]) -> None:
    by_stage: dict[str, float] = defaultdict(float)
    for span in timeline:
        by_stage[span.stage] += span.seconds
    # Every transaction locks these rows in the same order.
    rows = [("outcome", state, "", count, 0.0)]
    rows += [("stage", stage, _bucket(seconds), 1, seconds) for stage, seconds in sorted(by_stage.items())]
    adding = upsert(connection, job_totals)
    sums = {name: job_totals.c[name] + adding.excluded[name] for name in ("count", "seconds")}
    connection.execute(
        adding.on_conflict_do_update(index_elements=job_totals.primary_key, set_=sums),
        [dict(zip(job_totals.c.keys(), row, strict=True)) for row in rows],
    )


def _bucket(seconds: float) -> str:
    return next(bound for bound in BUCKETS if seconds <= float(bound))
