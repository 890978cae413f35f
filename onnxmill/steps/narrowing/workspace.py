"""Holds the weights of every candidate model in one file, so that a candidate costs only its graph."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnxmill.files.serde import to_proto
from onnxmill.files.slots import tensor_slots
from onnxmill.files.sparse import SparseTensor
from onnxmill.files.stored import LARGE_TENSOR_BYTES, StoredTensor
from onnxmill.files.writing import REPLACES_EXTERNAL, was_external, write_errors
from onnxmill.graph.walk import all_graphs, all_nodes, defined_values
from onnxmill.simplifier.spilling import Spill
from onnxmill.verify.snapshot import Snapshot

_FILE_NAME = "weights"
_PAGE_BYTES = 4096


class _StashedTensor(ir.ExternalTensor):
    def numpy(self) -> npt.NDArray[Any]:
        data = np.fromfile(self.path, np.uint8, self.nbytes, offset=self.offset or 0)
        if self.dtype.bitwidth < 8:
            return ir.PackedTensor(data, self.dtype, shape=self.shape).numpy()
        return data.view(self.dtype.numpy()).reshape(self.shape.numpy())


class Twin(NamedTuple):
    """A copy of a model, and the copy of each of its nodes and values."""

    model: ir.Model
    nodes: dict[ir.Node, ir.Node]
    values: dict[ir.Value, ir.Value]

    @staticmethod
    def of(model: ir.Model) -> "Twin":
        copy = model.clone()
        values = ([value for graph in all_graphs(each) for value in defined_values(graph)] for each in (model, copy))
        return Twin(copy, dict(zip(all_nodes(model), all_nodes(copy), strict=True)), dict(zip(*values, strict=True)))


class Workspace:
    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE_NAME
        self._originals: dict[int, tuple[ir.TensorProtocol, ir.TensorProtocol]] = {}

    @staticmethod
    @contextlib.contextmanager
    def opened(scratch: Path | None) -> Iterator["Workspace"]:
        with tempfile.TemporaryDirectory(prefix="onnxmill-", dir=scratch, ignore_cleanup_errors=True) as folder:
            yield Workspace(Path(folder).resolve())

    def stash(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        """Return a tensor with the same contents, that a candidate may hold."""
        if isinstance(tensor, SparseTensor) or tensor.dtype is ir.DataType.STRING:
            return tensor
        if tensor.nbytes < LARGE_TENSOR_BYTES:
            return tensor.in_memory() if isinstance(tensor, StoredTensor) else tensor
        with write_errors(self._path), self._path.open("ab") as file:
            file.write(bytes(-file.seek(0, os.SEEK_END) % _PAGE_BYTES))  # onnxruntime then maps it
            offset = file.tell()
            for chunk in tensor.chunks() if isinstance(tensor, StoredTensor) else [tensor.tobytes()]:
                file.write(chunk)
        shape, name = ir.Shape(tensor.shape.numpy()), tensor.name or "stashed"
        return _StashedTensor(
            _FILE_NAME, offset, tensor.nbytes, tensor.dtype, shape=shape, name=name, base_dir=self._path.parent
        )

    def working_copy(self, model: ir.Model) -> ir.Model:
        copy = model.clone()
        for tensor, put, is_weight in tensor_slots(copy):
            if is_weight or isinstance(tensor, StoredTensor):
                put(stashed := self.stash(tensor))
                self._originals[id(stashed)] = (stashed, tensor)
        return copy

    def snapshot(self, model: ir.Model) -> Snapshot:
        return Snapshot(to_proto(model), self._path.parent, weight_bytes(model))

    def adopt(self, model: ir.Model, candidate: ir.Model) -> None:
        """Make the model what the candidate is, with tensors that outlast the workspace."""
        spill, is_external = Spill(), any(map(was_external, tensor_slots(model)))
        for tensor, put, _ in tensor_slots(candidate):
            if id(tensor) in self._originals:
                put(self._originals[id(tensor)][1])
            elif isinstance(tensor, _StashedTensor):
                put(lasting := spill.keep(ir.Tensor(tensor.numpy(), tensor.dtype)))
                lasting.meta[REPLACES_EXTERNAL] = is_external
        model.graph = candidate.graph


def weight_bytes(model: ir.Model) -> int:
    return sum(slot.tensor.nbytes for slot in tensor_slots(model) if slot.is_weight)
