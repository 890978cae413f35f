"""Streams samples to the steps that learn from them, and keeps a share back by which to judge those steps."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from onnxmill.core.claims import Claim
from onnxmill.core.errors import InvalidPipeline, UnknownName, listing, suggest
from onnxmill.core.evidence import TrialSummary
from onnxmill.core.sample_files import SampleFile, find_samples
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.verify.edits.following import arrays_at, given_at
from onnxmill.verify.failure import describe_trial
from onnxmill.verify.history import History, Segment
from onnxmill.verify.inputs.layout import Layout
from onnxmill.verify.inputs.sample_reading import Sample, read_sample
from onnxmill.verify.inputs.search import NoTrial, Search
from onnxmill.verify.inputs.user_inputs import UserInputs, between, converted, literal, sizes_given
from onnxmill.verify.running import Feed, flattened
from onnxmill.verify.runtime import RunFailed, Session, Values
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot

HELD_OUT_SHARE = 4
"""One sample in this many is held out."""
MOST_HELD_OUT = 256

_Share = Literal["all", "seen", "held out"]
_MADE_UP_SEEDS: dict[_Share, range] = {"all": range(8), "seen": range(100, 118), "held out": range(200, 212)}


class _Catalog:
    """The samples' files, in the source's terms. Nothing is read until it is asked for."""

    def __init__(self, entries: Sequence[str], inputs: Sequence[str]) -> None:
        self._entries, self.inputs = entries, inputs

    @cached_property
    def files(self) -> list[SampleFile]:
        return find_samples(self._entries)

    @cached_property
    def shuffled(self) -> list[SampleFile]:
        """Distinct samples, by the hash of their arrays. So a copy of a held-out one is never learned from."""
        by_digest: dict[bytes, SampleFile] = {}
        for file in self.files:
            digest = hashlib.sha256()
            for _, array in sorted(read_sample(file, self.inputs).arrays.items()):
                digest.update(repr(array.shape).encode())
                digest.update(repr(array.tolist()).encode() if array.dtype.kind == "O" else array.tobytes())
            by_digest.setdefault(digest.digest(), file)
        return [by_digest[digest] for digest in sorted(by_digest)]

    def share(self, share: _Share) -> list[SampleFile]:
        if share == "all":
            return self.files
        held_out = min(-(-len(self.shuffled) // HELD_OUT_SHARE), MOST_HELD_OUT)
        return self.shuffled[held_out:] if share == "seen" else self.shuffled[:held_out]


@dataclass(frozen=True)
class Samples:
    """The pipeline's samples, as the model takes them at one point of the pipeline."""

    _options: VerifyOptions
    _catalog: _Catalog
    _names: frozenset[str]
    """Every name that an input has had."""
    _edits: tuple[Callable[[Sample], Sample], ...] = ()
    _claims: tuple[Claim, ...] = ()
    _share: _Share = "all"

    @staticmethod
    def of(options: VerifyOptions, history: History, steps: int | None = None) -> "Samples":
        """Follow the first `steps` steps, or all so far."""
        names = frozenset(name for inputs in history.inputs for name in inputs)
        samples = Samples(options, _Catalog(options.samples, history.required_inputs), names)
        for position, claim in enumerate(history.claims[:steps]):
            edits: list[Callable[[Sample], Sample]] = [partial(_through, claim)]
            if position in history.before_cuts:
                edits.append(_UpToTheCut(samples, history.before_cuts[position], history.inputs[position + 1]))
            samples = replace(samples, _edits=(*samples._edits, *edits), _claims=(*samples._claims, claim))
        return samples

    @staticmethod
    def for_model(options: VerifyOptions, model: Snapshot) -> "Samples":
        names = frozenset(value.name for value in model.proto.graph.input)
        return Samples(options, _Catalog(options.samples, Scope.main(model).inputs), names)

    def seen(self) -> "Samples":
        return replace(self, _share="seen")

    def held_out(self) -> "Samples":
        return replace(self, _share="held out")

    @property
    def count(self) -> int:
        """How many real samples there are. With none, `feeds` makes inputs up."""
        return len(self._catalog.share(self._share))

    def feeds(self, model: Snapshot) -> Sequence[Feed]:
        """Return the inputs for this model. Each is read when it is taken, and one that does not fit is named then.

        Raises `NoTrial` or `RunFailed` if there is no sample, and no input can be made up on which the model runs.
        """
        if not self.count:
            return self._made_up(model)
        scope = Scope.main(model)
        return _LazyFeeds(self._catalog.share(self._share), lambda file: self.fitted(self._read(file), scope))

    def _read(self, file: SampleFile) -> Sample:
        sample = read_sample(file, self._catalog.inputs)
        for name in sample.arrays.keys() - self._names:
            hint = suggest(name, self._names) or f" It has: {listing(map(repr, self._catalog.inputs)) or 'none'}."
            raise UnknownName(f"The sample {file.name!r} names {name!r}, but the model has no such input.{hint}")
        for edit in self._edits:
            sample = edit(sample)
        return sample

    @cached_property
    def _given(self) -> UserInputs:
        given = UserInputs(self._options.axis_sizes, self._options.inputs, [])
        return given_at(given, self._claims, len(self._claims))

    def fitted(self, sample: Sample, scope: Scope) -> Feed:
        """Give the arrays their inputs' types, and take those that the sample lacks from `verify.inputs`."""
        fed = [value.name for value in scope.model.proto.graph.input if value.name in sample.arrays]
        layout, place = _layout(scope, [*scope.inputs, *fed]), f"The sample {sample.name!r}"
        values = {name: converted(sample.arrays[name], name, layout, place) for name in fed}
        sizes = sizes_given(values, layout, place)
        lacking = [name for name in scope.inputs if name not in values]
        if unknown := [name for name in lacking if name not in self._given.inputs]:
            raise InvalidPipeline(f"{place} lacks {listing(map(repr, unknown))}. Add it there or to verify.inputs.")
        asked = {axis: sizes[0] for axis, sizes in self._given.axis_sizes.items()}
        for name in lacking:
            options, shape = self._given.inputs[name], layout.shape(name, dict.fromkeys(layout.axes, 1) | asked | sizes)
            if options.value is None:
                values[name] = between(name, options, layout, shape, np.random.default_rng(list(sample.name.encode())))
            else:
                value = literal(name, options, layout)
                values[name] = value if value.ndim else np.full(shape, value, value.dtype)
        return Feed(TrialSummary(sizes=sizes, seed=0, sample=sample.name), values)

    def _made_up(self, model: Snapshot) -> list[Feed]:
        scope = Scope.main(flattened(model))
        with closing(Session(scope.model)) as session:
            search = Search(scope, _layout(scope, scope.inputs), self._given, session.run)
            sizes = [trial.summary.sizes for trial in search.trials()]
            trials = (search.find(seed, sizes[seed % len(sizes)]) for seed in _MADE_UP_SEEDS[self._share])
            feeds = [Feed(trial.summary, trial.feed) for trial in trials if trial is not None]
        if not feeds:
            raise NoTrial("it ran only once")
        return feeds


