"""Measures one model's outputs against another's, a sample at a time, and says how sure each figure is.

Every metric is a sum over samples divided by another such sum. The samples are taken to be independent, and the
elements within one are not, so the standard error is that of a ratio over clusters.
"""

import fnmatch
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from onnxmill.core.budget import AGREEMENTS, DISCRETE_AGREEMENT, METRICS, Budget, Estimate, Metric, loss
from onnxmill.core.errors import InvalidPipeline, UnknownName, listing, suggest
from onnxmill.verify.comparison import Array, arrays_in, is_float

_Ratio = tuple[float, float]
"""A loss, and what it is a share of."""

_NORMAL_QUANTILE = 1.96
_STUDENT_QUANTILES = {1: 12.71, 2: 4.30, 3: 3.18}
_SMALLEST_PROBABILITY = 1e-12
_ROUNDING_ROOM = 1.01
"""So that a limit still holds when it is copied from a message, with three digits."""
_BARRED_SCORE = -1e30
_CHUNK_ELEMENTS = 2**18


def chosen_outputs(budget: Budget, names: Sequence[str]) -> list[str]:
    chosen: list[str] = []
    for pattern in budget.outputs:
        found = [pattern] if pattern in names else [name for name in names if fnmatch.fnmatchcase(name, pattern)]
        if not found:
            hint = suggest(pattern, names) or f" It has: {listing(map(repr, names))}."
            raise UnknownName(f"budget.outputs names {pattern!r}, but the model has no such output.{hint}")
        chosen += found
    return list(dict.fromkeys(chosen or names))


