"""Writes a result's files, in an order in which no reader finds a graph without its weights, or with another's."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from onnxmill.core.errors import Error
from onnxmill.files.ownership import is_named_by_content
from onnxmill_service.errors import DestinationBusy, DestinationExists, Unavailable
from onnxmill_service.provenance.records import ProvenanceRecord, statement_uri
from onnxmill_service.scheduling import leases, reservations
from onnxmill_service.scheduling.claiming import ClaimedJob
from onnxmill_service.stores import writing
from onnxmill_service.stores.contract import ConditionFailed, FileContent, StoredFile
from onnxmill_service.stores.registry import store_for
from onnxmill_service.uris import Uri
from onnxmill_workers.publishing.planning import PublishPlan, PublishPlanner
from onnxmill_workers.publishing.targets import PublishTarget, TargetFinder
from onnxmill_workers.stored_folders import StoredFolder

LONGEST_WAIT_SECONDS = 60
"""For another job that is publishing. To go back to the queue instead would mean to transform the model again."""
WAIT_POLL_SECONDS = 0.05


def note_etags(record: ProvenanceRecord, targets: Sequence[PublishTarget]) -> None:
    record.etags = {target.file.name: target.found.etag for target in targets if target.found}


@dataclass(frozen=True)
class Publisher:
    claim: ClaimedJob
    record: ProvenanceRecord
    finder: TargetFinder
    folder: Path
    """Holds each file of the result, under its name."""
    copy_sources: Mapping[str, StoredFile]
    """Stored files by SHA-256, which need not be uploaded again."""
    check_write: Callable[[Uri], None]
    checkpoint: Callable[[], None]

    def reserve(self) -> None:
        """Write what can harm nothing, and take the names of the rest. From then on the job cannot be cancelled."""
        place = self.claim.destination.parent
        names = [file.name for file, _ in self.record.file_set.in_order()]
        for uri in (statement_uri(self.claim.destination), *(place / name for name in names)):
            self.check_write(uri)
        if any(map(is_named_by_content, names)):
            self._write_shared_weights()
        wanted = {str(place / name) for name in names if not is_named_by_content(name)}
        self._take(wanted | ({place.as_prefix} if self.claim.options.copy_globs else set()))

    def _write_shared_weights(self) -> None:
        """They are the bulk of most results. A job that looks set to be refused leaves none behind."""
        try:
            plan = self._plan()
        except Unavailable:
            raise
        except Error:
            return  # another job may be halfway through publishing, so only the next look counts
        for target in plan.targets:
            if not target.has_fixed_name and target.found is None:
                self._write(target, self.checkpoint)

    def _take(self, uris: Collection[str]) -> None:
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while time.monotonic() < deadline:
            self.checkpoint()
            with suppress(DestinationBusy), self.finder.database.write() as connection:
                leases.record_intent(connection, self.claim, self.record, self.claim.owned_names)
                reservations.reserve(connection, self.claim.job_id, uris)
                return
            if not self._wait_for(uris, deadline):
                break
        raise DestinationBusy(f"Another job is publishing to {self.claim.destination}, or to a file beside it.")

    def _wait_for(self, uris: Collection[str], deadline: float) -> bool:
        """Return whether the names came free. A holder that is back in the queue may need this very worker."""
        while time.monotonic() < deadline:
            time.sleep(WAIT_POLL_SECONDS)
            self.checkpoint()
            with self.finder.database.read() as connection:
                states = reservations.holders_states(connection, self.claim.job_id, uris)
            if states != {"running"}:
                return not states
        return False

    def publish(self) -> None:
        """Call `reserve` first."""
        plan = self._plan()
        pending = [target for target in plan.targets if not target.done]
        self._renew_intent({target.file.name for target in pending})  # only what was seen under the lease is replaced
        # Nothing interrupts the rest. A worker that has lost its lease writes the same bytes, on the same conditions.
        ours_alone = [t for t in pending if t.has_fixed_name and (t.role != "companion" or t.found is None)]
        self._clear(plan)
        try:
            for target in plan.targets:
                if not target.done:
                    self._write(target, lambda: None)
        except Unavailable:
            raise  # the job keeps its names, and the next attempt goes on
        except Error:
            self._withdraw(ours_alone)
            raise
        note_etags(self.record, plan.targets)

    def _plan(self) -> PublishPlan:
        folder = StoredFolder(self.claim.destination.parent, self.check_write, self.checkpoint)
        return PublishPlanner(self.claim, self.record, self.finder, folder).plan()

    def _renew_intent(self, names: set[str]) -> None:
        with self.finder.database.write() as connection:
            leases.record_intent(connection, self.claim, self.record, names | set(self.claim.owned_names))

    def _clear(self, plan: PublishPlan) -> None:
        """Delete the old graphs that would be read with new weights, or together with new graphs."""
        *others, destination = plan.targets
        changes_weights = any(t.role == "weights" and t.has_fixed_name and not t.done for t in others)
        graphs = [target for target in others if target.role == "graph" and (changes_weights or target.clashes)]
        changes_set = any(t.role == "graph" for t in (*(t for t in others if not t.done), *plan.leftovers))
        if (changes_weights or (changes_set and destination.clashes)) and not self._is_source(destination):
            graphs.insert(0, destination)
        for target in (*(target for target in plan.targets if not target.done), *graphs):
            if not (self.folder / target.file.name).exists():  # the cache had found it in place
                raise Unavailable(f"{target.uri} changed while the job was publishing.")
        for target in (*graphs, *plan.leftovers):
            if target.found:
                store_for(target.uri).delete(target.found)
                target.found, target.done = None, False

    def _is_source(self, target: PublishTarget) -> bool:
        store, source = store_for(target.uri), Uri.parse(self.record.source_uri)
        return source.scheme == target.uri.scheme and store.resolve(source) == store.resolve(target.uri)

    def _write(self, target: PublishTarget, checkpoint: Callable[[], None]) -> None:
        file, writer = target.file, leases.attempt_name(self.claim.job_id, self.claim.attempt)
        try:
            with (self.folder / file.name).open("rb") as stream:
                content = FileContent(stream, file.size, file.sha256, self.copy_sources.get(file.sha256), checkpoint)
                writing.write(self.finder.database, writer, target.uri, content, replacing=target.found)
            now = self.finder.look_at_written(target)
            target.is_written = True
        except FileNotFoundError:
            raise Unavailable(f"{target.uri} changed while the job was publishing.") from None
        except ConditionFailed:
            now = self.finder.look_at(file, target.role, None)
        if now.clashes:
            raise DestinationExists(f"Something else wrote to {target.uri} while the job was publishing.")
        if not now.done:
            raise Unavailable(f"{target.uri} was deleted while the job was replacing it.")
        target.found, target.done = now.found, True

    def _withdraw(self, targets: Sequence[PublishTarget]) -> None:
        """A job that fails leaves no part of its result. Graphs go before their weights."""
        self._renew_intent(set())  # if the job has passed to another worker, the files are that one's
        for target in reversed(targets):
            if target.is_written and target.found:
                store_for(target.uri).delete(target.found)
