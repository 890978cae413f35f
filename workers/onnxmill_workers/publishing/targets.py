"""The files to publish, each with what is in its place now."""

from dataclasses import dataclass, field, replace

from onnxmill.core.manifest import ModelFile
from onnxmill.files.ownership import FileChange, FileRole, is_named_by_content
from onnxmill_service.database.connections import Database
from onnxmill_service.jobs.published import PublishedFile, published_at
from onnxmill_service.provenance.records import FileSet
from onnxmill_service.stores.contract import StoredFile
from onnxmill_service.stores.registry import store_for
from onnxmill_service.uris import Uri


@dataclass
class PublishTarget:
    file: ModelFile
    role: FileRole
    uri: Uri
    found: StoredFile | None
    done: bool
    """What was found has the file's bytes."""
    earlier: PublishedFile | None
    """What a job last published here, which may be gone."""
    is_written: bool = False

    @property
    def clashes(self) -> bool:
        return self.found is not None and not self.done

    @property
    def has_fixed_name(self) -> bool:
        return not is_named_by_content(self.file.name)

    @property
    def change(self) -> FileChange:
        return FileChange(self.file.name, self.role, self.clashes)


@dataclass(frozen=True)
class TargetFinder:
    """Looks at a destination's folder. However often it does, it reads no version of a file twice."""

    database: Database
    folder: Uri
    _verdicts: dict[tuple[StoredFile, str], bool] = field(default_factory=dict)

    def look(self, files: FileSet) -> list[PublishTarget]:
        """Return the targets in the order in which they are written."""
        places = [(file, role, self.folder / file.name) for file, role in files.in_order()]
        with self.database.read() as connection:
            earlier = published_at(connection, [uri for _, _, uri in places])
        return [self.look_at(file, role, earlier.get(uri)) for file, role, uri in places]

    def look_at(self, file: ModelFile, role: FileRole, earlier: PublishedFile | None) -> PublishTarget:
        uri = self.folder / file.name
        found = store_for(uri).stat(uri)
        return PublishTarget(file, role, uri, found, found is not None and self._holds(found, file, earlier), earlier)

    def look_at_written(self, target: PublishTarget) -> PublishTarget:
        """Learn the ETag of a file that was written a moment ago, without reading it back."""
        file, found = target.file, store_for(target.uri).stat(target.uri)
        if found and found.size == file.size and found.sha256 in (None, file.sha256):
            self._verdicts[found, file.sha256] = True
        return replace(target, found=found, done=found is not None and self._holds(found, file, None))

    def _holds(self, found: StoredFile, file: ModelFile, earlier: PublishedFile | None) -> bool:
        if earlier and earlier.has_etag_of(found):
            return earlier.sha256 == file.sha256
        if (found, file.sha256) not in self._verdicts:
            self._verdicts[found, file.sha256] = store_for(found.uri).holds(found, file)
        return self._verdicts[found, file.sha256]
