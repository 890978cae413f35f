"""The `structure` level: the interface is kept, and the checker finds nothing new."""

from collections.abc import Sequence
from functools import reduce

import onnx

from onnxmill.core.errors import listing
from onnxmill.graph.protos import names_within, rename_graph, required_inputs, tensor_type
from onnxmill.verify import checker
from onnxmill.verify.edits.interface import check_edited_structure, retyped
from onnxmill.verify.failure import failure
from onnxmill.verify.history import Segment
from onnxmill.verify.snapshot import Snapshot


def aligned(source: Snapshot, result: Snapshot, segment: Segment) -> Snapshot:
    """Return the source under the result's names, so that a name which both have stands for one value."""
    if segment.is_interface_only:
        return source
    if segment.edit:
        source = retyped(source, segment.edit.claim)
    names = {first: name for first, name in segment.survivors.items() if first != name}
    for name in (value.name for value in source.proto.graph.input if value.name not in segment.survivors):
        # An input that was renamed and then cut off is still fed, from samples that have followed the rename.
        latest = reduce(lambda old, step: step.claim.renames.tensors.get(old, old), segment.steps, name)
        names |= {name: latest} if latest != name and latest not in names_within(result.proto.graph) else {}
    reused = (names_within(source.proto.graph) - segment.survivors.keys()) & names_within(result.proto.graph)
    names |= {name: f"{name} (removed)" for name in reused if segment.steps}
    if not names:
        return source
    renamed = source.copy()
    rename_graph(renamed.proto.graph, lambda name: names.get(name, name))
    return renamed


def check_structure(source: Snapshot, result: Snapshot, segment: Segment) -> None:
    """Raise `VerificationFailed` unless the result is as sound as its source, which is `aligned` with it."""
    if segment.edit and segment.is_interface_only:
        check_edited_structure(source, result, segment.edit)
        return
    if not segment.is_cut:
        _check_interface("inputs", required_inputs(source.proto.graph), required_inputs(result.proto.graph), segment)
        _check_interface("outputs", source.proto.graph.output, result.proto.graph.output, segment)
    if checker.passes(result) or (complaint := checker.new_complaint(source, result)) is None:
        return
    culprit = (
        segment.makers.get(complaint.tensor) or segment.rewired.get(complaint.tensor) or segment.last_to_edit("opset")
    )
    place = f" at {complaint.tensor!r}" if complaint.tensor else ""
    problem = f"The checker finds an error{place} that the source lacked: {complaint.message.rstrip('.')}."
    raise failure(problem, culprit, tensor=complaint.tensor or None)


def _check_interface(
    side: str, before: Sequence[onnx.ValueInfoProto], after: Sequence[onnx.ValueInfoProto], segment: Segment
) -> None:
    old_names, new_names = [value.name for value in before], [value.name for value in after]
    if old_names != new_names:
        problem = f"The {side} were {listing(map(repr, old_names))} and are now {listing(map(repr, new_names))}."
        raise failure(problem, segment.last())
    for old, new in zip(before, after, strict=True):
        # An output's declared type may be a stale one that a step has put right. Running shows the real one.
        if side == "inputs" and tensor_type(old.type).elem_type != tensor_type(new.type).elem_type:
            raise failure(f"The input {old.name!r} has another element type now.", segment.last(), tensor=old.name)
