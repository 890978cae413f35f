"""Runs a model on a stream of inputs, for its outputs or for its inner values, holding few of them at a time."""

import itertools
import pickle
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from onnxmill.core.errors import InvalidPipeline
from onnxmill.core.evidence import TrialSummary
from onnxmill.files.writing import write_errors
from onnxmill.graph.protos import names_within
from onnxmill.verify.failure import describe_trial
from onnxmill.verify.frames import Frame
from onnxmill.verify.inlining import inline_functions
from onnxmill.verify.randomness import draws_random, seed_random_nodes
from onnxmill.verify.runtime import RunFailed, Session, Values
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot
from onnxmill.verify.stages import Stages

_FRAMES_AT_ONCE = 4


class Feed(NamedTuple):
    summary: TrialSummary
    values: Values


class FeedFailed(Exception):
    """A model that loaded did not run on one set of inputs."""

    def __init__(self, feed: Feed, cause: object) -> None:
        super().__init__(str(cause))
        self.summary = feed.summary

    def of_the_source(self) -> InvalidPipeline:
        return InvalidPipeline(f"The source does not run on {describe_trial(self.summary)}: {self}.")


def flattened(model: Snapshot) -> Snapshot:
    """Return the model without functions, and with its random operators seeded."""
    if not model.proto.functions and not draws_random(model.proto.graph.node):
        return model
    model = model.copy()
    inline_functions(model.proto)
    seed_random_nodes(model.proto.graph, names_within(model.proto.graph))
    return model


def _without_defaults(model: Snapshot, feed: Feed) -> Snapshot:
    if not any(tensor.name in feed.values for tensor in model.proto.graph.initializer):
        return model
    model = model.copy()
    stored = model.proto.graph.initializer
    for index in reversed([index for index, tensor in enumerate(stored) if tensor.name in feed.values]):
        del stored[index]
    return model


def run_on(
    model: Snapshot, feeds: Iterable[Feed], *, optimized: bool = False
) -> Generator[tuple[Feed, Values], None, None]:
    """Raise `RunFailed` if the model does not load, and `FeedFailed` if it does not run."""
    model = flattened(model)
    for _, alike in itertools.groupby(feeds, lambda feed: feed.values.keys()):
        first = next(alike)
        with closing(Session(_without_defaults(model, first), default_options=optimized)) as session:
            for feed in itertools.chain([first], alike):
                try:
                    yield feed, session.run(feed.values)
                except RunFailed as error:
                    if error.out_of_memory:
                        raise
                    raise FeedFailed(feed, error) from None


class _WantedValue(NamedTuple):
    needs: Sequence[str]


def inner_values(model: Snapshot, feeds: Sequence[Feed], names: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Yield each of these values of the main graph once for each feed, roughly in the order of the graph."""
    scope, taps = Scope.main(flattened(model)), [_WantedValue([name]) for name in names]
    for start in range(0, len(feeds), _FRAMES_AT_ONCE):
        batch = list(feeds[start : start + _FRAMES_AT_ONCE])
        frames = [Frame(feed.summary, dict(feed.values), {}, {}) for feed in batch]
        stages = Stages(scope, frames, {name: scope.declared[name] for name in batch[0].values}, taps)
        for ready in stages:
            yield from ((tap.needs[0], frame.values[tap.needs[0]]) for tap in ready for frame in stages.frames)
        if len(stages.frames) < len(frames):
            list(run_on(model, batch))  # which raises, with the feed and the cause
            raise RunFailed("it does not run a part at a time")


class Spool:
    """A list that lies in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets: list[int] = []
        self.bytes = 0

    def append(self, item: object) -> int:
        """Return the item's index."""
        self._offsets.append(self._file.seek(self.bytes))
        with write_errors(Path(tempfile.gettempdir())):
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self.bytes = self._file.tell()
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Any:
        self._file.seek(self._offsets[index])
        return pickle.load(self._file)

    def __len__(self) -> int:
        return len(self._offsets)

    def close(self) -> None:
        self._file.close()
