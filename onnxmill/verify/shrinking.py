"""Makes a counterexample smaller while it still fails in the same way: fewer nodes, smaller sizes, plainer values."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx

from onnxmill.graph.protos import without_shape
from onnxmill.verify.comparison import Array, Tolerance, difference, forgiving, is_float
from onnxmill.verify.failure import Counterexample
from onnxmill.verify.inlining import inline_functions
from onnxmill.verify.runtime import RunFailed, Session, Values
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot

MAX_ATTEMPTS = 300
MAX_SECONDS = 10

_LARGE_DIFFERENCE = 0.01
_MOST_DECIMALS = 2


class Symptom(NamedTuple):
    kind: Literal["stops", "values", "other"]
    """`other` is a difference that has no size, such as another shape, or NaN."""
    text: str
    output: int = 0
    relative: float = 0


@dataclass(frozen=True)
class LoadedPair:
    """A counterexample's two models, loaded. The result is an error if it does not load."""

    example: Counterexample
    source: Session
    result: Session | RunFailed

    @staticmethod
    def of(example: Counterexample) -> "LoadedPair":
        source = Session(example.source, default_options=example.default_options)
        try:
            return LoadedPair(example, source, Session(example.result, default_options=example.default_options))
        except RunFailed as error:
            return LoadedPair(example, source, error)

    def symptom(self, tolerance: Tolerance, seconds: float | None = None) -> Symptom | None:
        """Raise `RunFailed` if the source does not run, or the result was cut short."""
        wanted = self.source.run(self.example.feed, seconds)
        try:
            if isinstance(self.result, RunFailed):
                return Symptom("stops", f"the result does not load ({self.result})")
            made = self.result.run(self.example.feed, seconds)
        except RunFailed as error:
            if error.out_of_memory or error.timed_out:
                raise
            return Symptom("stops", f"the result does not run ({error})")
        for index, ((name, got), want) in enumerate(zip(made.items(), wanted.values(), strict=False)):
            found = difference(forgiving(got, want, infinities=False), want, tolerance)
            if found is not None and not found.is_tolerated:
                kind: Literal["values", "other"] = "other" if found.absolute is None else "values"
                return Symptom(kind, f"{name!r} {found.text}", index, found.relative or _LARGE_DIFFERENCE)
        return None


def shrink(example: Counterexample) -> tuple[LoadedPair, Symptom] | None:
    """Return None if the failure does not show when the example is run again."""
    with suppress(RunFailed):
        pair = LoadedPair.of(example)
        # A difference that only the user's own tolerance refuses must be kept too.
        for tolerance in (Tolerance(), Tolerance(0, 0)):
            if symptom := pair.symptom(tolerance):
                return _Shrinker(pair, symptom, tolerance).shrink()
    return None


