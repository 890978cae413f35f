"""Where a model came from, and what was made from it."""

from collections import defaultdict

from rich.text import Text

from onnxmill.core.phrases import count
from onnxmill.core.schemas.lineage import Derivation, Lineage
from onnxmill_cli.terminal import text, unbroken_fields
from onnxmill_cli.views.jobs import local_time
from onnxmill_cli.views.reports import level

SHORT_DIGEST = len("sha256:") + 12


def lineage_blocks(lineage: Lineage) -> list[Text | None]:
    """Time runs down the page, with the model itself between its ancestors and its descendants."""
    farthest_first = sorted(lineage.ancestors, key=lambda ancestor: -ancestor.depth)
    return [
        *(_derivations(farthest_first) or [text(("No job made this model.", "dim"))]),
        text("> ", (lineage.digest, "bold cyan")),
        *(_derivations(lineage.descendants) or [text(("No job has started from it.", "dim"))]),
        text(("More jobs are left out, for their number.", "yellow")) if lineage.truncated else None,
    ]


def _derivations(jobs: list[Derivation]) -> list[Text]:
    """Of the jobs that made the same model from the same source, the first stands for all."""
    alike = defaultdict(list)
    for job in jobs:
        alike[job.source_digest, job.result_digest].append(job)
    return [_derivation(first, len(others)) for first, *others in alike.values()]


def _derivation(job: Derivation, repeats: int) -> Text:
    steps = ", ".join(step["type"] for step in job.pipeline["steps"]) or "none"
    return unbroken_fields(
        [
            ("Job", text((job.job_id, "bold"), f"  {local_time(job.finished_at)}, by {job.submitted_by}")),
            ("From", _model(job.source_digest, job.source_uri)),
            ("Steps", f"{job.pipeline_name}: {steps}" if job.pipeline_name else steps),
            ("To", _model(job.result_digest, job.result_uri)),
            ("Verified", level(job.level)),
            ("Repeated", f"by {count(repeats, 'later job')}" if repeats else None),
        ]
    )


def _model(digest: str, uri: str) -> Text:
    return text((digest[:SHORT_DIGEST], "cyan"), "  ", uri)
