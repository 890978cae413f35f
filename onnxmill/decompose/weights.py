"""Derives new weights from stored ones without holding either: they are read when the model is saved."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from onnxmill.decompose.building import Ops
from onnxmill.decompose.tracking import MAX_CONSTANT_BYTES
from onnxmill.files.writing import REPLACES_EXTERNAL, is_from_weights_file
from onnxmill.graph.constants import stored_constant
from onnxmill.runtimes.evaluation import Array


def stored(op: Ops, value: ir.Value) -> ir.TensorProtocol | None:
    return stored_constant(value, op.builder.editor.model)


def derived(
    op: Ops, value: ir.Value, derive: Callable[[Array], Array], dtype: ir.DataType, shape: Sequence[int]
) -> ir.Value:
    """Return a constant that is `derive` of a stored one."""
    tensor = stored(op, value)
    if tensor is None:
        raise ValueError(f"{value} is not stored")

    def read() -> ir.TensorProtocol:
        return ir.Tensor(np.asarray(derive(tensor.numpy()), dtype.numpy(), order="C").reshape(shape), dtype)

    is_small = tensor.nbytes <= MAX_CONSTANT_BYTES
    new = read() if is_small else lazy_from(tensor, read, dtype, shape)
    return op.store(new, f"{value.name}/derived")


def lazy_from(
    source: ir.TensorProtocol, read: Callable[[], ir.TensorProtocol], dtype: ir.DataType, shape: Sequence[int]
) -> ir.TensorProtocol:
    """Return a tensor that is read at each need, and is saved beside the graph if its source was."""
    tensor = ir.LazyTensor(read, dtype, ir.Shape(shape), cache=False)
    tensor.meta[REPLACES_EXTERNAL] = is_from_weights_file(source)
    return tensor


def transposed(op: Ops, value: ir.Value, order: Sequence[int]) -> ir.Value:
    """Transpose; and if it is a weight that nothing else reads, store it so."""
    if (tensor := _private(op, value)) is None:
        return op.Transpose(value, perm=list(order))
    shape = [tensor.shape.numpy()[axis] for axis in order]
    return derived(op, value, lambda array: array.transpose(order), tensor.dtype, shape)


def converted(op: Ops, value: ir.Value, dtype: ir.DataType) -> ir.Value:
    """Cast; and if it is a weight that does not grow by that, store it so."""
    tensor = stored(op, value)
    if tensor is None or dtype is tensor.dtype or dtype.itemsize > tensor.dtype.itemsize:
        return op.cast(value, dtype)
    return derived(op, value, lambda array: array, dtype, tensor.shape.numpy())


def _private(op: Ops, value: ir.Value) -> ir.TensorProtocol | None:
    """A node that is being tried has a twin of the same name."""
    names = {reader.name or reader.outputs[0].name for reader in value.consumers() if reader.op_type != "Shape"}
    return stored(op, value) if len(names) <= 1 else None
