"""Finds the nodes that half precision would break, by their kind, their constants, and the values that they meet."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.walk import all_graphs, all_nodes, defined_values
from onnxmill.steps.cast.typing_rules import TAKES_ANY_TYPE, Types
from onnxmill.verify.comparison import Array
from onnxmill.verify.running import Feed, inner_values
from onnxmill.verify.snapshot import Snapshot

LARGEST = 65504.0
SMALLEST_NORMAL = 2.0**-14
MASK = 2.0**14
"""Far enough from 0 to silence a Softmax, and near enough that a sum of three masks is finite."""
HEAVY = frozenset({"Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN"})

_HEADROOM = 2
"""Other inputs will give larger values than the samples did."""
_REACH = 8
"""How many nodes a hazard is followed through."""
SMALL_CONSTANT = 1024


def _operators(names: str) -> frozenset[str]:
    return frozenset(names.split())


_MOVERS = _operators(
    "Cast CastLike Concat Expand Flatten Gather Identity Pad Reshape ScatterND Slice Squeeze Tile Transpose Trilu "
    "Unsqueeze Where"
)
_ARITHMETIC = _operators("Add Max Min Mul Neg Sub")
_LONG_SUMS = _operators("CumSum ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceProd ReduceSum ReduceSumSquare")
_KEEPS_THE_RANGE = _MOVERS | _operators("Add Clip Max Pow Reciprocal ReduceMean ReduceSum Sqrt Sub")
_NEEDS_EVERY_DIGIT = _operators("Ceil Cos Floor Mod Range Round Sin")
_SILENCED_BY_MASKS = _operators("Attention MultiHeadAttention Softmax")


def constant_of(value: ir.Value, model: ir.Model) -> ir.TensorProtocol | None:
    """Return a stored constant, or the one element of which a ConstantOfShape is made."""
    node = value.producer()
    if node is not None and node.op_type == "ConstantOfShape" and "value" in node.attributes:
        return node.attributes["value"].as_tensor()
    return stored_constant(value, model)


def peak(array: Array) -> float:
    """Return the largest finite magnitude."""
    largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return largest if np.isfinite(largest) else peak(array[np.isfinite(array)])


def constant_peaks(model: ir.Model, types: Types) -> dict[ir.Value, float]:
    values = (value for graph in all_graphs(model) for value in defined_values(graph))
    return {
        value: peak(tensor.numpy())
        for value in values
        if value in types and types[value].is_floating_point() and (tensor := constant_of(value, model)) is not None
    }


def is_mask(constant: ir.Value, types: Types) -> bool:
    """Say whether the constant's only work is to silence elements of a Softmax."""
    flow, pending, readers = {constant}, [constant], set()
    while pending:
        value = pending.pop()
        if value.is_graph_output():
            return False
        for node in value.consumers():
            readers.add(node)
            output = node.outputs[0]
            is_float = output in types and types[output].is_floating_point()
            if node.op_type in _MOVERS | _ARITHMETIC and is_float and output not in flow:
                flow.add(output)
                pending.append(output)

    def is_blind_to_its_size(node: ir.Node) -> bool:
        if node.op_type == "Equal":
            return flow.issuperset(node.inputs)
        is_test = node.op_type == "Cast" and types.get(node.outputs[0]) is ir.DataType.BOOL
        return is_test or node.op_type in {*_SILENCED_BY_MASKS, "Shape"} or node.outputs[0] in flow

    return all(map(is_blind_to_its_size, readers)) and any(node.op_type in _SILENCED_BY_MASKS for node in readers)


def by_rule(model: ir.Model, types: Types, peaks: dict[ir.Value, float] | None) -> dict[ir.Node, str]:
    """Return why each such node stays float32. `peaks` is None for bfloat16, which has the range of float32."""
    found: dict[ir.Node, str] = {}

    def keep(nodes: Iterable[ir.Node], reason: str) -> None:
        for node in nodes:
            found.setdefault(node, reason)

    for value, largest in (peaks or {}).items():
        maker = [node] if (node := value.producer()) is not None else []
        if largest > LARGEST:
            keep([*maker, *value.consumers()], "as it would overflow")
        elif 0 < largest < SMALLEST_NORMAL:
            keep([*maker, *_downstream(value.consumers())], "as a small constant would underflow")
    for node in all_nodes(model):
        if node.op_type in _LONG_SUMS:
            keep([node] if peaks is None else _downstream([node]), "as it would lose a long sum")
        elif peaks is not None and (node.op_type == "Exp" or _is_summed_square(node)):
            keep(_downstream([node]), "as it could overflow")
        if node.op_type in _NEEDS_EVERY_DIGIT or _makes_integers(node, types):
            keep([node, *_upstream(node.inputs, model, types)], "as positions and sizes need every digit")
        elif node.op_type in ("Resize", "Upsample"):
            keep(_upstream(node.inputs[1:], model, types), "as positions and sizes need every digit")
    return found


def by_measure(model: Snapshot, feeds: Sequence[Feed], values: Iterable[ir.Value]) -> dict[ir.Node, str]:
    """Return the nodes that make or read values outside the range of float16, on these inputs."""
    by_name = {value.name or "": value for value in values}
    peaks = dict.fromkeys(by_name, 0.0)
    for name, array in inner_values(model, feeds, by_name):
        peaks[name] = max(peaks[name], peak(array))
    found: dict[ir.Node, str] = {}
    for name, largest in peaks.items():
        if largest > LARGEST / _HEADROOM or 0 < largest < SMALLEST_NORMAL:
            nodes = filter(None, [by_name[name].producer(), *by_name[name].consumers()])
            found |= dict.fromkeys(nodes, f"as it would {'overflow' if largest > 1 else 'underflow'}")
    return found


def _is_summed_square(node: ir.Node) -> bool:
    """As in a normalization that is written out. The square of 256 already overflows."""
    is_square = node.op_type == "Pow" or (node.op_type == "Mul" and node.inputs[0] is node.inputs[1])
    return is_square and any(reader.op_type in ("ReduceMean", "ReduceSum") for reader in node.outputs[0].consumers())


def _makes_integers(node: ir.Node, types: Types) -> bool:
    return node.op_type == "Cast" and node.outputs[0] in types and types[node.outputs[0]].is_integer()


def _downstream(nodes: Iterable[ir.Node]) -> Iterator[ir.Node]:
    """Yield these nodes, and those that read what they make until one brings it back into range, as a Div does."""
    level = list(nodes)
    for depth in range(_REACH):
        yield from level
        passing = [node for node in level if not depth or node.op_type in _KEEPS_THE_RANGE]
        readers = (reader for node in passing for reader in node.outputs[0].consumers())
        level = [node for node in dict.fromkeys(readers) if node.op_type not in HEAVY | TAKES_ANY_TYPE]


def _upstream(values: Iterable[ir.Value | None], model: ir.Model, types: Types) -> Iterator[ir.Node]:
    """Yield the float arithmetic behind these values, back to a layer with weights."""
    for _ in range(_REACH):
        floats = (value for value in values if value is not None and value in types)
        makers = dict.fromkeys(value.producer() for value in floats if types[value].is_floating_point())
        level = [node for node in makers if node is not None and not has_weights(node, model)]
        yield from level
        values = [value for node in level for value in node.inputs]


def has_weights(node: ir.Node, model: ir.Model) -> bool:
    tensors = (stored_constant(value, model) for value in node.inputs if value is not None)
    least = 1 if node.op_type in ("Conv", "ConvTranspose") else SMALL_CONSTANT
    return any(tensor is not None and tensor.size > least and tensor.dtype.is_floating_point() for tensor in tensors)
