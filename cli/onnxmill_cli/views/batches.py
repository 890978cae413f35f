"""A batch's summary, and many batches in a table."""

from collections import Counter

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from onnxmill.core.errors import listing
from onnxmill.core.phrases import count, duration
from onnxmill.core.schemas.batches import Batch, BatchReport, BatchRow, FailureGroup
from onnxmill_cli.terminal import lines, numbers, paragraph, table, text, unbroken, unbroken_fields, whole
from onnxmill_cli.views.jobs import STATE_STYLES, local_time, state

MOST_CAUSES = 20
MOST_SOURCES = 5


def tally(batch: Batch) -> Text:
    if batch.dry_run:
        return text(f"{batch.total:,} found in a dry run")
    counts = {name: getattr(batch.counts, name) for name in ("succeeded", "failed", "cancelled", "running", "queued")}
    return Text(", ").join(text((f"{jobs:,} {name}", STATE_STYLES[name])) for name, jobs in counts.items() if jobs)


def batch_blocks(report: BatchReport) -> list[RenderableType | None]:
    batch = report.batch
    took = f" after {duration((batch.finished_at - batch.created_at).total_seconds())}" if batch.finished_at else ""
    about = [
        ("Batch", text(batch.id, " ") + state(batch.state) + text(took)),
        ("Source", batch.source),
        ("Results", batch.destination),
        ("Models", tally(batch)),
        ("Verified", ", ".join(f"{jobs:,} {level}" for level, jobs in batch.levels if jobs)),
        ("Cached", count(batch.cached, "result") if batch.cached else None),
    ]
    return [
        _plan(batch, report.rows) if batch.dry_run and report.rows else None,
        unbroken_fields(about),
        _weaker_evidence(report.rows),
        _failures(batch, report.failures),
    ]


def _path(batch: Batch, source: str) -> str:
    return source.removeprefix(batch.source or "").removeprefix("/")


def _plan(batch: Batch, rows: list[BatchRow]) -> Text:
    places = [(_path(batch, row.source), row.destination.removeprefix(batch.destination)) for row in rows]
    return unbroken(text((source, "bold"), " -> ", place.removeprefix("/")) for source, place in places)


def _weaker_evidence(rows: list[BatchRow]) -> Table | None:
    reasons = Counter(row.level_reason for row in rows if row.level == "structure" and row.level_reason)
    shown = [(count(jobs, "model"), paragraph(reason)) for reason, jobs in reasons.most_common(MOST_SOURCES)]
    return table([numbers(style="yellow"), "Verified only in structure"], shown) if shown else None


def _failures(batch: Batch, groups: list[FailureGroup]) -> Table | None:
    rows = [(count(group.count, "model"), _cause(batch, group)) for group in groups[:MOST_CAUSES]]
    if rest := groups[MOST_CAUSES:]:
        others = text(f"{count(len(rest), 'other cause')}: --json has them all")
        rows.append((count(sum(group.count for group in rest), "model"), others))
    return table([numbers(style="red"), "Failures, by cause"], rows) if rows else None


def _cause(batch: Batch, group: FailureGroup) -> Text:
    sources = listing((_path(batch, source) for source in group.sources), MOST_SOURCES)
    return lines([paragraph(group.cause), text((f"{group.code}: {sources}", "dim"))])


def batch_table(batches: list[Batch]) -> Table:
    rows = [(batch.id, local_time(batch.created_at), state(batch.state), tally(batch)) for batch in batches]
    return table([whole("Batch"), whole("Sent"), whole("State"), "Models"], rows)