class MetricTally:
    def __init__(self, budget: Budget, metrics: Collection[Metric] = METRICS) -> None:
        self._budget, self._metrics = budget, metrics
        self._ratios: dict[str, dict[Metric, list[_Ratio]]] = defaultdict(lambda: defaultdict(list))
        self._discrete: set[str] = set()
        self.samples = 0

    def add(self, got: Mapping[str, Any], want: Mapping[str, Any]) -> None:
        """Count one sample. The outputs are those in `want`."""
        self.samples += 1
        for name, wanted in want.items():
            ours, theirs = list(arrays_in(got[name])), list(arrays_in(wanted))
            if theirs and not is_float(theirs[0].dtype):
                self._discrete.add(name)
            if [array.shape for array in ours] != [array.shape for array in theirs]:
                found = [dict.fromkeys(["top1"] if name in self._discrete else self._metrics, (math.inf, 1.0))]
            else:
                found = [self._measure(*pair) for pair in zip(ours, theirs, strict=True) if pair[1].size]
            for metric in METRICS:
                if parts := [ratios[metric] for ratios in found if metric in ratios]:
                    self._ratios[name][metric].append((sum(p[0] for p in parts), sum(p[1] for p in parts)))

    def _measure(self, got: Array, want: Array) -> dict[Any, _Ratio]:
        if not is_float(want.dtype):
            return {"top1": (float(np.sum(got != want)), want.size)}
        axis = _vector_axis(want.shape, self._budget.axis)
        metrics = [metric for metric in self._metrics if axis is not None or metric == "relative_error"]
        width = 1 if axis is None else want.shape[axis]
        got, want = ((a if axis is None else np.moveaxis(a, axis, -1)).reshape(-1, width) for a in (got, want))
        sums, rows = {metric: np.zeros(2) for metric in metrics}, max(1, _CHUNK_ELEMENTS // width)
        for start in range(0, len(want), rows):
            for metric, ratio in _float_ratios(got[start : start + rows], want[start : start + rows], metrics).items():
                sums[metric] += ratio
        return {metric: (float(total[0]), float(total[1])) for metric, total in sums.items()}

    def _limit(self, name: str, metric: Metric) -> float | None:
        limit = self._budget.limits.get(metric)
        return DISCRETE_AGREEMENT if limit is None and name in self._discrete else limit

    def estimates(self) -> dict[str, dict[Metric, Estimate]]:
        found = {
            name: {metric: _estimate(metric, ratios, self._limit(name, metric)) for metric, ratios in metrics.items()}
            for name, metrics in self._ratios.items()
        }
        self._require_meaning()
        return found

    def _require_meaning(self) -> None:
        """A limit that nothing is held to would pass any model."""
        if not self._ratios:
            raise InvalidPipeline("The outputs were empty on every input, so no budget can be judged. Give samples.")
        for metric in self._budget.limits if self.has_floats else ():
            if not any(metric in metrics for metrics in self._ratios.values()):
                raise InvalidPipeline(
                    f"budget.{metric} compares vectors, but {listing(map(repr, self._ratios))} holds single numbers. "
                    "Use relative_error, or give budget.axis."
                )

    def strain(self, standard_errors: float = 0) -> float:
        """Return the largest share of a limit that is used up, with this margin. The budget holds up to 1."""
        self._require_meaning()
        strain = 0.0
        for name, metrics in self._ratios.items():
            for metric, ratios in metrics.items():
                if (limit := self._limit(name, metric)) is not None:
                    mean, error = _mean_and_error(ratios)
                    used = _as_loss(metric, mean + standard_errors * (error or 0))
                    strain = max(strain, used / max(loss(metric, limit), 1e-30))
        return strain

    def attainable(self, standard_errors: float) -> dict[Metric, float | None]:
        """Return the tightest limits that would hold with this margin. None where no limit would."""
        limits: dict[Metric, float | None] = {}
        for metric in METRICS:
            judged = (
                own[metric]
                for name, own in self._ratios.items()
                if metric in own and self._limit(name, metric) is not None
            )
            if reaches := [mean + standard_errors * (error or 0) for mean, error in map(_mean_and_error, judged)]:
                worst = _as_loss(metric, max(reaches)) * _ROUNDING_ROOM
                limits[metric] = None if math.isinf(worst) else 1 - worst if metric in AGREEMENTS else worst
        return limits

    def worst_samples(self) -> list[int]:
        """Return the samples' indexes, starting with those that use up most of the budget."""
        shares = np.zeros(self.samples)
        for name, metrics in self._ratios.items():
            for metric, ratios in metrics.items():
                if len(ratios) == self.samples and self._limit(name, metric) is not None:
                    losses = np.minimum([part for part, _ in ratios], 1e30)
                    shares += losses / (losses.sum() or 1)
        return [int(index) for index in np.argsort(-shares, kind="stable")]

    @property
    def has_floats(self) -> bool:
        return bool(self._ratios.keys() - self._discrete)

    def losses(self, metric: Metric) -> dict[str, float]:
        """Return the metric's loss on each output that has it."""
        return {
            name: _as_loss(metric, _mean_and_error(metrics[metric])[0])
            for name, metrics in self._ratios.items()
            if metric in metrics
        }


def relative_error(got: Any, want: Any) -> float:
    """For one value of any type. The share of changed elements stands in where they are not floats."""
    tally = MetricTally(Budget(), ["relative_error"])
    tally.add({"": got}, {"": want})
    return (tally.losses("relative_error") or tally.losses("top1")).get("", 0.0)


def _vector_axis(shape: tuple[int, ...], asked: int | None) -> int | None:
    if asked is None:  # the first of several axes is the batch
        return next((axis for axis in reversed(range(len(shape) > 1, len(shape))) if shape[axis] > 1), None)
    return asked if -len(shape) <= asked < len(shape) and shape[asked] > 1 else None


def _float_ratios(got: Array, want: Array, metrics: Iterable[Metric]) -> dict[Metric, _Ratio]:
    got, want = got.astype(np.float64), want.astype(np.float64)
    is_free, is_barred = ~np.isfinite(want), np.isneginf(want)
    if not (np.isfinite(got) | is_free).all():
        return dict.fromkeys(metrics, (math.inf, 1.0))
    scores = (got, want)
    if is_free.any():  # where the source is not finite the result is free, but a class that it bars stays barred
        barred = np.where(is_barred, np.nan_to_num(got, nan=0, posinf=0, neginf=_BARRED_SCORE), 0)
        scores = (np.where(is_free, barred, got), np.where(is_free, _BARRED_SCORE * is_barred, want))
        got, want = np.where(is_free, 0, got), np.where(is_free, 0, want)
    found: dict[Metric, _Ratio] = {}
    for metric in metrics:
        if metric == "relative_error":
            found[metric] = (float(np.vdot(gap := got - want, gap)), float(np.vdot(want, want)))
        elif metric == "cosine":
            found[metric] = (float(np.sum(1 - _cosines(got, want))), len(want))
        elif metric == "top1":
            chosen = np.take_along_axis(scores[1], scores[0].argmax(1)[:, None], 1)[:, 0]
            found[metric] = (float(np.sum(chosen < scores[1].max(1))), len(want))  # either of a tie will do
        else:
            found[metric] = (_divergence(*scores), len(want))
    return found


def _cosines(got: Array, want: Array) -> Array:
    norms = np.sqrt(np.einsum("ij,ij->i", got, got) * np.einsum("ij,ij->i", want, want))
    both_zero = ~(got.any(1) | want.any(1))
    cosines: Array = np.where(both_zero, 1, np.einsum("ij,ij->i", got, want) / np.where(norms > 0, norms, 1))
    return np.minimum(cosines, 1)


def _divergence(got: Array, want: Array) -> float:
    """Vectors that add up to 1 are probabilities already. Any others are logits."""
    if want.min() >= 0 and np.allclose(want.sum(1), 1, atol=0.02):
        got, want = (np.log(np.maximum(array, _SMALLEST_PROBABILITY)) for array in (got, want))
    got, want = got - got.max(1, keepdims=True), want - want.max(1, keepdims=True)
    weights = np.exp(want)
    totals = weights.sum(1)
    each = np.einsum("ij,ij->i", weights, want - got) / totals - np.log(totals) + np.log(np.exp(got).sum(1))
    return max(float(each.sum()), 0.0)


def _mean_and_error(ratios: Sequence[_Ratio]) -> tuple[float, float | None]:
    losses, sizes = np.array(ratios).T
    if not np.isfinite(losses).all() or (losses.any() and not sizes.any()):
        return math.inf, None
    mean = float(losses.sum() / sizes.sum()) if sizes.any() else 0.0
    if len(ratios) < 2 or not sizes.any():
        return mean, None
    return mean, math.sqrt(np.sum((losses - mean * sizes) ** 2) * len(ratios) / (len(ratios) - 1)) / float(sizes.sum())


def _as_loss(metric: Metric, mean: float) -> float:
    return math.sqrt(max(mean, 0)) if metric == "relative_error" else max(mean, 0)


def _estimate(metric: Metric, ratios: Sequence[_Ratio], limit: float | None) -> Estimate:
    mean, error = _mean_and_error(ratios)
    if math.isinf(mean):
        return Estimate(value=None, limit=limit, is_met=limit is None)
    bounds = [] if error is None else [mean + sign * _quantile(len(ratios) - 1) * error for sign in (-1, 1)]
    if metric == "top1" and bounds:  # no miss among a few vectors does not show that there is none
        least, most = _wilson(mean, sum(size for _, size in ratios))
        bounds = [min(bounds[0], least), min(max(bounds[1], most), 1)]
    losses = [_as_loss(metric, each) for each in (mean, *bounds)]
    value, *ends = [1 - each if metric in AGREEMENTS else each for each in losses]
    is_met = limit is None or (value >= limit - 1e-12 if metric in AGREEMENTS else value <= limit)
    return Estimate(value=value, low=min(ends, default=None), high=max(ends, default=None), limit=limit, is_met=is_met)


def _quantile(freedom: int) -> float:
    """Student's t at 97.5%, by its series in 1 / freedom."""
    return _STUDENT_QUANTILES.get(freedom, _NORMAL_QUANTILE + 2.37 / freedom + 2.82 / freedom**2 + 2.56 / freedom**3)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    weight = _NORMAL_QUANTILE**2 / trials
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return (share + weight / 2 - reach) / (1 + weight), (share + weight / 2 + reach) / (1 + weight)
