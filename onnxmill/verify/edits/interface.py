"""The `structure` level for an edit: the interface is the one that was claimed, and the checker finds nothing new."""

from collections.abc import Mapping, Sequence

import onnx

from onnxmill.core.claims import Claim, Frozen, NewOutput, Recoding, Wiring
from onnxmill.core.errors import listing
from onnxmill.graph.protos import declared_dims, rename_graph, required_inputs, stored_names, tensor_type
from onnxmill.verify import checker
from onnxmill.verify.edits.arrays import permuted
from onnxmill.verify.edits.members import snapshot_of
from onnxmill.verify.failure import failure
from onnxmill.verify.history import Attribution
from onnxmill.verify.snapshot import Snapshot


def recodings(claim: Claim) -> dict[str, Recoding]:
    edits = {name: edit.recoding if isinstance(edit, NewOutput) else edit for name, edit in claim.decode.items()}
    return {name: edit for name, edit in (*claim.encode.items(), *edits.items()) if isinstance(edit, Recoding)}


def inner_names(claim: Claim) -> dict[str, str]:
    """Return the new name of each value that gave up its own to an input or output in another form."""
    return {name: recoding.inner for name, recoding in recodings(claim).items() if recoding.inner}


def renamed(model: Snapshot, names: Mapping[str, str]) -> Snapshot:
    model = model.copy()
    rename_graph(model.proto.graph, lambda name: names.get(name, name))
    return model


def retyped(source: Snapshot, claim: Claim) -> Snapshot:
    """Return the source between casts, so that it has the result's types, and under any opset that was assumed."""
    names = {name: f"{name} (as it was)" for name in recodings(claim)}
    source = renamed(source, names)
    graph = source.proto.graph
    for imports in (source.proto.opset_import, *(function.opset_import for function in source.proto.functions)):
        for opset in imports:
            opset.version = opset.version if opset.domain else claim.assumed_opset or opset.version
    for name, recoding in recodings(claim).items():
        old, new = map(onnx.helper.np_dtype_to_tensor_dtype, (recoding.old, recoding.new))
        if name in claim.encode:
            graph.node.insert(0, onnx.helper.make_node("Cast", [name], [names[name]], to=old))
        else:
            graph.node.append(onnx.helper.make_node("Cast", [names[name]], [name], to=new))
        for value in (*graph.input, *graph.output):
            if value.name == names[name]:
                value.name, value.type.tensor_type.elem_type = name, new
    return source


def check_edited_structure(source: Snapshot, result: Snapshot, step: Attribution) -> None:
    wiring = step.claim.wiring
    if wiring is None or wiring.is_split:
        _check_interface(source.proto.graph, result.proto.graph, step)
        _check_soundness([renamed(source, inner_names(step.claim))], result, step)
    if wiring is not None:
        members = [snapshot_of(member, source) for member in wiring.members]
        _check_wires(wiring, members, result.proto.graph, step)
        for made in members if wiring.is_split else [result]:
            _check_soundness([source] if wiring.is_split else members, made, step, names_hold=False)


def _check_interface(before: onnx.GraphProto, after: onnx.GraphProto, step: Attribution) -> None:
    encode, decode = step.claim.encode, step.claim.decode
    inputs = [value for value in required_inputs(before) if not isinstance(encode.get(value.name), Frozen)]
    _check_names("inputs", [value.name for value in inputs], required_inputs(after), step)
    kept = [value.name for value in before.output if decode.get(value.name, value) is not None]
    added = [name for name, edit in decode.items() if isinstance(edit, NewOutput)]
    _check_names("outputs", kept + added, after.output, step)
    for value in after.input:
        if isinstance(encode.get(value.name), Frozen):
            raise failure(f"The input {value.name!r} was to be frozen, and can still be fed.", step, tensor=value.name)
    for old, new in zip(inputs, required_inputs(after), strict=True):
        element, dims = tensor_type(old.type).elem_type, declared_dims(old.type)
        if isinstance(recoding := encode.get(old.name), Recoding):
            element = onnx.helper.np_dtype_to_tensor_dtype(recoding.new)
            dims = dims and permuted(dims, recoding)
        if tensor_type(new.type).elem_type != element or dims not in (None, declared_dims(new.type)):
            shown = onnx.helper.printable_type(new.type)
            raise failure(f"The input {old.name!r} is declared as {shown}, against the claim.", step, tensor=old.name)


def _check_names(side: str, wanted: list[str], found: Sequence[onnx.ValueInfoProto], step: Attribution) -> None:
    if (names := [value.name for value in found]) != wanted:
        raise failure(f"The {side} should be {listing(map(repr, wanted))}, and are {listing(map(repr, names))}.", step)


def _check_wires(wiring: Wiring, members: list[Snapshot], whole: onnx.GraphProto, step: Attribution) -> None:
    """Each member's inputs are the whole's or an earlier member's outputs, of the same type."""
    _check_names("outputs", list(wiring.outputs), whole.output, step)
    types = {value.name: tensor_type(value.type).elem_type for value in whole.input}
    unread = {value.name for value in required_inputs(whole)}
    for member, model in zip(wiring.members, members, strict=True):
        for value in required_inputs(model.proto.graph):
            wire = member.wires.get(value.name, value.name)
            if wire not in types or len({types[wire], tensor_type(value.type).elem_type} - {0}) > 1:
                raise failure(f"Nothing gives {member.name} its input {value.name!r}, in its type.", step, tensor=wire)
            unread.discard(wire)
        for value in model.proto.graph.output:
            types[member.wires.get(value.name, value.name)] = tensor_type(value.type).elem_type
    for name in wiring.outputs:
        if name not in types and name not in stored_names(whole):
            raise failure(f"None of the models gives the output {name!r}.", step, tensor=name)
    if unread and not wiring.is_split:
        raise failure(f"Neither model has the input {min(unread)!r}.", step, tensor=min(unread))


def _check_soundness(origins: list[Snapshot], result: Snapshot, step: Attribution, *, names_hold: bool = True) -> None:
    """Where errors of the origins cannot be found again by name, only faults of wiring are sure to be new."""
    if checker.passes(result) or (complaint := checker.new_complaint(origins[0], result)) is None:
        return
    if names_hold or complaint.kind in ("undefined", "twice") or all(map(checker.passes, origins)):
        place = f" at {complaint.tensor!r}" if complaint.tensor else ""
        problem = f"The checker finds an error{place} that the source lacked: {complaint.message.rstrip('.')}."
        raise failure(problem, step, tensor=complaint.tensor or None)
