"""Decides what publishing a result replaces and removes, or refuses it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnxmill.files.ownership import Ownership
from onnxmill.files.selection import is_companion
from onnxmill_service.errors import DestinationExists
from onnxmill_service.provenance.queries import read_record
from onnxmill_service.provenance.records import FileSet, ProvenanceRecord
from onnxmill_service.scheduling.claiming import ClaimedJob
from onnxmill_service.stores.registry import source_for, store_for
from onnxmill_service.uris import Uri
from onnxmill_workers.publishing.precedence import Precedence
from onnxmill_workers.publishing.sharing import FolderSharing
from onnxmill_workers.publishing.targets import PublishTarget, TargetFinder
from onnxmill_workers.stored_folders import StoredFolder


class PublishPlan(NamedTuple):
    targets: list[PublishTarget]
    """In the order of writing, which ends with the destination."""
    leftovers: list[PublishTarget]
    """Files of the destination's last result that would be taken for a part of this one."""


@dataclass(frozen=True)
class PublishPlanner:
    claim: ClaimedJob
    record: ProvenanceRecord
    finder: TargetFinder
    folder: StoredFolder

    def plan(self) -> PublishPlan:
        database, files = self.finder.database, self.record.file_set
        targets = self.finder.look(files)
        if not (changing := [target for target in targets if not target.done]):
            return PublishPlan(targets, [])
        clashing = [target for target in reversed(changing) if target.clashes]
        if clashing and not self.claim.options.overwrite:
            raise DestinationExists(
                f"{clashing[0].uri} holds other bytes. Choose another destination, or set overwrite."
            )
        inputs, leftovers = self._inputs(), self._leftovers(targets) if self.claim.options.overwrite else []
        leftovers = [target for target in leftovers if self.folder.identity(target.file.name) not in inputs]
        old_graphs = [target for target in leftovers if target.role == "graph"]

        members = {target.file.name for target in (*targets, *old_graphs)}
        vouched = {*self.claim.owned_names, *(target.file.name for target in clashing if self._is_ours(target))}
        ownership = Ownership(self.folder, [file.name for file in files.graphs], members, inputs, vouched)
        if harm := ownership.find_harm(target.change for target in reversed(changing)):
            raise DestinationExists(harm)
        Precedence(database, self.claim, self.record).check([*clashing, *old_graphs])

        sharing = FolderSharing(database, self.claim, self.record, self.folder, members)
        for target in clashing:
            if target.role == "companion" and target.has_fixed_name:
                sharing.check_replacing(target.file.name)
        if self.claim.options.copy_globs and self.folder.uri != Uri.parse(self.record.source_uri).parent:
            sharing.check_agreement()

        def is_unneeded(name: str) -> bool:
            return not (self.folder.is_model(name) or ownership.dependant_of(name) or sharing.stranger_beside(name))

        return PublishPlan(targets, [old for old in leftovers if old.role == "graph" or is_unneeded(old.file.name)])

    def _inputs(self) -> Collection[Uri]:
        """A job may replace its source's graph file on purpose, and no other file that it read.

        Two files cannot be replaced in one step, so a crash between a source's weights and its graph would destroy it.
        """
        read = [Uri.parse(file.uri) for file in self.record.input_files]
        graph, *others = (source_for(uri).resolve(uri) for uri in read)
        return others if graph == self.folder.identity(self.claim.destination.name) else [graph, *others]

    def _is_ours(self, target: PublishTarget) -> bool:
        """Tell whether a job put the file there for this destination, or for a companion, as a mere copy."""
        earlier, found = target.earlier, target.found
        if earlier is None or found is None or earlier.role != target.role:
            return False
        if target.role != "companion" and earlier.destination != str(self.claim.destination):
            return False
        # An edited graph or copy is repaired. Edited weights need a graph that names them.
        return target.role != "weights" or earlier.has_etag_of(found) or store_for(found.uri).holds(found, earlier.file)

    def _leftovers(self, targets: Sequence[PublishTarget]) -> list[PublishTarget]:
        last, destination = targets[-1].earlier, str(self.claim.destination)
        if last is None or last.role != "graph" or last.destination != destination:
            return []
        with self.finder.database.read() as connection:
            then = read_record(connection, last.job_id)
        names = {target.file.name for target in targets}
        graphs = [file for file in then.file_set.graphs if file.name not in names]
        companions = [file for file in then.copied_files if is_companion(file.name, self.claim.options.copy_globs)]
        if Uri.parse(then.source_uri).parent == self.folder.uri:
            companions = []  # they were the source's own files, and no copies
        old = self.finder.look(FileSet(graphs, [], [file for file in companions if file.name not in names]))
        intact = (target for target in old if target.done and target.earlier and target.earlier.role == target.role)
        return [t for t in intact if t.role == "companion" or (t.earlier and t.earlier.destination == destination)]
