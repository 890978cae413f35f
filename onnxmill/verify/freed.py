"""Checks axes that `free_axes` made dynamic, at sizes that the source could not take."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from onnxmill.core.evidence import TrialSummary
from onnxmill.graph.protos import declared_dims, nodes_within
from onnxmill.verify.comparison import Array, Tolerance, agree, difference
from onnxmill.verify.failure import failure
from onnxmill.verify.history import Segment
from onnxmill.verify.inputs.search import Trial
from onnxmill.verify.inputs.user_inputs import UserInputs
from onnxmill.verify.randomness import draws_random
from onnxmill.verify.rounding import DIRECTIONS, nudged, slack
from onnxmill.verify.runtime import RunFailed, Session, Values
from onnxmill.verify.scope import Scope

_ROWS = 3
_BATCH_NAME = re.compile("batch|^(b|bs|bsz|n)$", re.IGNORECASE)
_TIME_NAME = re.compile("time|seq|frame|token|step|len|pos|^[tl]$", re.IGNORECASE)
"""Nothing in a graph says that rows are meant to be independent: only the name that the user gave the axis does."""
_MIXES_ROWS_BY_DESIGN = {"DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul"}

Places = dict[str, list[int]]
"""The positions of one axis in each input that has it."""


class FreedAxes:
    """Raises `VerificationFailed` unless the result runs at another size of each, and keeps a batch's rows apart."""

    def __init__(self, result: Scope, session: Session, segment: Segment, tolerance: Tolerance) -> None:
        self._result, self._session, self._segment, self._tolerance = result, session, segment, tolerance
        self._culprit = segment.last(lambda claim: claim.domain.freed)
        self.warnings: list[str] = []

    def trials(self, base: list[Trial], given: UserInputs) -> list[Trial]:
        """Return the runs at new sizes. `base` are runs of the result at the old ones."""
        trials = []
        for axis, (old, places) in self._axes().items():
            asked = [size for size in given.axis_sizes.get(axis, ()) if size != old]
            trials += [self._resized(base[0], axis, places, [size]) for size in asked]
            if _may_be_batch(axis, old, places):
                trials.append(self._stacked(base, axis, old, places))
            elif not asked:
                trials.append(self._resized(base[0], axis, places, [2 * old, old + 1, old // 2]))
        return trials

    def _axes(self) -> dict[str, tuple[int, Places]]:
        axes: dict[str, tuple[int, Places]] = {}
        for name, freed in self._segment.freed.items():
            for place, old in freed.items():
                axes[str((declared_dims(self._result.declared[name]) or [])[place])] = (old, {})
        for name in self._result.inputs:
            for place, dim in enumerate(declared_dims(self._result.declared[name]) or ()):
                if isinstance(dim, str) and dim in axes:
                    axes[dim][1].setdefault(name, []).append(place)
        return axes

    def _resized(self, base: Trial, axis: str, places: Places, sizes: list[int]) -> Trial:
        """Repeat or cut the old values, which keeps them valid. Axes that were freed together may have to move so."""
        errors = []
        for size in sizes:
            feed = _repeated(base.feed, places, size)
            together = feed
            for other, (old, other_places) in self._axes().items():
                if other != axis and not _may_be_batch(other, old, other_places):
                    together = _repeated(together, other_places, old * size // self._axes()[axis][0])
            for attempt in (feed, together):
                summary = _summary(base, axis, size)
                try:
                    return Trial(summary, attempt, self._session.run(attempt))
                except RunFailed as error:
                    if error.out_of_memory:
                        raise
                    errors.append((summary, error))
        summary, first = errors[0]
        raise failure(
            f"The result does not run at another size of {axis!r}: {first}.", self._culprit, summary, axis=axis
        )

    def _stacked(self, base: list[Trial], axis: str, old: int, places: Places) -> Trial:
        rows = list(itertools.islice(self._rows(base, places), _ROWS))
        feed = base[0].feed | {name: np.concatenate([row[name] for row in rows], at[0]) for name, at in places.items()}
        summary = _summary(base[0], axis, old * _ROWS)
        try:
            alone, outputs = [self._session.run(row) for row in rows], self._session.run(feed)
        except RunFailed as error:
            if error.out_of_memory:
                raise
            problem = f"The result does not run at another size of {axis!r}: {error}."
            raise failure(problem, self._culprit, summary, axis=axis) from None
        for name, got in outputs.items() if not draws_random(self._result.nodes) else ():
            want = _joined([row[name] for row in alone], got, self._tolerance)
            found = None if want is None else difference(got, want, self._tolerance)
            if found and not found.is_tolerated and not agree(got, want, self._tolerance, self._noise(feed, name, got)):
                text = found.text.replace("the source's", "what the rows give alone")
                problem = f"With several rows along {axis!r}, the output {name!r} {text}."
                if _BATCH_NAME.search(axis) or not _TIME_NAME.search(axis):
                    hint = "If the axis is not a batch but time or position, name it so, as `time` or `seq`."
                    raise failure(f"{problem} {hint}", self._culprit, summary, tensor=name, axis=axis, **found.facts)
                self.warnings.append(f"{problem} That is right for time or position, but not for a batch.")
                break
        return Trial(summary, feed, outputs)

    def _noise(self, feed: Values, name: str, output: Any) -> float:
        """Kernels round differently at another batch size. Return how much the model can make of that."""
        random = np.random.default_rng(0)
        feeds = ({key: nudged(value, direction, random) for key, value in feed.items()} for direction in DIRECTIONS[:3])
        return float(np.max(slack(output, (self._session.run(moved)[name] for moved in feeds)), initial=0))

    def _rows(self, base: list[Trial], places: Places) -> Iterator[Values]:
        """Yield feeds of one shape that differ only in the inputs that have the axis."""
        first = base[0].feed
        if any(node.op_type in _MIXES_ROWS_BY_DESIGN for node in nodes_within(self._result.nodes)):
            yield from itertools.repeat(first)  # one scale serves the whole batch, so only equal rows are comparable
        for number, trial in enumerate(itertools.cycle(base)):
            row = {name: trial.feed[name] for name in places}
            if any(value.shape != first[name].shape for name, value in row.items()) or number >= len(base):
                row = {name: _shuffled(first[name], number) for name in places}
            yield first | row


def is_tested_as_batch(axis: str, old: int, places: Places) -> bool:
    """Say whether verification fails unless each row along this freed axis gives what it gives alone."""
    return _may_be_batch(axis, old, places) and bool(_BATCH_NAME.search(axis) or not _TIME_NAME.search(axis))


def _may_be_batch(axis: str, old: int, places: Places) -> bool:
    is_first = all(at == [0] for at in places.values())
    return all(len(at) == 1 for at in places.values()) and (bool(_BATCH_NAME.search(axis)) or (old == 1 and is_first))


def _summary(base: Trial, axis: str, size: int) -> TrialSummary:
    return base.summary.model_copy(update={"sizes": base.summary.sizes | {axis: size}})


def _repeated(feed: Values, places: Places, size: int) -> Values:
    feed = dict(feed)
    for name, positions in places.items():
        for place in positions:
            feed[name] = feed[name].take(np.arange(size), place, mode="wrap")
    return feed


def _shuffled(value: Array, seed: int) -> Array:
    return np.random.default_rng(seed).permutation(value.ravel()).reshape(value.shape)


def _joined(rows: list[Any], got: Any, tolerance: Tolerance) -> object:
    """Return what the rows' own outputs add up to, or None if padding or the like keeps them from being joined."""
    arrays = [row for row in rows if isinstance(row, np.ndarray)]
    if not isinstance(got, np.ndarray):
        return [item for row in rows for item in row] if all(len(got) == _ROWS * len(row) for row in rows) else None
    if len({array.shape for array in arrays}) > 1:
        return None
    shape = arrays[0].shape
    if got.shape == shape:  # it has no such axis, which is right only if the rows have no say in it
        is_shared = all(agree(array, arrays[0], tolerance) for array in arrays)
        return None if is_shared else np.stack(arrays)
    grown = [axis for axis, sizes in enumerate(zip(shape, got.shape, strict=False)) if sizes[0] != sizes[1]]
    return np.concatenate(arrays, grown[0]) if grown else np.stack(arrays)
