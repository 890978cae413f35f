"""Gives inputs and outputs a type that the profile allows, where the user has allowed that."""

import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.core.claims import Recoding
from onnxmill.decompose.moves import LOSSLESS
from onnxmill.graph.dtypes import DTYPES_BY_NAME
from onnxmill.graph.names import Names
from onnxmill.graph.origin import Origin, mark
from onnxmill.graph.walk import required_inputs
from onnxmill.profiles.spec import Profile

_ORIGIN = Origin("the new type of an input or output")
_STAND_INS = {
    DataType.INT64: (DataType.INT32,),
    DataType.DOUBLE: (DataType.FLOAT,),
    DataType.BOOL: (DataType.INT32, DataType.FLOAT),
}


def retype(model: ir.Model, profile: Profile) -> tuple[dict[str, Recoding], dict[str, Recoding]]:
    """Put a Cast behind each such input and before each such output, and return what became of each by name."""
    graph, names = model.graph, Names.of_values(model)
    encode, decode = dict[str, Recoding](), dict[str, Recoding]()
    for value in required_inputs(graph):
        if (old := value.dtype) is not None and (new := _stand_in(value, profile)) and not value.is_graph_output():
            inner = ir.Value(name=names.fresh(f"{value.name}/as_before"), type=ir.TensorType(old), shape=value.shape)
            value.replace_all_uses_with(inner)
            value.type = ir.TensorType(new)
            graph.insert_before(
                graph[0], _as_flags(value, inner, names) if old is DataType.BOOL else [_cast(value, inner)]
            )
            encode[value.name or ""] = Recoding(old=old.numpy(), new=new.numpy())
    for place, value in enumerate(list(graph.outputs)):
        if (old := value.dtype) is not None and (new := _stand_in(value, profile)) and value.producer() is not None:
            outer = ir.Value(name=value.name, type=ir.TensorType(new), shape=value.shape, doc_string=value.doc_string)
            value.name = names.fresh(f"{value.name}/as_before")
            graph.append(_cast(value, outer))
            graph.outputs[place] = outer
            decode[outer.name or ""] = Recoding(old=old.numpy(), new=new.numpy())
    return encode, decode


def _stand_in(value: ir.Value, profile: Profile) -> DataType | None:
    allowed = {DTYPES_BY_NAME[name] for name in profile.dtypes or ()}
    if value.dtype is None or not allowed or value.dtype in allowed or not isinstance(value.type, ir.TensorType):
        return None
    return next((dtype for dtype in _STAND_INS.get(value.dtype, ()) if dtype in allowed), None)


def _as_flags(numbers: ir.Value, flags: ir.Value, names: Names) -> list[ir.Node]:
    """Any number but 0 is true. Once it is 0 or 1, later nodes may use it as it is."""
    sign, size = (ir.Value(name=names.fresh(f"{numbers.name}/{role}")) for role in ("sign", "flag"))
    nodes = [ir.node("Sign", [numbers], outputs=[sign]), ir.node("Abs", [sign], outputs=[size]), _cast(size, flags)]
    nodes[-1].meta[LOSSLESS] = True
    return nodes


def _cast(source: ir.Value, result: ir.Value) -> ir.Node:
    node = ir.node("Cast", [source], {"to": int(result.dtype or 0)}, outputs=[result])
    mark(node, _ORIGIN)
    return node
