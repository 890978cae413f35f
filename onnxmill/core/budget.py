"""How far a result's outputs may be from its source's, and how far they were. Importing this module loads no engine."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, Field, FiniteFloat

from onnxmill.core.options import Integer, Name, Options

Metric = Literal["relative_error", "cosine", "top1", "kl"]
METRICS: tuple[Metric, ...] = get_args(Metric)
AGREEMENTS: tuple[Metric, ...] = ("cosine", "top1")
"""The metrics that are 1 for equal outputs. The others are 0."""

DISCRETE_AGREEMENT = 0.9
"""The share of an output's integers, booleans or strings that must stay as they are, unless `top1` is given."""

_Distance = Annotated[FiniteFloat, Field(ge=0)]
_Agreement = Annotated[FiniteFloat, Field(gt=0, le=1)]


class Budget(Options):
    """Limits on the outputs, over all samples together. Each limit holds for each output."""

    relative_error: _Distance | None = None
    """The most that the norm of the difference may be, over the norm of the source's output."""
    cosine: _Agreement | None = None
    """The least that the mean cosine similarity of the vectors along `axis` may be."""
    top1: _Agreement | None = None
    """The least share of those vectors whose largest element must stay in its place."""
    kl: _Distance | None = None
    """The most that the mean Kullback-Leibler divergence along `axis` may be, in nats."""
    outputs: list[Name] = []
    """The outputs that are judged, by name or glob. By default, all."""
    axis: Integer | None = None
    """The axis of the classes or features. By default, the last one that is longer than 1."""

    @property
    def limits(self) -> dict[Metric, float]:
        return {metric: limit for metric in METRICS if (limit := getattr(self, metric)) is not None}

    def or_default(self, relative_error: float) -> Self:
        return self if self.limits else self.model_copy(update={"relative_error": relative_error})


class Estimate(BaseModel):
    """A metric as measured, with the interval that holds its value on all such inputs with 95% confidence."""

    value: float | None
    """None if there is no number for it: the shapes differ, or a finite element is no longer so."""
    low: float | None = None
    """None if there were too few samples to tell."""
    high: float | None = None
    limit: float | None = None
    """What the budget allows, if it says."""
    is_met: bool = True

    def __str__(self) -> str:
        if self.value is None:
            return "not finite, or of another shape"
        spread = "" if self.low is None or self.high is None else f" ({figure(self.low)} to {figure(self.high)})"
        return figure(self.value) + spread


class Accuracy(BaseModel):
    """How close one model's outputs are to another's."""

    budget: Budget
    samples: int
    made_up: bool
    """Whether the inputs were made up, for want of samples."""
    outputs: dict[str, dict[Metric, Estimate]]
    """Each metric that has a meaning for each output."""
    step: str | None = None
    """The type of the step that was judged."""

    @property
    def is_met(self) -> bool:
        return all(estimate.is_met for _, _, estimate in self.judged())

    def judged(self) -> Iterator[tuple[str, Metric, Estimate]]:
        for output, estimates in self.outputs.items():
            yield from ((output, metric, found) for metric, found in estimates.items() if found.limit is not None)

    def worst(self) -> list[tuple[str, Metric, Estimate]]:
        """Return, for each limit, the output that is nearest to it or furthest past it."""
        worst = {}
        for output, metric, estimate in sorted(self.judged(), key=lambda entry: loss(entry[1], entry[2].value)):
            worst[metric] = (output, metric, estimate)
        return list(worst.values())

    def in_words(self) -> list[str]:
        return [
            f"{metric} of {output!r} is {estimate}; the budget is {estimate.limit:g}"
            for output, metric, estimate in self.worst()
        ]


def loss(metric: Metric, value: float | None) -> float:
    """Return how far a metric is from what equal outputs give."""
    if value is None:
        return float("inf")
    return 1 - value if metric in AGREEMENTS else value


def figure(value: float) -> str:
    """Three digits, or more where they would round an agreement up to 1."""
    return f"{value:.6f}".rstrip("0") if 0.99 < value < 0.9999995 else f"{value:.3g}"
