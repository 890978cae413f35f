"""The operators that models hold in the default domain, though the standard does not have them there.

Some were experimental up to opset 9, and onnxruntime added others. It runs all that have a schema here.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import onnx
from onnx.defs import OpSchema

from onnxmill.graph.schemas import Schema

_FLOATS = ["tensor(float16)", "tensor(float)", "tensor(double)", "tensor(bfloat16)"]
_WHOLE = [f"tensor({sign}int{bits})" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPES = {
    **dict.fromkeys("TUV", _FLOATS),
    "Any": [*_FLOATS, *_WHOLE, "tensor(bool)", "tensor(string)"],
    "Index": ["tensor(int32)", "tensor(int64)"],
}
_Kind = OpSchema.AttrType


class ForeignOperator(NamedTuple):
    attributes: Mapping[str, Any]
    """Each one's default, or its kind if it has none."""
    until: int | None = 10
    """The first opset at which the name is gone, or is the standard's."""
    inputs: str = "X:T"
    outputs: str = "Y:T"
    """Each as `name:type`, with a `?` if it is optional."""


_NORMALIZING = {"axis": -1, "epsilon": 1e-5, "stash_type": 1}
FOREIGN = {
    "Affine": ForeignOperator({"alpha": 1.0, "beta": 0.0}),
    "Crop": ForeignOperator({"border": _Kind.INTS, "scale": _Kind.INTS}),
    "DynamicSlice": ForeignOperator({}, inputs="data:Any starts:Index ends:Index axes:Index?", outputs="output:Any"),
    "ImageScaler": ForeignOperator({"bias": _Kind.FLOATS, "scale": 1.0}),
    "LayerNormalization": ForeignOperator(_NORMALIZING, 17, "X:T Scale:V B:V?", "Y:V Mean:U? InvStdDev:U?"),
    "MeanVarianceNormalization": ForeignOperator({"across_channels": 0, "normalize_variance": 1}, 9),
    "ParametricSoftplus": ForeignOperator({"alpha": _Kind.FLOAT, "beta": _Kind.FLOAT}),
    "Scale": ForeignOperator({"scale": 1.0}),
    "ScaledTanh": ForeignOperator({"alpha": _Kind.FLOAT, "beta": _Kind.FLOAT}),
    "SimplifiedLayerNormalization": ForeignOperator(_NORMALIZING, None, "X:T scale:V", "Y:V inv_std_var:U?"),
    "ThresholdedRelu": ForeignOperator({"alpha": 1.0}),
}


@functools.lru_cache(maxsize=1024)
def foreign_schema(op_type: str, opset: int) -> Schema | None:
    """Return the schema of a default-domain operator that onnxruntime has at this opset, and the standard does not."""
    operator = FOREIGN.get(op_type)
    if operator is None or (operator.until is not None and opset >= operator.until):
        return None
    inputs, outputs = (list(map(_parameter, each.split())) for each in (operator.inputs, operator.outputs))
    attributes = [
        OpSchema.Attribute(name, default, required=False)
        if isinstance(default, _Kind)
        else OpSchema.Attribute(name, onnx.helper.make_attribute(name, default))
        for name, default in operator.attributes.items()
    ]
    types = [(name, allowed, "") for name, allowed in _TYPES.items()]
    schema = OpSchema(op_type, "", 1, inputs=inputs, outputs=outputs, type_constraints=types, attributes=attributes)
    return Schema(schema, opset)


def _parameter(text: str) -> OpSchema.FormalParameter:
    name, _, type_name = text.removesuffix("?").partition(":")
    options = OpSchema.FormalParameterOption
    return OpSchema.FormalParameter(
        name, type_name, param_option=options.Optional if text.endswith("?") else options.Single
    )
