"""What `compare` measured."""

from rich.console import RenderableType
from rich.text import Text

from onnxmill.core.budget import METRICS, Estimate, figure
from onnxmill.core.errors import listing
from onnxmill.core.phrases import MOST_NAMES, count
from onnxmill.inspection.comparing import Divergence, ModelComparison
from onnxmill_cli.terminal import Cell, fields, lines, table, text


def comparison_blocks(comparison: ModelComparison) -> list[RenderableType | None]:
    rows = [
        [text(name), *(_cell(found.get(metric)) for metric in METRICS)] for name, found in comparison.outputs.items()
    ]
    inputs = count(comparison.samples, "made-up input" if comparison.made_up else "sample")
    verdict = ("met", "bold green") if comparison.within_budget else ("not met", "bold red")
    saturating = listing(comparison.saturating_layers, MOST_NAMES)
    outcome: list[tuple[str, Cell | None]] = [
        ("Inputs", text(inputs, ("; the ranges are 95% confidence intervals", "dim"))),
        ("Budget", lines([text(verdict), *comparison.in_words()])),
        ("Diverges at", _divergence(comparison.first_divergence) if comparison.first_divergence else None),
        ("Warning", saturating and f"on x86 without VNNI, the 8-bit products of these layers saturate: {saturating}"),
    ]
    return [table(["Output", *METRICS], rows), fields(outcome)]


def _cell(estimate: Estimate | None) -> Text:
    return text("") if estimate is None else text((str(estimate), "" if estimate.is_met else "red"))


def _divergence(found: Divergence) -> str:
    size = (
        "not finite, or of another shape" if found.relative_error is None else f"off by {figure(found.relative_error)}"
    )
    return f"{found.tensor} ({found.operator}), which is {size}"
