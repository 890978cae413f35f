"""Carries map types through onnx_ir, which refuses them. Classifiers from scikit-learn return maps.

To the engines, a map is an opaque type whose name spells it out.
"""

import onnx
import onnx_ir as ir

from onnxmill.graph.protos import innermost

_DOMAIN = "onnxmill.map"


def hide(proto: onnx.TypeProto) -> None:
    """Replace a map in the type by its stand-in."""
    inner = innermost(proto)
    if inner.HasField("map_type"):
        inner.opaque_type.CopyFrom(onnx.TypeProto.Opaque(domain=_DOMAIN, name=inner.map_type.SerializeToString().hex()))


def restore(proto: onnx.TypeProto) -> None:
    inner = innermost(proto)
    if inner.opaque_type.domain == _DOMAIN:
        inner.map_type.ParseFromString(bytes.fromhex(inner.opaque_type.name))


def is_map(value_type: ir.TypeProtocol) -> bool:
    return isinstance(value_type, ir.OpaqueType) and value_type.domain == _DOMAIN


def holds_map(value_type: ir.TypeProtocol | None) -> bool:
    while isinstance(value_type, ir.SequenceType | ir.OptionalType):
        value_type = value_type.elem_type
    return value_type is not None and is_map(value_type)
