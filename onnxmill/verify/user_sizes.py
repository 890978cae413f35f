"""Tells a model that the user's own sizes keep from running, from one for which no inputs were found."""

from dataclasses import replace

from onnx import TensorProto

from onnxmill.graph.protos import declared_dims
from onnxmill.verify.baseline import run_source
from onnxmill.verify.failure import failure
from onnxmill.verify.history import Segment
from onnxmill.verify.inputs.roles import Roles
from onnxmill.verify.inputs.search import NoTrial
from onnxmill.verify.inputs.user_inputs import UserInputs
from onnxmill.verify.runtime import RunFailed
from onnxmill.verify.scope import Scope
from onnxmill.verify.snapshot import Snapshot

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)


def check_user_sizes(source: Snapshot, result: Scope, segment: Segment, given: UserInputs, cause: NoTrial) -> None:
    """Raise `VerificationFailed` if the sizes that the pipeline gave are why the source ran on no input."""
    if segment.narrowed and (_leaves_no_choice(result) or _runs_at_other_sizes(source, result, segment, given)):
        raise failure(
            f"At the sizes that the pipeline gives it, the model runs on no input that was tried ({cause}). "
            "Give other sizes or, if these are right, inputs that suit them in verify.samples or verify.inputs.",
            segment.last(lambda claim: claim.domain.fixed or claim.domain.narrowed),
        )


def _leaves_no_choice(result: Scope) -> bool:
    """Say whether every size is settled, and the inputs are floats that no value could make right or wrong."""
    roles = Roles(result)
    for name in result.inputs:
        kind = result.declared[name]
        dims, is_float = declared_dims(kind), kind.tensor_type.elem_type in _FLOATS
        if (
            dims is None
            or not all(isinstance(dim, int) for dim in dims)
            or not is_float
            or roles.of(name).decides_sizes
        ):
            return False
    return True


def _runs_at_other_sizes(source: Snapshot, result: Scope, segment: Segment, given: UserInputs) -> bool:
    try:
        run_source(source, result, replace(segment, input_dims={}, fixed={}, narrowed={}), given)
    except (NoTrial, RunFailed):
        return False
    return True
