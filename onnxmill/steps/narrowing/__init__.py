"""What `cast` and `quantize` share: their options, their reports, and the search for what must stay wide."""

from __future__ import annotations

from typing import ClassVar, TypeVar

from pydantic import BaseModel

from onnxmill.core.budget import Budget, Metric
from onnxmill.core.errors import listing
from onnxmill.core.options import Name
from onnxmill.core.phrases import MOST_NAMES, count
from onnxmill.core.report import StepReport
from onnxmill.core.sample_files import SamplePaths, entries_of
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.steps.contract import Step, StepContext


class LayerSensitivity(BaseModel):
    name: str
    type: str
    """What it is in the result, such as `int4` or `float32`."""
    is_kept_wide: bool
    sensitivity: float | None
    """The loss at the outputs when it alone is narrowed. None if that is not finite."""


class KeptWide(BaseModel):
    name: str
    type: str
    reason: str


class NarrowingReport(StepReport):
    budget: Budget
    samples: int
    """How many samples it learned from. With none, it made inputs up."""
    bytes_before: int
    """Of the weights and other constants."""
    bytes_after: int
    kept: list[KeptWide] = []
    sensitivity_metric: Metric | None = None
    layers: list[LayerSensitivity] = []
    """In the order of the graph."""


ReportT = TypeVar("ReportT", bound=NarrowingReport)


class NarrowingStep(Step[ReportT]):
    uses_samples: ClassVar[bool] = True

    budget: Budget = Budget()
    """How far the outputs may move. By default, a relative error that suits the type."""
    keep_float: list[Name] = []
    """Nodes to leave as they are, by their own name, an output's or a weight's. Globs are allowed."""

    def _findings(self, report: NarrowingReport) -> list[str]:
        share = report.bytes_after / max(report.bytes_before, 1)
        found = [f"weights {report.bytes_before:,} -> {report.bytes_after:,} bytes ({share:.0%})"]
        groups: dict[tuple[str, str], list[str]] = {}
        for kept in report.kept:
            groups.setdefault((kept.type, kept.reason), []).append(kept.name)
        found += [
            f"kept {len(names):,} in {kind}, {reason}: {listing(names, MOST_NAMES - 2)}"
            for (kind, reason), names in groups.items()
        ]
        return [*found, f"learned from {count(report.samples, 'sample') if report.samples else 'made-up inputs'}"]


def context_with(samples: SamplePaths) -> StepContext:
    return StepContext(verify=VerifyOptions.parse({"samples": entries_of(samples)}))
