"""Answers a job with an earlier result of the same work, if its bytes can still be had."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from onnxmill.core.manifest import ModelFile, model_digest, name_beside
from onnxmill.pipeline.document import Pipeline
from onnxmill_service.cache import cache_key
from onnxmill_service.database.connections import Database
from onnxmill_service.errors import StoreRefused, Unavailable
from onnxmill_service.provenance.queries import CacheEntry, cache_entries, recorded_source_files
from onnxmill_service.provenance.records import FetchedFile, FetchedModel, ProvenanceRecord
from onnxmill_service.scheduling.claiming import ClaimedJob
from onnxmill_service.stores.contract import StoredFile
from onnxmill_service.stores.registry import source_for
from onnxmill_workers.fetching import Fetcher
from onnxmill_workers.publishing.targets import TargetFinder


def digest_of(files: Sequence[ModelFile]) -> str:
    graph, *weights = files
    return model_digest(graph.sha256, {file.name: file.sha256 for file in weights})


def recorded_resources(pipeline: Pipeline, fetched: Mapping[str, FetchedModel]) -> list[FetchedModel]:
    """Return each second model once for each list of steps that reads it."""
    lists = [(None, pipeline.steps), *pipeline.variants.items()]
    uses = {(name, each.location): None for name, steps in lists for step in steps for each in step.resources()}
    return [fetched[location].model_copy(update={"variant": name}) for name, location in uses]


@dataclass(frozen=True)
class ResultCache:
    database: Database
    claim: ClaimedJob
    fetcher: Fetcher
    finder: TargetFinder
    samples: list[FetchedFile]
    resources: dict[str, FetchedModel]
    result_folder: Path
    """After a hit, it holds those of the result's files that the destination lacks."""

    def key(self, source_files: Sequence[FetchedFile]) -> str:
        return cache_key(
            digest_of(source_files), self.claim.pipeline, self.samples, self.claim.destination.name, self.resources
        )

    def look_up_unread(self, graph: StoredFile) -> ProvenanceRecord | None:
        """Look without a download. That takes an earlier job that read the same versions of all the model's files."""
        if not self.claim.options.cache:
            return None
        with self.database.read() as connection:
            readings = recorded_source_files(connection, graph.uri)
        for reading in readings:
            if source_files := self._recognize(graph, reading):
                return self.look_up(source_files)
        return None

    def _recognize(self, graph: StoredFile, reading: Sequence[FetchedFile]) -> list[FetchedFile] | None:
        if not _is_unchanged(reading[0], graph):
            return None
        if graph.uri.is_archive:
            return list(reading)
        weights = self.fetcher.pin_weights(graph, [file.name for file in reading[1:]], self.claim.source_version_id)
        pairs = list(zip(reading, (graph, *weights.values()), strict=True))
        if not all(_is_unchanged(then, now) for then, now in pairs):
            return None
        return [then.model_copy(update={"version": now.version}) for then, now in pairs]

    def look_up(self, source_files: list[FetchedFile]) -> ProvenanceRecord | None:
        if not self.claim.options.cache:
            return None
        with self.database.read() as connection:
            candidates = cache_entries(connection, self.fetcher.permissions, self.key(source_files))
        for entry in candidates:
            record = self._as_own_record(entry, source_files)
            if self._gather(entry, record):
                return record
            shutil.rmtree(self.result_folder, ignore_errors=True)
        return None

    def _as_own_record(self, entry: CacheEntry, source_files: list[FetchedFile]) -> ProvenanceRecord:
        graph, *weights = entry.record.result_files
        report, further = entry.record.report.model_copy(deep=True), deepcopy(entry.record.further_results)
        for described, result in zip(report.results, further, strict=True):
            described.file = result.files[0].name = name_beside(self.claim.destination.name, result.name)
        return ProvenanceRecord(
            source_uri=source_files[0].uri,
            source_files=source_files,
            samples=self.samples,
            result_files=[graph.model_copy(update={"name": self.claim.destination.name}), *weights],
            copied_files=[],
            resources=recorded_resources(self.claim.pipeline, self.resources),
            further_results=further,
            report=report,
            cached=True,
            cached_from=entry.job_id,
            **entry.record.model_dump(include={"source_digest", "result_digest", "tools", "cache_key"}),
        )

    def _gather(self, entry: CacheEntry, record: ProvenanceRecord) -> bool:
        """Fetch the files that the destination lacks, and tell whether each still has the recorded bytes."""
        targets = self.finder.look(record.file_set)
        # Graphs are written anew when weights change under them.
        needs_graphs = any(target.role == "weights" and target.has_fixed_name and not target.done for target in targets)
        names = [file.name for file, _ in entry.record.file_set._replace(companions=[]).in_order()]
        return all(
            self._fetch_intact(entry, name, target.file)
            for name, target in zip(names, targets, strict=True)
            if not target.done or (needs_graphs and target.role == "graph")
        )

    def _fetch_intact(self, entry: CacheEntry, name: str, file: ModelFile) -> bool:
        uri = entry.result_uri.parent / name
        with suppress(StoreRefused, Unavailable):  # the job does not depend on that place, and can do the work itself
            stored = source_for(uri).stat(uri)
            if stored and stored.size == file.size and stored.sha256 in (None, file.sha256):
                return self.fetcher.fetch({file.name: stored}, self.result_folder)[0].sha256 == file.sha256
        return False


def _is_unchanged(then: FetchedFile, now: StoredFile) -> bool:
    return bool(now.etag) and (then.etag, then.size) == (now.etag, now.size)
