"""Puts a verified result at its destination, in an order in which no reader finds a graph without its weights."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from onnxmill.core.manifest import ModelFile
from onnxmill_service.database.connections import Database
from onnxmill_service.errors import DestinationExists, Unavailable
from onnxmill_service.provenance.records import ProvenanceRecord
from onnxmill_service.scheduling import leases
from onnxmill_service.scheduling.claiming import ClaimedJob
from onnxmill_service.stores import writing
from onnxmill_service.stores.contract import ConditionFailed, FileContent, StoredFile
from onnxmill_service.stores.registry import store_for
from onnxmill_service.uris import Uri


@dataclass
class PublishTarget:
    """A file to publish, and what is in its place now."""

    file: ModelFile
    uri: Uri
    found: StoredFile | None
    done: bool

    @property
    def clashes(self) -> bool:
        return self.found is not None and not self.done


def stat_target(folder: Uri, file: ModelFile) -> PublishTarget:
    uri = folder / file.name
    found = store_for(uri).stat(uri)
    return PublishTarget(file, uri, found, done=found is not None and store_for(uri).holds(found, file))


def is_published(destination: Uri, files: Iterable[ModelFile]) -> bool:
    return all(stat_target(destination.parent, file).done for file in files)


@dataclass(frozen=True)
class Publisher:
    database: Database
    claim: ClaimedJob
    folder: Path
    """Holds each file of the result, under its name."""
    copy_sources: Mapping[str, StoredFile]
    """Stored files by SHA-256, which need not be uploaded again."""
    check_write: Callable[[Uri], None]
    checkpoint: Callable[[], None]

    def publish(self, record: ProvenanceRecord, *, overwrite: bool) -> None:
        place = self.claim.destination.parent
        for file in (*record.result_files, *record.copied_files):
            self.check_write(place / file.name)
        graph, weights, companions = _stat_targets(place, record, overwrite)
        for target in (*weights, *companions):
            if target.found is None:
                self._write(target, self.checkpoint)
        self.checkpoint()
        self._record_intent(record)
        if any(target.file.sha256 not in target.file.name for target in weights):
            # Until the intent was recorded, another job could replace weights that are not named by their content.
            graph, weights, companions = _stat_targets(place, record, overwrite)
            self._record_intent(record)  # only what was seen while the job was held may be replaced

        # Nothing interrupts the rest. A worker that has lost its lease writes the same bytes, on the same conditions.
        if graph.found and any(target.clashes for target in weights):
            store_for(graph.uri).delete(graph.found)  # or it would be read with the new weights
            graph.found, graph.done = None, False
        for target in (*weights, *companions, graph):
            if not target.done:
                self._write(target, lambda: None)

    def _record_intent(self, record: ProvenanceRecord) -> None:
        with self.database.write() as connection:
            leases.record_intent(connection, self.claim, record)

    def _write(self, target: PublishTarget, checkpoint: Callable[[], None]) -> None:
        file, writer = target.file, leases.attempt_name(self.claim.job_id, self.claim.attempt)
        try:
            with (self.folder / file.name).open("rb") as stream:
                content = FileContent(stream, file.size, file.sha256, self.copy_sources.get(file.sha256), checkpoint)
                writing.write(self.database, writer, target.uri, content, replacing=target.found)
        except ConditionFailed:
            now = stat_target(self.claim.destination.parent, file)
            if now.clashes:
                raise DestinationExists(f"Something else wrote to {target.uri} while the job was publishing.") from None
            if not now.done:
                raise Unavailable(f"{target.uri} was deleted while the job was replacing it.") from None
        target.done = True


def _stat_targets(
    place: Uri, record: ProvenanceRecord, overwrite: bool
) -> tuple[PublishTarget, list[PublishTarget], list[PublishTarget]]:
    """Return the graph, the weights and the companions, or raise if one of them may not be written."""
    graph, *weights = (stat_target(place, file) for file in record.result_files)
    companions = [stat_target(place, file) for file in record.copied_files]
    _refuse_clashes([graph, *weights, *companions], overwrite)
    _spare_source(weights, record)
    return graph, weights, companions


def _refuse_clashes(targets: Iterable[PublishTarget], overwrite: bool) -> None:
    for target in targets:
        if target.clashes and not overwrite:
            raise DestinationExists(f"{target.uri} holds other bytes. Choose another destination, or set overwrite.")


def _spare_source(weights: Iterable[PublishTarget], record: ProvenanceRecord) -> None:
    """Two files cannot be replaced in one step, so a crash between them would destroy the source."""
    for target in weights:
        if target.clashes and str(target.uri) in {file.uri for file in record.source_files}:
            raise DestinationExists(
                f"The result's weights would replace the source's own, {target.uri}. "
                "Choose another folder, or leave out save.weights_name."
            )
