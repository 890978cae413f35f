"""Carries sparse tensors through onnx_ir, which would drop them.

To the engines, a sparse tensor is a dense one that is only spelled out if someone reads it.
"""

import functools
import math

import numpy as np
import onnx
import onnx_ir as ir

from onnxmill.core.errors import InvalidModel, LimitExceeded
from onnxmill.files.slots import reference
from onnxmill.graph.protos import Scope

MAX_DENSE_ELEMENTS = 2**32
STAND_IN_PREFIX = "#sparse/"


class SparseTensor(ir.LazyTensor):
    def __init__(self, proto: onnx.SparseTensorProto) -> None:
        if math.prod(proto.dims) > MAX_DENSE_ELEMENTS:
            raise LimitExceeded(
                f"The sparse tensor {proto.values.name!r} declares more than {MAX_DENSE_ELEMENTS:,} elements."
            )
        dtype = ir.DataType(proto.values.data_type)
        super().__init__(functools.partial(_densify, proto), dtype, ir.Shape(proto.dims), name=proto.values.name)
        self.proto = proto


def _densify(proto: onnx.SparseTensorProto) -> ir.TensorProtocol:
    values, indices = onnx.numpy_helper.to_array(proto.values), onnx.numpy_helper.to_array(proto.indices)
    dense = np.zeros(proto.dims, values.dtype)
    try:
        np.put(dense, np.ravel_multi_index(tuple(indices.T), dense.shape) if indices.ndim == 2 else indices, values)
    except (IndexError, TypeError, ValueError) as error:
        raise InvalidModel(f"The sparse tensor {proto.values.name!r} has bad indices: {error}.") from None
    return ir.tensor(dense)


def stand_in(tensor: SparseTensor, set_aside: list[SparseTensor]) -> ir.ExternalTensor:
    set_aside.append(tensor)
    return reference(tensor, f"{STAND_IN_PREFIX}{len(set_aside) - 1}")


def stood_in_for(location: str, set_aside: list[SparseTensor]) -> SparseTensor | None:
    return set_aside[int(location.removeprefix(STAND_IN_PREFIX))] if location.startswith(STAND_IN_PREFIX) else None


def hide(scope: Scope, set_aside: list[SparseTensor]) -> None:
    """Replace the scope's sparse tensors by dense stand-ins."""

    def dense(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
        copy = onnx.SparseTensorProto.FromString(sparse.SerializeToString())
        return ir.serde.serialize_tensor(stand_in(SparseTensor(copy), set_aside))

    if isinstance(scope, onnx.GraphProto):
        scope.initializer.extend(map(dense, scope.sparse_initializer))
        del scope.sparse_initializer[:]
    for node in scope.node:
        for attribute in node.attribute:
            if attribute.HasField("sparse_tensor"):
                attribute.t.CopyFrom(dense(attribute.sparse_tensor))
                attribute.ClearField("sparse_tensor")
                attribute.type = onnx.AttributeProto.TENSOR
                attribute.name = "value" if node.op_type == "Constant" else attribute.name


def restore(scope: Scope, set_aside: list[SparseTensor]) -> None:
    """Replace the scope's stand-ins by the sparse tensors."""

    def original(dense: onnx.TensorProto) -> SparseTensor | None:
        return stood_in_for(dense.external_data[0].value, set_aside) if dense.external_data else None

    if isinstance(scope, onnx.GraphProto):
        for dense in list(scope.initializer):
            if (tensor := original(dense)) is not None:
                scope.sparse_initializer.append(tensor.proto)
                scope.sparse_initializer[-1].values.name = dense.name
                for dense_annotation in [info for info in scope.value_info if info.name == dense.name]:
                    scope.value_info.remove(dense_annotation)
                scope.initializer.remove(dense)
    for node in scope.node:
        for attribute in node.attribute:
            if (tensor := original(attribute.t)) is not None:
                attribute.sparse_tensor.CopyFrom(tensor.proto)
                attribute.ClearField("t")
                attribute.type = onnx.AttributeProto.SPARSE_TENSOR
                attribute.name = "sparse_value" if node.op_type == "Constant" else attribute.name
