"""Prometheus metrics. They are counted in SQL, so that any API process can report on all the workers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, func, select

from onnxmill.core.schemas.jobs import FINAL_STATES, Queue, Span, Stage
from onnxmill_service.database.columns import AnyRow, Now
from onnxmill_service.database.connections import Database, upsert
from onnxmill_service.database.tables import job_totals, jobs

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


class JobMetrics(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> list[Metric]:
        with self._database.read() as connection:
            totals = connection.execute(select(job_totals)).all()
            return [*_queues(connection), _outcomes(totals), _stages(totals)]


def _queues(connection: Connection) -> Iterator[Metric]:
    depth = GaugeMetricFamily("onnxmill_queue_depth", "Jobs that are queued.", labels=["queue"])
    age = GaugeMetricFamily("onnxmill_queue_age_seconds", "The age of the oldest queued job.", labels=["queue"])
    running = GaugeMetricFamily("onnxmill_jobs_running", "Jobs that a worker holds.", labels=["queue"])
    for queue in get_args(Queue):
        summary = select(func.count(), func.min(jobs.c.created_at), Now()).where(jobs.c.queue == queue)
        count, oldest, now = connection.execute(summary.where(jobs.c.state == "queued")).one()
        depth.add_metric([queue], count)
        age.add_metric([queue], (now - oldest).total_seconds() if oldest else 0)
        running.add_metric([queue], connection.execute(summary.where(jobs.c.state == "running")).one()[0])
    yield from (depth, age, running)


def _outcomes(totals: Sequence[AnyRow]) -> Metric:
    outcomes = CounterMetricFamily("onnxmill_jobs", "Jobs that have ended.", labels=["state"])
    counts = {label: count for metric, label, _, count, _ in totals if metric == "outcome"}
    for state in FINAL_STATES:
        outcomes.add_metric([state], counts.get(state, 0))
    return outcomes


def _stages(totals: Sequence[AnyRow]) -> Metric:
    stages = HistogramMetricFamily("onnxmill_stage_seconds", "The time that a job spent in a stage.", labels=["stage"])
    for stage in get_args(Stage):
        rows = [row for row in totals if (row.metric, row.label) == ("stage", stage)]
        counts = {bucket: count for _, _, bucket, count, _ in rows}
        so_far = accumulate(counts.get(bound, 0) for bound in BUCKETS)
        stages.add_metric([stage], list(zip(BUCKETS, so_far, strict=True)), sum(row.seconds for row in rows))
    return stages
