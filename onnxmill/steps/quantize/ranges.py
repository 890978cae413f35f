"""Chooses how an activation is quantized: how far to even out its channels, and where to clip it.

Rounding to a step adds noise of variance step**2 / 12. A channel's noise reaches the outputs through its weights, and a
weight's noise through its channel. So every choice is judged by sums over channels, with no product of matrices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnxmill.steps.quantize.layers import Floats

_STRENGTHS = (0.25, 0.5, 0.65, 0.8)
"""Each channel is divided by its peak to this power, and its weights are multiplied by as much (SmoothQuant)."""
_WORTH_A_NODE = 0.75
_WORTH_FOLDING = 0.85
"""The share of the noise that smoothing may leave: if it needs a Mul, and if it is free."""
_CLIPPINGS = np.geomspace(1, 0.25, 20).astype(np.float32)
_COST_OF_CLIPPING = 4
"""Clipping errs always in one direction, and on the strongest features, so it does more harm than its square says."""
_LEFT_BY_FEEDBACK = 0.5
"""The share of the weights' noise that error-compensating rounding leaves."""
_MOST_HEADROOM = 1.5
_MOST_ELEMENTS = 2**20
_MOST_COLUMNS = 2048


class ChannelWeights(NamedTuple):
    """A layer's weights by input channel, as [group, channel of the group, column]."""

    peaks: Floats
    energies: Floats
    """[channel]: the sum of the squares of the weights that each one meets."""
    taps: int

    @staticmethod
    def of(grouped: Floats, channels: int) -> "ChannelWeights":
        grouped = grouped[:, :, :: -(-grouped.shape[2] // _MOST_COLUMNS)]
        by_channel = grouped.reshape(len(grouped), channels // len(grouped), -1, grouped.shape[2])
        energies = np.square(by_channel).sum((2, 3)).ravel()
        return ChannelWeights(np.abs(by_channel).max(2), energies, by_channel.shape[2])


class Scaling(NamedTuple):
    smoothing: Floats | None
    low: float
    high: float
    noise: float
    """That of the activation, relative to the outputs of the layers that read it."""
    weight_noises: Sequence[float]


def choose_scaling(
    rows: Floats,
    extremes: tuple[Floats, Floats],
    readers: Sequence[ChannelWeights],
    *,
    levels: int,
    weight_levels: int,
    by_row: bool,
    symmetric: bool,
    may_smooth: bool,
    is_foldable: bool,
) -> Scaling:
    """`by_row` says that each row will get a scale of its own when the model runs."""
    lows, highs = -extremes[0][0], extremes[1][0]
    peaks, second_peaks = np.maximum(*extremes)
    possible = _possible_peaks(peaks, second_peaks, len(rows))
    rows = rows[:: -(-rows.size // _MOST_ELEMENTS)]
    if by_row:  # a row is as good as any other, however large it is
        rows = rows / (np.sqrt(np.abs(rows)).mean(1, keepdims=True) ** 2 + 1e-20)  # outliers hardly move this mean
        peaks = np.abs(rows).max(0)
    energies = np.square(rows, dtype=np.float64).mean(0) + 1e-30
    signals = [float(energies @ reader.energies) + 1e-30 for reader in readers]
    reach = sum((r.energies / signal for r, signal in zip(readers, signals, strict=True)), np.zeros_like(energies))
    reach = reach if readers else np.full_like(energies, 1 / energies.sum())

    def headroom(strength: float) -> float:
        """Return how far a new sample may pass the range that the samples span."""
        smoothing = _smoothing(peaks, strength)
        return float((possible / smoothing).max() / max((peaks / smoothing).max(), 1e-30)) or 1.0

    def judged(strength: float) -> Scaling:
        smoothing = _smoothing(peaks, strength)
        low, high = float((lows / smoothing).min()), float((highs / smoothing).max())
        if by_row:
            span_squared = 4 * float(np.square(np.abs(rows / smoothing).max(1)).mean())
        else:
            span_squared = (headroom(strength) * (2 * max(high, -low) if symmetric else high - low)) ** 2
        weight_noises = [
            _weight_noise(reader, smoothing, energies, weight_levels) / signal
            for reader, signal in zip(readers, signals, strict=True)
        ]
        return Scaling(smoothing, low, high, span_squared / levels**2 / 12 * float(reach @ smoothing**2), weight_noises)

    def total(scaling: Scaling) -> float:
        return scaling.noise + sum(scaling.weight_noises)

    choices = {
        strength: judged(strength) for strength in (0, *(_STRENGTHS if may_smooth and readers and peaks.any() else ()))
    }
    strength = min(choices, key=lambda each: total(choices[each]))
    if total(choices[strength]) > (_WORTH_FOLDING if is_foldable else _WORTH_A_NODE) * total(choices[0]):
        strength = 0
    best = choices[strength] if strength else choices[0]._replace(smoothing=None)
    if not by_row and levels <= 255:
        best = _clipped(best, rows, reach, levels, symmetric)
    room = headroom(strength) * (_MOST_HEADROOM if levels > 255 else 1)
    return best._replace(low=best.low * room, high=best.high * room, noise=best.noise * room**2)


def _possible_peaks(peaks: Floats, second_peaks: Floats, rows: int) -> Floats:
    """Guess what each channel may reach on other inputs, from how far one sample took a channel past all the others.

    A detector of some rare thing is quiet until that thing comes, and then as loud as any. So any channel may jump by
    as much as one did, up to the peak of the whole tensor, which is far steadier.
    """
    if not peaks.any():
        return peaks
    quiet, least = 0.25 * np.median(peaks[peaks > 0]), 1 + 2 / rows**0.5
    jump = max(float((np.maximum(peaks, quiet) / np.maximum(second_peaks, quiet)).max()), least)
    overall = max(min(float(peaks.max() / max(second_peaks.max(), quiet)), _MOST_HEADROOM), least)
    possible: Floats = np.minimum(np.maximum(peaks, quiet) * jump, peaks.max() * overall)
    return possible


def _smoothing(peaks: Floats, strength: float) -> Floats:
    """A channel that was quiet in the samples may not stay so, and is raised only so far."""
    typical = np.median(peaks[peaks > 0]) if peaks.any() else 1
    return np.asarray(np.maximum(peaks / typical, 0.25) ** strength, np.float32)


def _weight_noise(reader: ChannelWeights, smoothing: Floats, energies: np.ndarray, levels: int) -> float:
    by_group = smoothing.reshape(len(reader.peaks), -1)
    steps = 2 * (reader.peaks * by_group[:, :, None]).max(1) / levels
    inputs = (energies.reshape(by_group.shape) / by_group**2).sum(1) * reader.taps
    return _LEFT_BY_FEEDBACK * float(inputs @ np.square(steps).sum(1)) / 12


def _clipped(scaling: Scaling, rows: Floats, reach: np.ndarray, levels: int, symmetric: bool) -> Scaling:
    if scaling.smoothing is not None:
        rows, reach = rows / scaling.smoothing, reach * scaling.smoothing**2

    def clipping_noises(values: Floats, limits: Floats) -> np.ndarray:
        where = np.nonzero(values > limits[-1])
        tail, weights = values[where], reach[where[1]]
        return np.array([np.square(np.maximum(tail - limit, 0)) @ weights / len(values) for limit in limits])

    peak = max(scaling.high, -scaling.low)
    lows, highs = (_CLIPPINGS * (peak if symmetric else end) for end in (-scaling.low, scaling.high))
    spans = 2 * np.maximum.outer(lows, highs) if symmetric else np.add.outer(lows, highs)
    noises = np.square(spans / levels) / 12 * float((rows != 0).mean(0) @ reach)  # zero is exact
    noises += _COST_OF_CLIPPING * np.add.outer(clipping_noises(-rows, lows), clipping_noises(rows, highs))
    low, high = np.unravel_index(noises.argmin(), noises.shape)
    return scaling._replace(low=-float(lows[low]), high=float(highs[high]), noise=float(noises.min()))
