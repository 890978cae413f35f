"""Runs the samples once, and keeps what rounding and ranges need: each channel's extremes, and some rows on disk."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from onnxmill.steps.quantize.layers import Floats, Layer
from onnxmill.verify.running import Feed, Spool, inner_values
from onnxmill.verify.snapshot import Snapshot

Channels = tuple[ir.Value, int]
"""A value, and the axis of its channels."""

_MOST_ROWS = 8192
_MOST_ELEMENTS = 2**23
"""For the rows of one value or layer, over all samples."""


@dataclass
class _Record:
    chunks: list[int] = field(default_factory=list)
    lows: Floats | None = None
    highs: Floats | None = None


def input_channels(layer: Layer) -> Channels | None:
    value = layer.activation
    return None if value is None else (value, 1 if layer.kind == "convolution" else -1)


class Calibration:
    """A value in a sub-graph, or one that was always empty, has no record."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._records: dict[Channels | Layer, _Record] = defaultdict(_Record)
        self._random = np.random.default_rng(0)
        self.products = 0.0
        """The multiplications by weights in one run."""

    def close(self) -> None:
        self._spool.close()

    def observe(
        self,
        model: Snapshot,
        feeds: Sequence[Feed],
        layers: Iterable[Layer],
        others: Collection[Channels],
        say: Callable[[str], object],
    ) -> None:
        axes: dict[str, dict[Channels, list[Layer]]] = defaultdict(dict)
        for channels in others:
            axes[channels[0].name or ""][channels] = []
        for layer in layers:
            if (own := input_channels(layer)) is not None:
                axes[own[0].name or ""].setdefault(own, []).append(layer)
        total, said = len(axes) * len(feeds), -1
        for done, (name, array) in enumerate(inner_values(model, feeds, axes)):
            if (percent := 100 * done // total) > said:
                say(f"Calibrating: {(said := percent)}%")
            if not array.size:
                continue
            array = np.nan_to_num(array.astype(np.float32, copy=False), nan=0, posinf=0, neginf=0)
            for channels, readers in axes[name].items():
                self._observe(array, channels, readers, len(feeds))

    def _observe(self, array: Floats, channels: Channels, readers: list[Layer], samples: int) -> None:
        rows = np.moveaxis(array, channels[1], -1).reshape(-1, array.shape[channels[1]])
        record = self._records[channels]
        record.lows, record.highs = _two_largest(record.lows, -rows.min(0)), _two_largest(record.highs, rows.max(0))
        record.chunks.append(self._spool.append(rows[self._choose(len(rows), rows.shape[1], samples)]))
        for layer in readers:
            uses = len(rows)
            if layer.kind == "convolution":
                windows = _windows(array, layer)
                places = windows.shape[: array.ndim - 1]
                uses, width = math.prod(places), math.prod(windows.shape[array.ndim - 1 :])
                chosen = windows[np.unravel_index(self._choose(uses, width, samples), places)]
                self._records[layer].chunks.append(self._spool.append(chosen.reshape(len(chosen), -1)))
            self.products += uses * layer.tensor.size / samples

    def _choose(self, rows: int, width: int, samples: int) -> np.ndarray:
        room = -(-min(_MOST_ROWS, _MOST_ELEMENTS // width + 1) // samples)
        return np.arange(rows) if rows <= room else np.sort(self._random.choice(rows, room, replace=False))

    def extremes(self, channels: Channels) -> tuple[Floats, Floats] | None:
        """Return how far each channel reached below and above 0: in any sample, and in all but its most extreme."""
        record = self._records[channels]
        return None if record.lows is None or record.highs is None else (record.lows[[0, -1]], record.highs[[0, -1]])

    def rows(self, key: Channels | Layer) -> Floats | None:
        """Return [row, channel] for a value, and what a layer multiplies by its matrix as [row, group * its rows]."""
        if isinstance(key, Layer) and key.kind != "convolution":
            return None if (channels := input_channels(key)) is None else self.rows(channels)
        chunks = [self._spool[index] for index in self._records[key].chunks]
        return np.concatenate(chunks) if chunks else None


def _two_largest(so_far: Floats | None, new: Floats) -> Floats:
    reach = np.maximum(new, 0)[None]
    return reach if so_far is None else np.sort(np.concatenate([so_far, reach]), axis=0)[:-3:-1]


def _windows(array: Floats, layer: Layer) -> Floats:
    """Return a view, as [batch, *place, channel, *kernel], of what the convolution reads at each place."""
    attributes, kernel = layer.node.attributes, layer.shape[2:]
    rank = len(kernel)
    strides, dilations = (attributes.get_ints(name, [1] * rank) for name in ("strides", "dilations"))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    pads = attributes.get_ints("pads", [0] * 2 * rank)
    if attributes.get_string("auto_pad", "").startswith("SAME"):  # near enough for statistics
        pads = [(span - 1) // 2 for span in spans] + [span // 2 for span in spans]
    padded = np.pad(array, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(2, 2 + rank)))
    steps = (slice(None, None, step) for step in (1, 1, *strides, *dilations))
    return np.moveaxis(windows[tuple(steps)], 1, 1 + rank)