class _Shrinker:
    def __init__(self, pair: LoadedPair, symptom: Symptom, tolerance: Tolerance) -> None:
        self._pair, self._symptom, self._tolerance = pair, symptom, tolerance
        self._least = min(symptom.relative / 2, _LARGE_DIFFERENCE)  # or it could drift to mere rounding
        self._attempts, self._deadline = 0, time.monotonic() + MAX_SECONDS

    def shrink(self) -> tuple[LoadedPair, Symptom]:
        self._drop_later_nodes()
        self._drop_earlier_nodes()
        while any(map(self._try_feed, _smaller_feeds(self._pair.example.feed))):
            pass
        for name, value in self._pair.example.feed.items():
            any(self._try_feed({**self._pair.example.feed, name: plain}) for plain in _plainer(value))
        return self._pair, self._symptom

    def _drop_later_nodes(self) -> None:
        """End both models at the output that differs, and then at the first value in common that does."""
        cutter, index = _Cutter(self._pair.example), self._symptom.output
        if self._symptom.kind != "stops":
            self._try(lambda: cutter.ending_at(cutter.source.outputs[index], cutter.result.outputs[index]))
        else:
            self._try(lambda: cutter.between(cutter.source.outputs, cutter.result.outputs))
        cutter = _Cutter(self._pair.example)
        _bisect(cutter.shared, lambda name: self._try(lambda: cutter.ending_at(name, name)))

    def _drop_earlier_nodes(self) -> None:
        """Start both models as late as can be, from the source's values there."""
        cutter = _Cutter(self._pair.example)
        counts = range(len(cutter.shared), 0, -1)
        _bisect(counts, lambda count: self._try(lambda: cutter.fed(cutter.shared[:count], self._seconds)))
        for name in reversed(_Cutter(self._pair.example).shared):
            if self._has_effort_left and name in (cutter := _Cutter(self._pair.example)).shared:
                self._try(lambda: cutter.fed([name], self._seconds))  # noqa: B023  (it is called at once)

    @property
    def _seconds(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def _has_effort_left(self) -> bool:
        return self._attempts < MAX_ATTEMPTS and self._seconds > 0

    def _try(self, make: Callable[[], Counterexample]) -> bool:
        return self._accept(lambda: LoadedPair.of(make()))

    def _try_feed(self, feed: Values) -> bool:
        return self._accept(lambda: replace(self._pair, example=replace(self._pair.example, feed=feed)))

    def _accept(self, load: Callable[[], LoadedPair]) -> bool:
        if not self._has_effort_left:
            return False
        self._attempts += 1
        try:
            symptom = (pair := load()).symptom(self._tolerance, self._seconds)
        except RunFailed:
            return False
        if symptom is None or symptom.kind != self._symptom.kind or symptom.relative < self._least:
            return False
        self._pair, self._symptom = pair, symptom
        return True


class _Cutter:
    """Cuts the same part out of both models."""

    def __init__(self, example: Counterexample) -> None:
        self._example = example
        self.source, self.result = _scope(example.source), _scope(example.result)
        self._types = {name: scope.declared[name] for scope in (self.result, self.source) for name in scope.inputs}
        if not example.default_options:  # under which the declared shapes are the point
            self._types = {name: without_shape(kind) for name, kind in self._types.items()}
        made = self.source.producers.keys() & self.result.producers.keys() & self.source.varying
        self.shared = [name for name in self.source.producers if name in made and name not in self.source.outputs]
        """The inner values that both compute from the inputs, in order."""

    def ending_at(self, source_name: str, result_name: str) -> Counterexample:
        return self.between([source_name], [result_name])

    def fed(self, names: Sequence[str], seconds: float) -> Counterexample:
        """Return the example with these values as inputs, in so far as they are still read."""
        given = set(names) - set(self.result.outputs)
        read = {name for scope in (self.source, self.result) for name in _reads(scope, scope.outputs, given)}
        wanted = [name for name in names if name in read]
        if not wanted:
            return self._example
        session = Session(self._slice(self.source, wanted, self._types))
        values = session.run(self._example.feed, seconds)
        return self.between(self.source.outputs, self.result.outputs, session.types, values)

    def between(
        self,
        source_outputs: Sequence[str],
        result_outputs: Sequence[str],
        types: Mapping[str, onnx.TypeProto] | None = None,
        values: Values | None = None,
    ) -> Counterexample:
        types, values = {**self._types, **(types or {})}, {**self._example.feed, **(values or {})}
        source, result = (
            self._slice(self.source, source_outputs, types),
            self._slice(self.result, result_outputs, types),
        )
        feed = {value.name: values[value.name] for model in (source, result) for value in model.proto.graph.input}
        return replace(self._example, source=source, result=result, feed=feed)

    def _slice(self, scope: Scope, outputs: Sequence[str], types: Mapping[str, onnx.TypeProto]) -> Snapshot:
        inputs = {name: types[name] for name in _reads(scope, outputs, types)}
        return scope.slice(inputs, outputs, annotated=self._example.default_options)


def _scope(model: Snapshot) -> Scope:
    model = model.copy()
    inline_functions(model.proto)
    return Scope.main(model)


def _reads(scope: Scope, outputs: Sequence[str], given: Any) -> list[str]:
    return scope.reads_of(scope.needed_for(outputs, given), outputs, given)


def _bisect(candidates: Sequence[Any], accept: Callable[[Any], bool]) -> None:
    """Look for the first candidate that is accepted. Later ones are likelier to be."""
    low, high = 0, len(candidates)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if accept(candidates[middle]) else (middle + 1, high)


def _smaller_feeds(feed: Mapping[str, Any]) -> Iterator[Values]:
    """Cut axes of one size together, since the model may tie them, and then each alone."""
    arrays = {name: value for name, value in feed.items() if isinstance(value, np.ndarray)}
    axes = [(name, axis, size) for name, array in arrays.items() for axis, size in enumerate(array.shape) if size > 1]
    for size in sorted({size for _, _, size in axes}, reverse=True):
        tied = [(name, axis) for name, axis, own in axes if own == size]
        half = size // 2
        for group in [tied, *([place] for place in tied if len(tied) > 1)]:
            for start, stop in dict.fromkeys([(0, 1), (0, half), (half, size), (0, size - 1), (1, size)]):
                smaller = dict(feed)
                for name, axis in group:
                    smaller[name] = smaller[name].take(range(start, stop), axis)
                yield smaller


def _plainer(value: Any) -> Iterator[Array]:
    """Yield the plainest first."""
    if not isinstance(value, np.ndarray) or not value.size or value.dtype.kind in "OUc":
        return
    if not is_float(value.dtype):
        yield np.full_like(value, value.min())
        return
    wide = value.astype(np.float64)
    finite = wide[np.isfinite(wide)]
    for decimals in range(_MOST_DECIMALS + 1) if finite.size else ():
        with np.errstate(all="ignore"):
            rounded = np.round(wide, decimals)
        # Values that are all positive, as before a Log, must stay so.
        keeps_sign = (rounded != 0) | (finite.min() <= 0 <= finite.max())
        yield np.asarray(np.where(np.isfinite(rounded) & keeps_sign, rounded, wide)).astype(value.dtype)
