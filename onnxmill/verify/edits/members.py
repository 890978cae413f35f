"""The models that a merged or split one is made of."""

from collections.abc import Iterator
from pathlib import Path

from onnxmill.core.claims import Claim, Member
from onnxmill.graph.protos import names_within
from onnxmill.verify.history import Segment
from onnxmill.verify.snapshot import Snapshot


def snapshot_of(member: Member, source: Snapshot) -> Snapshot:
    if member.model is None:
        return source
    return Snapshot.as_saved(member.model) if isinstance(member.model, Path) else Snapshot.of(member.model)


def conversions(source: Snapshot, segment: Segment) -> Iterator[tuple[Snapshot, Snapshot, Segment]]:
    """Yield a segment for each model that a merge took to another opset, to be checked as any conversion is."""
    if segment.edit is None or segment.edit.claim.wiring is None:
        return
    step = segment.edit._replace(claim=Claim(edits="opset"))
    for member in segment.edit.claim.wiring.members:
        if member.converted is not None:
            before, after = snapshot_of(member, source), Snapshot.of(member.converted)
            names = names_within(after.proto.graph)
            own = Segment({name: name for name in names}, stop=step.position, is_nested=True, steps=[step])
            own.takes_samples = segment.takes_samples and member.model is None
            own.makers = dict.fromkeys(names, step)
            yield before, after, own
