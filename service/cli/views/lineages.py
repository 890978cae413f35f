"""Where a model came from, and what was made from it."""

from rich.console import RenderableType
from rich.text import Text

from onnxmill.answers.lineage import Derivation, Lineage
from service.cli.terminal import fields, text
from service.cli.views.jobs import local_time
from service.cli.views.reports import level

SHORT_DIGEST = len("sha256:") + 12


def lineage_blocks(lineage: Lineage) -> list[RenderableType | None]:
    """Time runs down the page, with the model itself between its ancestors and its descendants."""
    return [
        *map(_derivation, sorted(lineage.ancestors, key=lambda ancestor: -ancestor.depth)),
        None if lineage.ancestors else text(("No job made this model.", "dim")),
        text((lineage.digest, "bold cyan")),
        *map(_derivation, lineage.descendants),
        None if lineage.descendants else text(("No job has started from it.", "dim")),
        text(("More jobs are left out, for their number.", "yellow")) if lineage.truncated else None,
    ]


def _derivation(job: Derivation) -> RenderableType:
    steps = ", ".join(step["type"] for step in job.pipeline["steps"]) or "none"
    return fields(
        [
            ("Job", text((job.job_id, "bold"), f"  {local_time(job.finished_at)}, by {job.submitted_by}")),
            ("From", _model(job.source_digest, job.source_uri)),
            ("Steps", f"{job.pipeline_name}: {steps}" if job.pipeline_name else steps),
            ("To", _model(job.result_digest, job.result_uri)),
            ("Verified", level(job.level)),
        ]
    )


def _model(digest: str, uri: str) -> Text:
    return text((digest[:SHORT_DIGEST], "cyan"), "  ", uri)
