"""Rewrites a model so that onnxruntime's CPU rounds each float16 and bfloat16 value, as hardware with those types does.

It has few kernels for either. It computes float16 in float32 and then drops the casts between nodes, which hides
overflow, and it refuses bfloat16.
"""

import functools
from collections import ChainMap
from collections.abc import MutableMapping, Sequence

import onnx
from onnx import TensorProto
from onnx.helper import make_node

from onnxmill.graph.protos import all_scopes, attributes, bodies, opsets_of, tensor_type, value_infos
from onnxmill.verify.inlining import inline_functions

HALF_TYPES: dict[int, str] = {TensorProto.FLOAT16: "tensor(float16)", TensorProto.BFLOAT16: "tensor(bfloat16)"}

Halves = MutableMapping[str, int]
"""The element type of each value that has one of `HALF_TYPES`, and 0 for any other."""

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
_ONLY_MOVE = frozenset(
    "BitCast Concat ConcatFromSequence Constant ConstantOfShape Flatten Gather Identity If Loop Optional "  # noqa: SIM905
    "OptionalGetElement OptionalHasElement Reshape Scan SequenceAt SequenceConstruct SequenceEmpty SequenceErase "
    "SequenceInsert SequenceLength SequenceMap Shape Slice Split SplitToSequence Squeeze Transpose Unsqueeze".split()
)
"""They round nothing, and have kernels for both types."""
_OUTPUTS_OF_OTHER_TYPES = {
    "EmbedLayerNormalization": (1,),
    "QuantizeLinear": (0,),
    "SimplifiedLayerNormalization": (1,),
    "SkipLayerNormalization": (1, 2),
    "SkipSimplifiedLayerNormalization": (1, 2),
}
"""Of onnxruntime's own operators, whose other outputs have the type of their floating-point inputs."""


def half_types_in(model: onnx.ModelProto) -> set[int]:
    found: set[int] = set()
    for scope in all_scopes(model):
        found.update(tensor_type(value.type).elem_type for value in value_infos(scope))
        found.update(map(_stated_type, attributes(scope)))
        if isinstance(scope, onnx.GraphProto):
            found.update(_stored_types(scope).values())
    return found & HALF_TYPES.keys()


def round_each_value(model: onnx.ModelProto, *, emulate_bfloat16: bool = False) -> None:
    """With `emulate_bfloat16`, each node that computes in bfloat16 does so in float32, between casts."""
    inline_functions(model)
    _Rounder(opsets_of(model), emulate_bfloat16).rewrite(model.graph, {}, [])


class _Rounder:
    def __init__(self, opsets: dict[str, int], emulate_bfloat16: bool) -> None:
        self._opsets, self._emulate_bfloat16 = opsets, emulate_bfloat16
        self._names = 0

    def rewrite(self, graph: onnx.GraphProto, outer: Halves, input_types: Sequence[int]) -> list[int]:
        """Return the types of the graph's outputs."""
        declared = {value.name: value.type for value in value_infos(graph) if tensor_type(value.type).elem_type}
        own = dict(zip((value.name for value in graph.input), input_types, strict=False)) | _stored_types(graph)
        own |= {name: tensor_type(kind).elem_type for name, kind in declared.items()}
        halves = ChainMap({name: kind if kind in HALF_TYPES else 0 for name, kind in own.items()}, outer)
        rewritten = onnx.GraphProto()
        for node in graph.node:
            outputs = list(node.output)
            for name, kind in zip(outputs, self._output_types(node, halves), strict=False):
                if name and name not in declared:
                    halves[name] = kind
            only_moves = not node.domain and node.op_type in _ONLY_MOVE
            rewritten.node.extend([node] if only_moves else self._rounding(node, halves))
            # onnxruntime cannot infer the types of all the operators that it runs.
            for old, new in zip(outputs, node.output, strict=True):
                if new != old and old in declared:
                    kind_of_new = graph.value_info.add(name=new, type=declared[old]).type
                    if halves[old] == TensorProto.BFLOAT16:
                        kind_of_new.tensor_type.elem_type = TensorProto.FLOAT
        del graph.node[:]
        graph.node.extend(rewritten.node)
        return [halves.get(value.name, 0) for value in graph.output]

    def _rounding(self, node: onnx.NodeProto, halves: Halves) -> list[onnx.NodeProto]:
        before, after = [], []
        is_emulated = self._emulate_bfloat16 and node.op_type not in ("Cast", "CastLike")
        for index, name in enumerate(node.input if is_emulated else ()):
            if halves.get(name) == TensorProto.BFLOAT16:
                node.input[index] = self._new_name(name)
                before.append(make_node("Cast", [name], [node.input[index]], to=TensorProto.FLOAT))
        for attribute in node.attribute if is_emulated else ():
            if attribute.name in _TYPE_ATTRIBUTES and attribute.i == TensorProto.BFLOAT16:
                attribute.i = TensorProto.FLOAT
        for index, name in enumerate(node.output):
            if halves.get(name) == TensorProto.FLOAT16:
                # One Identity between two float32 kernels would be run in float32 as well. Two are left as they are.
                node.output[index], between = self._new_name(name), self._new_name(name)
                after += [
                    make_node("Identity", [node.output[index]], [between]),
                    make_node("Identity", [between], [name]),
                ]
            elif halves.get(name) == TensorProto.BFLOAT16 and is_emulated:
                node.output[index] = self._new_name(name)
                after.append(make_node("Cast", [node.output[index]], [name], to=TensorProto.BFLOAT16))
        return [*before, node, *after]

    def _new_name(self, name: str) -> str:
        self._names += 1
        return f"{name} (rounding {self._names})"

    def _output_types(self, node: onnx.NodeProto, halves: Halves) -> list[int]:
        inputs = [halves.get(name, 0) for name in node.input]
        if made := [self.rewrite(body, halves, inputs) for body in bodies(node).values()]:
            return made[0][1:] if node.op_type == "Loop" else made[0]
        if stated := next(filter(None, map(_stated_type, node.attribute)), 0):
            return [stated if stated in HALF_TYPES else 0]
        if not any(inputs):
            return [0] * len(node.output)
        opset = self._opsets.get(node.domain, 1)
        return _types_by_schema(node.op_type, node.domain, opset, tuple(inputs), len(node.output))


@functools.lru_cache(maxsize=1024)
def _types_by_schema(op_type: str, domain: str, opset: int, inputs: tuple[int, ...], outputs: int) -> list[int]:
    half = next(filter(None, inputs))
    if not onnx.defs.has(op_type, opset, domain):
        return [0 if index in _OUTPUTS_OF_OTHER_TYPES.get(op_type, ()) else half for index in range(outputs)]
    schema = onnx.defs.get_schema(op_type, opset, domain)
    bound = {parameter.type_str: kind for parameter, kind in zip(schema.inputs, inputs, strict=False)}
    types = []
    for index in range(outputs):
        parameter = schema.outputs[min(index, len(schema.outputs) - 1)]
        may_be_half = not index and any(HALF_TYPES[half] in allowed for allowed in parameter.types)
        types.append(bound.get(parameter.type_str, half if may_be_half else 0))
    return types


def _stated_type(attribute: onnx.AttributeProto) -> int:
    if attribute.name in _TYPE_ATTRIBUTES:
        return attribute.i
    if attribute.name == "sparse_value":
        return attribute.sparse_tensor.values.data_type
    return attribute.t.data_type if attribute.name == "value" else 0


def _stored_types(graph: onnx.GraphProto) -> dict[str, int]:
    tensors = (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer))
    return {tensor.name: tensor.data_type for tensor in tensors}
