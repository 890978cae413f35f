"""The `numeric` level for an edit: the source's nodes are all as they were, and those around them do as claimed."""

from collections.abc import Sequence
from dataclasses import replace

from onnxmill.core.claims import Frozen
from onnxmill.core.evidence import Verification
from onnxmill.verify.edits.chains import verify_merge, verify_split
from onnxmill.verify.edits.inputs import verify_inputs
from onnxmill.verify.edits.interface import inner_names, renamed
from onnxmill.verify.edits.outputs import source_values, verify_outputs
from onnxmill.verify.edits.runs import ADVICE, with_one_seed
from onnxmill.verify.failure import failure
from onnxmill.verify.graph_diff import GraphDiff
from onnxmill.verify.history import Attribution, Segment
from onnxmill.verify.inputs.search import NoTrial
from onnxmill.verify.inputs.user_inputs import UserInputs
from onnxmill.verify.runtime import RunFailed
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot


def verify_edit(
    source: Snapshot, result: Snapshot, step: Attribution, given: UserInputs, spare_bytes: int
) -> Verification:
    claim = step.claim
    if claim.encode and claim.decode:
        raise failure("A step that works on the interface may edit inputs or outputs, but not both at once.", step)
    if (needed := max(source.weights_bytes, result.weights_bytes)) > spare_bytes:
        return _short_of_memory(f"its weights take {needed:,} bytes, and {spare_bytes:,} are free")
    try:
        if claim.wiring and not claim.wiring.is_split:
            return verify_merge(source, result, step, claim.wiring, given)
        _check_body(source, result, step, source_values(source, claim))
        if claim.wiring:
            return verify_split(source, result, step, claim.wiring, given)
        return (verify_inputs if claim.encode else verify_outputs)(source, result, step, given)
    except NoTrial as error:
        return Verification(level="structure", reason=f"The source ran on no input tried ({error}). {ADVICE}")
    except RunFailed as error:
        if error.out_of_memory:
            return _short_of_memory(str(error))
        return Verification(level="structure", reason=f"onnxruntime cannot run the source: {error}.")


def _check_body(source: Snapshot, result: Snapshot, step: Attribution, values: Sequence[str]) -> None:
    """Fail unless the result computes these values with the source's own nodes and weights, in every branch."""
    names = inner_names(step.claim)
    outputs = [names.get(name, name) for name in values]
    before, after = Scope.main(with_one_seed(renamed(source, names))), Scope.main(with_one_seed(result))
    filled = [name for name, edit in step.claim.encode.items() if isinstance(edit, Frozen) and edit.value is not None]
    fed = dict.fromkeys([*before.inputs, *filled])
    before = replace(before, inputs=list(fed), outputs=outputs)
    nodes = [node for node in after.nodes if fed.keys().isdisjoint(node.output)]
    after = replace(after, nodes=nodes, inputs=list(fed), outputs=outputs)
    pairs = list(zip(outputs, outputs, strict=True))
    for changes in GraphDiff(before, after, Segment({}), {}, outputs=pairs).within():
        for name in (*changes.altered_weights, *(region.result_name for region in changes.regions)):
            raise failure(f"{name!r} is no longer made as the source made it.", step, tensor=name)


def _short_of_memory(detail: str) -> Verification:
    reason = f"The source is too large to run in the memory at hand: {detail}."
    return Verification(level="structure", reason=reason, short_of_memory=True)
