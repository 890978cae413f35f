"""Works out the geometry of the pages' drawings. The templates draw them as SVG."""

import math
from collections import defaultdict
from typing import NamedTuple

from onnxmill.core.report import Report
from onnxmill.core.schemas.jobs import Job
from onnxmill.core.schemas.lineage import Derivation, Lineage
from onnxmill.steps.narrowing import LayerSensitivity, NarrowingReport

MOST_SENSITIVE, MOST_DECADES = 8, 5
BOX_WIDTH, BOX_HEIGHT = 220, 54
COLUMN_PITCH, ROW_PITCH = 260, 150
MARGIN = 12


class StageBar(NamedTuple):
    label: str
    seconds: float
    start_percent: float
    width_percent: float


def timeline_bars(job: Job) -> list[StageBar]:
    total = sum(span.seconds for span in job.timeline) or 1
    bars, elapsed = [], 0.0
    for span in job.timeline:
        label = span.stage if span.step is None else job.pipeline["steps"][span.step]["type"]
        bars.append(StageBar(label, span.seconds, 100 * elapsed / total, 100 * span.seconds / total))
        elapsed += span.seconds
    return bars


class OperatorBar(NamedTuple):
    name: str
    before: int
    after: int
    before_percent: float
    after_percent: float


def operator_bars(report: Report) -> list[OperatorBar]:
    """The largest changes come first, and then the commonest operators."""
    before, after = report.before.operators, report.after.operators
    counts = {name: (before.get(name, 0), after.get(name, 0)) for name in before | after}
    most = max(map(max, counts.values()), default=1)
    bars = [OperatorBar(name, old, new, 100 * old / most, 100 * new / most) for name, (old, new) in counts.items()]
    return sorted(bars, key=lambda bar: (-abs(bar.after - bar.before), -bar.after, bar.name))


class SensitivityBar(NamedTuple):
    layer: LayerSensitivity
    figure: str
    x_percent: float
    percent: float


class SensitivityChart(NamedTuple):
    step: str
    metric: str
    floor: float
    ceiling: float
    decades: list[float]
    width_percent: float
    bars: list[SensitivityBar]

    @property
    def worst(self) -> list[SensitivityBar]:
        return sorted(self.bars, key=lambda bar: -bar.percent)[:MOST_SENSITIVE]


def sensitivity_charts(report: Report) -> list[SensitivityChart]:
    """One for each step that measured its layers, in the variants too."""
    steps = [("", step) for step in report.steps]
    steps += [(f" of {result.name}", step) for result in report.results for step in result.steps]
    return [
        _sensitivity_chart(step.type + place, NarrowingReport.model_validate(step.model_dump()))
        for place, step in steps
        if step.type in ("cast", "quantize") and getattr(step, "layers", None)
    ]


def _sensitivity_chart(step: str, report: NarrowingReport) -> SensitivityChart:
    powers = [math.log10(layer.sensitivity) for layer in report.layers if layer.sensitivity] or [0]
    top = math.ceil(max(powers))
    bottom = max(math.ceil(min(powers)) - 1, top - MOST_DECADES)
    pitch, bars = 100 / len(report.layers), []
    for index, layer in enumerate(report.layers):
        power = top if layer.sensitivity is None else math.log10(max(layer.sensitivity, 10.0**bottom))
        words = "not finite" if layer.sensitivity is None else f"{layer.sensitivity:.2g}"
        bars.append(SensitivityBar(layer, words, index * pitch, max(100 * (power - bottom) / (top - bottom), 1)))
    decades = [100 * decade / (top - bottom) for decade in range(top - bottom + 1)]
    metric = (report.sensitivity_metric or "loss").replace("_", " ")
    return SensitivityChart(step, metric, 10.0**bottom, 10.0**top, decades, 0.8 * pitch, bars)


class Box(NamedTuple):
    digest: str
    uri: str
    x: float
    y: float


class Arrow(NamedTuple):
    job: Derivation
    path: str
    label_x: float
    label_y: float


class Drawing(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]
    width: int
    height: int
    box_width: int = BOX_WIDTH
    box_height: int = BOX_HEIGHT


def draw_lineage(lineage: Lineage) -> Drawing:
    """Put each generation in a row, the oldest at the top. Jobs between the same two models share an arrow."""
    jobs = [*lineage.ancestors, *lineage.descendants]
    generations = {lineage.digest: 0}
    for job in lineage.ancestors:
        generations.setdefault(job.source_digest, -job.depth)
    for job in lineage.descendants:
        generations.setdefault(job.result_digest, job.depth)
    rows = defaultdict(list)
    for digest, generation in generations.items():
        rows[generation].append(digest)
    uris = {job.source_digest: job.source_uri for job in jobs} | {job.result_digest: job.result_uri for job in jobs}
    columns = max(map(len, rows.values()))
    boxes = {
        digest: Box(
            digest,
            uris.get(digest, ""),
            x=MARGIN + (column + (columns - len(row)) / 2) * COLUMN_PITCH,
            y=MARGIN + (generation - min(rows)) * ROW_PITCH,
        )
        for generation, row in rows.items()
        for column, digest in enumerate(row)
    }
    links = {(job.source_digest, job.result_digest): job for job in reversed(jobs)}
    arrows = [_arrow(job, boxes[old], boxes[new]) for (old, new), job in links.items() if old != new]
    width, height = (columns - 1) * COLUMN_PITCH + BOX_WIDTH, (len(rows) - 1) * ROW_PITCH + BOX_HEIGHT
    return Drawing(list(boxes.values()), arrows, width + 2 * MARGIN, height + 2 * MARGIN)


def _arrow(job: Derivation, source: Box, result: Box) -> Arrow:
    (x1, y1), (x2, y2) = (source.x + BOX_WIDTH / 2, source.y + BOX_HEIGHT), (result.x + BOX_WIDTH / 2, result.y - 2)
    bend = y1 + 24
    return Arrow(job, f"M{x1},{y1} C{x1},{bend} {x2},{bend - 12} {x2},{bend + 20} L{x2},{y2}", x2, y2 - 26)
