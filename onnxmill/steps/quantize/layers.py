"""Finds the layers that have weights, and sees each weight as a matrix with one column for each output channel."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.walk import all_nodes, operator_name

Floats = npt.NDArray[np.float32]
LayerKind = Literal["product", "convolution", "lookup", "other"]
"""Of the `other` layers only the weights are quantized, and by plain rounding."""

_SMALLEST_TABLE = 1024
_OTHER_WEIGHTS = {
    "ConvTranspose": {1: 1},
    "GRU": {1: 1, 2: 1},
    "LSTM": {1: 1, 2: 1},
    "RNN": {1: 1, 2: 1},
    "MatMul": {0: -2, 1: -1},
    "com.microsoft.Attention": {1: 1},
    "com.microsoft.FusedMatMul": {1: -1},
    "com.microsoft.EmbedLayerNormalization": {2: 0, 3: 0},
}
"""The axis of the output channels, by the position of the weight."""


@dataclass(eq=False)
class Layer:
    node: ir.Node
    kind: LayerKind
    position: int
    """Which input is the weight."""
    stored: ir.Value
    tensor: ir.TensorProtocol
    is_transposed: bool
    """The node reads the stored matrix through a Transpose."""
    axis: int
    """That of the output channels, as the node reads the weight."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape.numpy())[:: -1 if self.is_transposed else 1]

    @property
    def groups(self) -> int:
        return self.node.attributes.get_int("group", 1) if self.kind == "convolution" else 1

    @property
    def activation(self) -> ir.Value | None:
        return self.node.inputs[0] if self.kind in ("product", "convolution") else None

    def matrix(self) -> Floats:
        array = self.tensor.numpy().astype(np.float32, copy=False)
        array = np.moveaxis(array.T if self.is_transposed else array, self.axis, 0)
        return array.reshape(len(array), -1).T

    def bias(self, model: ir.Model) -> Floats | None:
        """Return the bias if it can be adjusted: zeros if the node has none, but could."""
        attributes, channels = self.node.attributes, self.shape[self.axis]
        is_scaled = attributes.get_float("alpha", 1.0) != 1 or attributes.get_float("beta", 1.0) != 1
        if self.node.op_type not in ("Conv", "Gemm") or self.activation is None or is_scaled:
            return None
        if len(self.node.inputs) < 3 or (value := self.node.inputs[2]) is None:
            return np.zeros(channels, np.float32)
        tensor = stored_constant(value, model)
        return tensor.numpy().astype(np.float32) if tensor is not None and tensor.shape == [channels] else None


@dataclass(eq=False)
class Weight:
    """One matrix, and all the layers that read it, under whatever names and transposes."""

    rows: int
    columns: int
    layers: list[Layer] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(layer.stored.name or "" for layer in self.layers))

    @property
    def dtype(self) -> ir.DataType:
        return self.layers[0].tensor.dtype

    def has(self, kind: LayerKind) -> bool:
        return any(layer.kind == kind for layer in self.layers)

    def grouped(self) -> Floats:
        """Return the matrix as [group, row, column]."""
        return self.layers[0].matrix().reshape(self.rows, self.layers[0].groups, -1).transpose(1, 0, 2)


def find_weights(model: ir.Model, dtypes: Collection[ir.DataType], smallest: int) -> list[Weight]:
    weights: list[Weight] = []
    alike: dict[object, list[Weight]] = {}
    for layer in (layer for node in all_nodes(model) for layer in _layers_of(node, model)):
        if layer.tensor.dtype not in dtypes or layer.tensor.size < (
            _SMALLEST_TABLE if layer.kind == "lookup" else smallest
        ):
            continue
        matrix = layer.matrix()
        if not (math.isfinite(matrix.min()) and math.isfinite(matrix.max())):
            continue
        form = layer.shape if len(layer.shape) > 2 else matrix.shape
        key = (form, layer.groups, layer.tensor.dtype, matrix[:, 0].tobytes(), matrix[0].tobytes())
        candidates = alike.setdefault(key, [])
        weight = next((each for each in candidates if np.array_equal(each.layers[0].matrix(), matrix)), None)
        if weight is None:
            weights.append(weight := Weight(*matrix.shape))
            candidates.append(weight)
        weight.layers.append(layer)
    return weights


def _layers_of(node: ir.Node, model: ir.Model) -> Iterator[Layer]:
    for position, value in enumerate(node.inputs):
        if value is None or (found := _stored_behind(value, model)) is None:
            continue
        stored, tensor, is_transposed = found
        if (rank := len(tensor.shape)) >= 2 and (role := _role(node, position, rank)) is not None:
            yield Layer(node, role[0], position, stored, tensor, is_transposed, role[1] % rank)


def _stored_behind(value: ir.Value, model: ir.Model) -> tuple[ir.Value, ir.TensorProtocol, bool] | None:
    is_transposed, swaps = False, 0
    while (tensor := stored_constant(value, model)) is None:
        node = value.producer()
        if node is None or operator_name(node) not in ("Identity", "Transpose") or node.inputs[0] is None:
            return None
        if node.op_type == "Transpose":
            is_transposed ^= list(node.attributes.get_ints("perm", [1, 0])) == [1, 0]
            swaps += 1
        value = node.inputs[0]
    return None if swaps and len(tensor.shape) != 2 else (value, tensor, is_transposed)


def _role(node: ir.Node, position: int, rank: int) -> tuple[LayerKind, int] | None:
    name, attribute = operator_name(node), node.attributes.get_int
    if name == "Conv" and position == 1:
        return "convolution", 0
    if name == "MatMul" and position == 1 and rank == 2:
        return "product", 1
    if name == "Gemm" and position == 1:
        return "other" if attribute("transA", 0) else "product", 0 if attribute("transB", 0) else 1
    if name == "Gather" and position == 0:
        return ("lookup", 0) if rank == 2 and attribute("axis", 0) in (0, -2) else None
    axis = _OTHER_WEIGHTS.get(name, {}).get(position)
    return None if axis is None else ("other", axis)
