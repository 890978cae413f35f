"""Rounds a matrix to integers so that its layer's outputs move least, which is not the same as its weights.

This is GPTQ, in the form that needs no inverse. The error at the outputs is trace(E' H E), where E is that of the
weights and H holds the inputs' second moments. With H = R R' and R upper triangular, that is the sum of squares of
R' E, whose row k depends only on rows up to k of E. So each row is rounded in turn, aiming at the value that cancels
the error so far. Arrays are [group, row, column].
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from onnxmill.steps.quantize.layers import Floats

_MOST_COUPLED_ROWS = 2048
"""A taller matrix is rounded in independent parts, which keeps time and memory linear in its height."""
_BATCH_ROWS = 32
_CHUNK_ELEMENTS = 2**22
_SHRINKINGS = (1.0, 0.95, 0.9, 0.85, 0.8, 0.74)
_SMALLEST_SCALE = 1e-12
_HALF_SCALES = (1e-4, 1e4)


class Grid(NamedTuple):
    """The integers that weights may become."""

    bits: int
    low: int
    high: int
    zero: int | None
    """The one zero point of a symmetric grid. With None, each block has its own."""
    block: int | None
    """How many rows share a scale. With None, a whole column does."""
    half_scales: bool = False


class Rounded(NamedTuple):
    integers: npt.NDArray[np.integer]
    scales: Floats
    """[group, block, column], as are the zero points."""
    zeros: npt.NDArray[np.integer]
    has_half_scales: bool
    drift: Floats
    """[group, column]: how much the mean output has dropped."""


class Moments:
    """What a layer's inputs were like, from rows as [group, sample, row of the matrix]."""

    def __init__(self, rows: Floats) -> None:
        samples, height = rows.shape[1:]
        self.means = rows.mean(1)
        rows = rows / max(float(rows.max()), -float(rows.min()), 1e-30)
        self.energies = np.einsum("gsk,gsk->gk", rows, rows)
        # A row that no sample excited may still matter to other inputs.
        self.energies += 0.01 * np.median(self.energies, axis=1, keepdims=True) + 1e-8 * self.energies.max() + 1e-20
        parts = np.array_split(np.arange(height), -(-height // _MOST_COUPLED_ROWS))
        # The rows that matter most go first, while the most others are left to make up for them.
        self.orders = [part[np.argsort(-self.energies[:, part].sum(0), kind="stable")] for part in parts]
        self.feedbacks = [self._feedback(rows[:, :, order], self.energies[:, order], samples) for order in self.orders]

    @staticmethod
    def _feedback(rows: Floats, energies: Floats, samples: int) -> Floats:
        """Return [group, k, j]: how much of the error of row j is added to row k."""
        height = rows.shape[2]
        units = rows[:, :, ::-1] / np.sqrt(energies[:, None, ::-1])
        moments = np.stack([group.T @ group for group in np.ascontiguousarray(units)])
        # With few samples most correlations are chance, and trusting them makes other inputs worse.
        moments[:, np.arange(height), np.arange(height)] = 1.01 + 0.3 * height / samples
        root = np.linalg.cholesky(moments)[:, ::-1, ::-1] * np.sqrt(energies[:, :, None])
        return np.ascontiguousarray((root / np.diagonal(root, axis1=1, axis2=2)[:, None, :]).transpose(0, 2, 1))


def round_matrix(
    matrix: Floats, grid: Grid, moments: Moments | None, smoothing: Floats | None, least_scales: Floats | None
) -> Rounded:
    """Round `matrix * smoothing`. `smoothing` is [group, row], and `least_scales` [group, column]."""
    groups, height, width = matrix.shape
    smoothing = np.ones((groups, height), np.float32) if smoothing is None else smoothing
    least = np.full((groups, width), _SMALLEST_SCALE, np.float32) if least_scales is None else least_scales
    largest_step = max(float(matrix.max()), -float(matrix.min())) / (grid.high - grid.low)
    grid = grid._replace(half_scales=grid.half_scales and _HALF_SCALES[0] < largest_step < _HALF_SCALES[1])
    step = max(1, _CHUNK_ELEMENTS // (groups * height))
    parts = [
        _round_columns(
            np.ascontiguousarray(matrix[:, :, start : start + step]),
            grid,
            moments,
            smoothing,
            least[:, start : start + step],
        )
        for start in range(0, width, step)
    ]
    integers, scales, zeros, drift = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    return Rounded(integers, scales, zeros, grid.half_scales, drift)


def _round_columns(
    matrix: Floats, grid: Grid, moments: Moments | None, smoothing: Floats, least: Floats
) -> tuple[npt.NDArray[np.integer], Floats, npt.NDArray[np.integer], Floats]:
    height = matrix.shape[1]
    importance = np.ones_like(smoothing) if moments is None else moments.energies / smoothing**2
    scales, zeros = _choose_scales(matrix * smoothing[:, :, None], grid, importance, least)
    blocks = np.arange(height) // (grid.block or height)
    steps = scales[:, blocks] / smoothing[:, :, None]
    lows, highs = (grid.low - zeros, grid.high - zeros)
    if moments is None:
        levels = np.clip(np.rint(matrix / steps), lows[:, blocks], highs[:, blocks])
        drift = np.zeros_like(least)
    else:
        levels = np.empty_like(matrix)
        for order, feedback in zip(moments.orders, moments.feedbacks, strict=True):
            levels[:, order] = _round_in_turn(matrix[:, order], steps[:, order], lows, highs, blocks[order], feedback)
        drift = (moments.means[:, None] @ (matrix - levels * steps))[:, 0]
    dtype = np.int8 if grid.low < 0 else np.uint8
    return (levels + zeros[:, blocks]).astype(dtype), scales, zeros.astype(dtype), drift


def _round_in_turn(
    matrix: Floats, steps: Floats, lows: Floats, highs: Floats, blocks: npt.NDArray[np.intp], feedback: Floats
) -> Floats:
    levels, errors = np.empty(matrix.shape, np.float32), np.zeros(matrix.shape, np.float32)
    for start in range(0, matrix.shape[1], _BATCH_ROWS):
        batch = slice(start, start + _BATCH_ROWS)
        aims = matrix[:, batch] + feedback[:, batch, :start] @ errors[:, :start]
        for row, block in enumerate(blocks[batch], start):
            aim = aims[:, row - start] + (feedback[:, row, None, start:row] @ errors[:, start:row])[:, 0]
            level = np.minimum(np.maximum(np.rint(aim / steps[:, row]), lows[:, block]), highs[:, block])
            levels[:, row], errors[:, row] = level, matrix[:, row] - level * steps[:, row]
    return levels


def _choose_scales(matrix: Floats, grid: Grid, importance: Floats, least: Floats) -> tuple[Floats, Floats]:
    """Span each block. With 4 bits, clip its extremes as far as that lowers the error."""
    groups, height, width = matrix.shape
    size = min(grid.block or height, height)
    ragged = [(0, 0), (0, -height % size)]
    blocks = np.pad(matrix, [*ragged, (0, 0)]).reshape(groups, -1, size, width)
    low, high = np.minimum(blocks.min(2), 0), np.maximum(blocks.max(2), 0)

    def spanning(shrinking: float) -> tuple[Floats, Floats]:
        if grid.zero is None:
            scales = (high - low) / (grid.high - grid.low)
        else:
            scales = np.maximum(high / (grid.high - grid.zero), low / (grid.low - grid.zero))
        scales = np.maximum(scales * shrinking, least[:, None])
        if grid.half_scales:
            scales = np.maximum(scales.astype(np.float16), np.finfo(np.float16).smallest_subnormal).astype(np.float32)
        if grid.zero is not None:
            return scales, np.full_like(scales, grid.zero)
        return scales, np.clip(np.rint(grid.low - low * shrinking / scales), grid.low, grid.high)

    best_scales, best_zeros = spanning(1)
    weights = np.pad(importance, ragged).reshape(groups, -1, 1, size)
    least_error = np.full_like(best_scales, np.inf)
    for shrinking in _SHRINKINGS if grid.bits == 4 else ():
        scales, zeros = spanning(shrinking)
        exact = blocks / scales[:, :, None]
        gaps = np.rint(exact)
        np.maximum(gaps, (grid.low - zeros)[:, :, None], out=gaps)
        np.minimum(gaps, (grid.high - zeros)[:, :, None], out=gaps)
        gaps -= exact
        error = (weights @ np.square(gaps, out=gaps))[:, :, 0] * scales**2
        is_better = error < least_error
        least_error = np.minimum(error, least_error)
        best_scales, best_zeros = np.where(is_better, scales, best_scales), np.where(is_better, zeros, best_zeros)
    return best_scales, best_zeros
