"""Keeps a job from replacing a result that is newer than its own."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from onnxmill.core.errors import SourceNotFound
from onnxmill_service.database.connections import Database
from onnxmill_service.errors import SourceChanged, Superseded
from onnxmill_service.jobs.published import PublishedFile
from onnxmill_service.provenance.queries import read_record
from onnxmill_service.provenance.records import FetchedFile, ProvenanceRecord, statement_uri
from onnxmill_service.scheduling.claiming import ClaimedJob
from onnxmill_service.stores.registry import source_for, store_for
from onnxmill_service.triggers.saved import trigger_of_job
from onnxmill_service.uris import Uri
from onnxmill_workers.publishing.targets import PublishTarget

MAX_STATEMENT_BYTES = 2**24


@dataclass(frozen=True)
class Precedence:
    """Of two results from one source, that of the source's present bytes is newer. Of any others, the later job's."""

    database: Database
    claim: ClaimedJob
    record: ProvenanceRecord

    def check(self, replaced: Iterable[PublishTarget]) -> None:
        """Raise unless the job's result is newer than these files, which it would replace or remove."""
        replaced = [target for target in replaced if target.role != "companion" and target.has_fixed_name]
        for target in replaced:
            self._check_in_place(target)
        for earlier in {target.earlier.job_id: target.earlier for target in replaced if target.earlier}.values():
            if not self._is_newer_than(earlier):
                raise self._superseded(earlier.job_id)
        if any(not (target.earlier and target.earlier.has_etag_of(target.found)) for target in replaced):
            self._check_statement({target.earlier.job_id for target in replaced if target.earlier})

    def _check_in_place(self, target: PublishTarget) -> None:
        """A job whose destination is its source must not replace a version that it has not read."""
        read, source = self.record.source_files[0], Uri.parse(self.record.source_uri)
        is_source = source_for(source).resolve(source) == store_for(target.uri).resolve(target.uri)
        if is_source and target.found and target.found.etag != read.etag and not self.claim.source_version_id:
            raise SourceChanged(source)

    def _is_newer_than(self, earlier: PublishedFile) -> bool:
        if earlier.source == str(self.claim.source) and self._both_wanted_the_newest(earlier):
            with self.database.read() as connection:
                theirs = read_record(connection, earlier.job_id)
            if theirs.source_digest != self.record.source_digest:
                if self._are_current(self.record.source_files):
                    return True
                if self._are_current(theirs.source_files):
                    return False
                if not self.claim.source_version_id:
                    if earlier.finished_at > self.claim.started_at:
                        raise SourceChanged(self.claim.source)  # which of the two read first cannot be told
                    return True
        return earlier.job_number <= self.claim.number

    def _both_wanted_the_newest(self, earlier: PublishedFile) -> bool:
        """A caller who names a version may be rolling back. An event names one too, but events come in any order."""
        versions = {self.claim.job_id: self.claim.source_version_id, earlier.job_id: earlier.source_version_id}
        with self.database.read() as connection:
            return all(not version or trigger_of_job(connection, job_id) for job_id, version in versions.items())

    def _are_current(self, files: Sequence[FetchedFile]) -> bool:
        """The graph is looked for under the job's own source, which may be a branch or an alias that has moved."""
        places = {file.uri: (Uri.parse(file.uri), file.etag) for file in files}
        places[files[0].uri] = self.claim.source, files[0].etag
        with suppress(SourceNotFound):
            pins = ((source_for(uri).pin(uri), read, etag) for read, (uri, etag) in places.items())
            return all((str(now.uri), now.etag) == (read, etag) for now, read, etag in pins)
        return False

    def _check_statement(self, known_job_ids: set[str]) -> None:
        """A database that was restored from a backup does not know the results since. Their statements tell."""
        uri = statement_uri(self.claim.destination)
        stored = store_for(uri).stat(uri)
        if stored is None or stored.size > MAX_STATEMENT_BYTES:
            return
        with suppress(ValueError, LookupError, TypeError, RecursionError):  # anyone may have written it
            run = json.loads(b"".join(store_for(uri).read(stored)))["predicate"]["runDetails"]["metadata"]
            is_unknown = run["invocationId"] not in {self.claim.job_id, *known_job_ids}
            if is_unknown and datetime.fromisoformat(run["startedOn"]) > self.claim.created_at:
                raise self._superseded(str(run["invocationId"])[:64])

    def _superseded(self, job_id: str) -> Superseded:
        return Superseded(
            f"{self.claim.destination} holds a newer result, of the job {job_id}. "
            "To replace it all the same, submit a new job.",
            details={"newer_job": job_id},
        )
