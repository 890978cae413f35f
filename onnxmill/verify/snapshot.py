"""A model as verification holds it: a protobuf whose weights stay in their files."""

from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir as ir

from onnxmill.files.loading import load
from onnxmill.files.protos import to_proto
from onnxmill.files.slots import substituted, tensor_slots
from onnxmill.files.stored import LARGE_TENSOR_BYTES, StoredTensor


@dataclass(frozen=True)
class Snapshot:
    proto: onnx.ModelProto
    folder: Path
    """Where the locations of its external tensors start. Links are already resolved."""
    weights_bytes: int

    @staticmethod
    def read(path: Path) -> "Snapshot":
        return Snapshot.of(load(path))

    @staticmethod
    def of(model: ir.Model) -> "Snapshot":
        stored = [(slot, slot.tensor) for slot in tensor_slots(model) if isinstance(slot.tensor, StoredTensor)]
        small = [(slot, tensor.in_memory()) for slot, tensor in stored if tensor.nbytes < LARGE_TENSOR_BYTES]
        with substituted(small):
            proto = to_proto(model)
        folder = Path(stored[0][1].base_dir) if stored else Path()
        return Snapshot(proto, folder, sum(tensor.nbytes for _, tensor in stored))

    def copy(self) -> "Snapshot":
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        return Snapshot(proto, self.folder, self.weights_bytes)