def _through(claim: Claim, sample: Sample) -> Sample:
    return Sample(sample.name, arrays_at(sample.arrays, [claim], 1))


def _layout(scope: Scope, inputs: Sequence[str]) -> Layout:
    types = {name: scope.declared[name] for name in inputs}
    return Layout.of(types, Segment({}), types)


def retyped(feeds: Sequence[Feed], model: Snapshot) -> Sequence[Feed]:
    """Return the same inputs for a model that may take them in other types, or take fewer."""
    scope = Scope.main(model)
    layout = _layout(scope, [value.name for value in model.proto.graph.input])

    def convert(feed: Feed) -> Feed:
        values = {name: value for name, value in feed.values.items() if name in layout.types}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        for name, array in arrays.items():
            if array.dtype != object:
                array = array.astype(np.float64) if array.dtype.kind == "V" else array  # bfloat16 and the like
                values[name] = converted(array, name, layout, describe_trial(feed.summary).capitalize())
        return Feed(feed.summary, values)

    return _LazyFeeds(feeds, convert)


class _LazyFeeds(Sequence[Feed]):
    def __init__(self, files: Sequence[Any], read: Callable[[Any], Feed]) -> None:
        self._files, self._read = files, read

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        if isinstance(index, slice):
            return _LazyFeeds(self._files[index], self._read)
        return self._read(self._files[index])

    def __iter__(self) -> Iterator[Feed]:
        return map(self._read, self._files)


class _UpToTheCut:
    """Turns a sample of a whole model into one of a part, by running what comes before that part."""

    def __init__(self, samples: Samples, whole: Snapshot, inputs: Sequence[str]) -> None:
        self._samples, self._whole, self._inputs = samples, whole, inputs
        self._sessions: dict[tuple[str, ...], tuple[Scope, Session]] = {}

    def __call__(self, sample: Sample) -> Sample:
        wanted = tuple(name for name in self._inputs if name not in sample.arrays and name in self._scope.producers)
        if not wanted:
            return sample
        try:
            scope, session = self._sessions.get(wanted) or self._sessions.setdefault(wanted, self._open(wanted))
            values: Values = session.run(self._samples.fitted(sample, scope).values)
        except RunFailed as error:
            raise InvalidPipeline(f"The source does not run on the sample {sample.name!r}: {error}.") from None
        return Sample(sample.name, sample.arrays | values)

    @cached_property
    def _scope(self) -> Scope:
        return Scope.main(flattened(self._whole))

    def _open(self, wanted: Sequence[str]) -> tuple[Scope, Session]:
        read = self._scope.reads_of(self._scope.needed_for(wanted), wanted, ())
        front = self._scope.slice({name: self._scope.declared[name] for name in read}, wanted)
        return Scope.main(front), Session(front)
