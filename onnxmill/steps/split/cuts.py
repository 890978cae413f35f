"""Chooses where to cut an order of nodes: where little passes, and so that the parts weigh alike."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from onnxmill.shapes.analysis import Analysis
from onnxmill.shapes.sizes import evaluate, symbols_of
from onnxmill.steps.split.schedule import Schedule

_MOST_CANDIDATES = 1000
_NOMINAL_SIZE = 16
_BYTES_PER_TENSOR = 256
_FURTHEST_CACHE_NODES = 4
_SLACKS = (1, 1.03, 1.1, 1.25)
"""How much heavier than it must be the heaviest part may get, for the sake of narrower cuts."""
_COST_OF_WEIGHT = 3
"""So cuts that are half as wide are worth a quarter more weight."""
_COST_OF_IMBALANCE = 1e-3


class Cutter:
    """A place `p` is the gap before node `p` of the order."""

    def __init__(self, schedule: Schedule, facts: Analysis) -> None:
        self._schedule, self._facts = schedule, facts
        self.order = schedule.order()
        self._place = {node: place for place, node in enumerate(self.order)}
        self._readers: dict[ir.Value, list[int]] = defaultdict(list)
        for node, place in self._place.items():
            for value in schedule.reads[node]:
                if value.producer() is not None or node.op_type not in ("Shape", "Size"):
                    self._readers[value].append(place)
        weights = [schedule.weights(node) for node in self.order]
        widths = self._widths()
        self._places = [0, *self._candidates(widths, weights), len(self.order)]
        self._costs = np.array([0, *(widths[place] for place in self._places[1:-1]), 0])
        self._loads = self._loads_between(weights)

    @property
    def most_parts(self) -> int:
        return len(self._places) - 1

    @property
    def heaviest_piece(self) -> tuple[int, list[ir.Node]]:
        """The bytes and nodes of the heaviest run that has no cut in it."""
        index = int(np.argmax(np.diagonal(self._loads, 1)))
        return int(self._loads[index, index + 1]), self.order[self._places[index] : self._places[index + 1]]

    def fewest_parts(self, limit: float) -> float:
        """Return how many parts it takes for none to pass the limit, or infinity."""
        start = parts = 0
        while start < self.most_parts:
            end = int(np.searchsorted(self._loads[start, start + 1 :], limit, side="right")) + start
            if end == start:
                return math.inf
            start, parts = end, parts + 1
        return parts

    def cut(self, parts: int, limit: float = math.inf) -> list[list[ir.Node]]:
        loads = np.unique(self._loads[np.isfinite(self._loads)])
        low, high = 0, len(loads) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self.fewest_parts(loads[middle]) <= parts else (middle + 1, high)
        options = [self._narrowest(parts, min(limit, loads[low] * slack)) for slack in _SLACKS]
        best = min(options, key=self._cost)
        return [self.order[self._places[start] : self._places[end]] for start, end in itertools.pairwise(best)]

    def _cost(self, cuts: list[int]) -> float:
        heaviest = max(self._loads[pair] for pair in itertools.pairwise(cuts))
        return float(self._costs[cuts].sum() * heaviest**_COST_OF_WEIGHT)

    def _narrowest(self, parts: int, limit: float) -> list[int]:
        """Return the cuts of least total width under which no part passes the limit. Balance settles ties."""
        is_allowed = self._loads <= limit
        imbalance = _COST_OF_IMBALANCE * (np.where(is_allowed, self._loads, 0) / limit) ** 2
        scale = self._costs[1:-1].min() if self.most_parts > 1 else 1
        steps = np.where(is_allowed, self._costs / scale + imbalance, np.inf)
        totals, origins = np.array([0] + [np.inf] * self.most_parts), []
        for _ in range(parts):
            ways = totals[:, None] + steps
            totals = ways.min(axis=0)
            origins.append(ways.argmin(axis=0))
        cuts = [self.most_parts]
        for origin in reversed(origins):
            cuts.append(int(origin[cuts[-1]]))
        return cuts[::-1]

    def _widths(self) -> list[float]:
        """Return the bytes that would pass at each place, or infinity where no cut may lie."""
        changes, barred = [0] * (len(self.order) + 1), [0] * (len(self.order) + 1)
        spans = list(self._caches())
        for value, readers in self._readers.items():
            maker, size = value.producer(), self._nominal_bytes(value)
            first, last = readers[0] if maker is None else self._place[maker], readers[-1]
            if size is None and maker is not None:
                spans.append((first, last))
            changes[first + 1] += size or 0
            changes[last + 1] -= size or 0
        for first, last in spans:
            barred[first + 1] += 1
            barred[last + 1] -= 1
        sums = zip(itertools.accumulate(changes), itertools.accumulate(barred), strict=True)
        return [math.inf if bars else max(width, 1) for width, bars in sums]

    def _nominal_bytes(self, value: ir.Value) -> int | None:
        """Return None for a value that cannot be a model's input, since its type or its rank is not known."""
        kind, shape = self._facts.type(value) or value.type, self._facts.claim(value)
        if not isinstance(kind, ir.TensorType) or (shape is None and value.shape is None):
            return None
        sizes = [None] * len(value.shape or ()) if shape is None else shape
        known = (size and evaluate(size, dict.fromkeys(symbols_of(size), _NOMINAL_SIZE)) for size in sizes)
        elements = math.prod(size if size and size > 0 else _NOMINAL_SIZE for size in known)
        return _BYTES_PER_TENSOR + int(elements * (8 if kind.dtype is ir.DataType.STRING else kind.dtype.itemsize))

    def _caches(self) -> Iterator[tuple[int, int]]:
        """Yield the span of each layer's cache: outputs that carry on an input, and have one number in their names."""
        layers: dict[object, list[int]] = defaultdict(list)
        for value in self._schedule.graph.outputs:
            maker, name = value.producer(), value.name or ""
            if maker in self._place and maker is not self._schedule.spine[-1] and (past := self._carried_on(value)):
                places = [self._place[maker], *self._readers.get(value, ()), *self._readers[past][-1:]]
                layers[tuple(re.findall(r"\d+", name)) or name] += places
        return ((min(places), max(places)) for places in layers.values())

    def _carried_on(self, output: ir.Value) -> ir.Value | None:
        level, form = [output], (self._facts.dtype(output), self._facts.rank(output))
        for _ in range(_FURTHEST_CACHE_NODES):
            makers = (maker for value in level if (maker := value.producer()) and maker.op_type != "Shape")
            level = [read for maker in makers for read in self._schedule.reads[maker]]
            for value in level:
                is_alike = (self._facts.dtype(value), self._facts.rank(value)) == form
                if value.producer() is None and is_alike and len(self._readers.get(value, ())) in (1, 2):
                    return value
        return None

    def _candidates(self, widths: list[float], weights: list[dict[object, int]]) -> list[int]:
        """Return the places where a cut may lie. Of too many, keep the narrowest in each stretch of like weight."""
        places = [place for place in range(1, len(self.order)) if widths[place] < math.inf]
        if len(places) <= _MOST_CANDIDATES:
            return places
        before = [0, *itertools.accumulate(sum(held.values()) for held in weights)]
        stretches = itertools.groupby(places, lambda place: before[place] * _MOST_CANDIDATES // before[-1])
        return [min(stretch, key=widths.__getitem__) for _, stretch in stretches]

    def _loads_between(self, weights: list[dict[object, int]]) -> np.ndarray:
        """Return the bytes of the part from each candidate to each later one. A weight counts once in a part."""
        size = len(self._places)
        gains = np.zeros((size + 1, size))
        last_seen: dict[object, int] = {}
        for piece, (start, end) in enumerate(itertools.pairwise(self._places)):
            for holder, nbytes in {key: n for held in weights[start:end] for key, n in held.items()}.items():
                gains[last_seen.get(holder, -1) + 1, piece + 1] += nbytes
                gains[piece + 1, piece + 1] -= nbytes
                last_seen[holder] = piece
        loads = gains.cumsum(axis=0)[:size].cumsum(axis=1)
        return np.where(np.triu(np.ones((size, size), bool), 1), loads, np.inf)
