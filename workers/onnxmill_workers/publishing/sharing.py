"""The rules for copied files. No graph names them, so every model in a folder is taken to need them."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from onnxmill.core.manifest import ModelFile
from onnxmill.files.selection import is_companion
from onnxmill_service.database.connections import Database
from onnxmill_service.errors import DestinationExists
from onnxmill_service.jobs.published import awaited_from, models_from_elsewhere, published_at
from onnxmill_service.provenance.records import ProvenanceRecord
from onnxmill_service.scheduling.claiming import ClaimedJob
from onnxmill_service.uris import Uri
from onnxmill_workers.stored_folders import StoredFolder

REMEDY = "Give each model a folder of its own, or narrow `copy`."


@dataclass(frozen=True)
class FolderSharing:
    """Models that come from one folder share its files, as an encoder and a decoder do. Any other is a stranger."""

    database: Database
    claim: ClaimedJob
    record: ProvenanceRecord
    folder: StoredFolder
    members: Collection[str]

    @property
    def _origin(self) -> Uri:
        return Uri.parse(self.record.source_uri).parent

    def check_replacing(self, name: str) -> None:
        if stranger := self.stranger_beside(name):
            raise DestinationExists(
                f"{self.folder.describe(name)} holds other bytes, and the model {stranger} may need them. {REMEDY}"
            )

    def stranger_beside(self, name: str) -> Uri | None:
        others = self.folder.others(["", posixpath.dirname(name)], self.members)
        models = [self.folder.uri / other for other in others if self.folder.is_model(other)]
        with self.database.read() as connection:
            published = published_at(connection, models).values()
        kin = {file.uri for file in published if Uri.parse(file.source_uri).parent == self._origin}
        return next(self._not_awaited(model for model in models if model not in kin), None)

    def check_agreement(self) -> None:
        """A model must not come to lie beside a file that its `copy` asks for, and that came with another model."""
        with self.database.read() as connection:
            neighbours = models_from_elsewhere(connection, self.folder.uri, self._origin)
        for neighbour in neighbours:
            if neighbour.uri.name in self.members or neighbour.destination == str(self.claim.destination):
                continue
            stems = _stems(self.record.source_uri, self.claim.destination), _stems(neighbour.source_uri, neighbour.uri)
            ours = _asked_for(self.record.copied_files, neighbour.copy_globs, stems[0] - stems[1])
            theirs = _asked_for(neighbour.copied_files, self.claim.options.copy_globs, stems[1] - stems[0])
            disputed = sorted(ours - theirs) or [name for name in sorted(theirs - ours) if self.folder.head(name)]
            disputed = [name for name in disputed if not self._is_in_both(name, neighbour.copied_files)]
            if disputed and self.folder.head(neighbour.uri.name) and any(self._not_awaited([neighbour.uri])):
                raise DestinationExists(
                    f"Only one of {self.claim.destination} and {neighbour.uri} comes with {disputed[0]!r}, "
                    f"and in one folder the other would seem to. {REMEDY}"
                )

    def _is_in_both(self, name: str, theirs: Iterable[ModelFile]) -> bool:
        return all(name in {file.name for file in files} for files in (self.record.copied_files, theirs))

    def _not_awaited(self, models: Iterable[Uri]) -> Iterator[Uri]:
        """Leave out those that are about to be replaced by models from this job's own folder."""
        for model in models:
            with self.database.read() as connection:
                sources = awaited_from(connection, model, self.claim.batch_id)
            if not {source.parent for source in sources} & {self._origin, self.claim.source.parent}:
                yield model


def _stems(*uris: object) -> set[str]:
    return {PurePosixPath(str(uri)).stem for uri in uris}


def _asked_for(files: Iterable[ModelFile], globs: Sequence[str], own_stems: set[str]) -> set[str]:
    """A file that is named after its model, as `bert.labels` is, cannot be taken for another's."""
    names = (file.name for file in files if is_companion(file.name, globs))
    return {name for name in names if not posixpath.basename(name).startswith(tuple(own_stems))}
