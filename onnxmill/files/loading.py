"""Loads a model, leaving its weights on disk."""

import os
from pathlib import Path

import onnx
import onnx_ir as ir

from onnxmill.core.errors import InvalidModel
from onnxmill.files.locations import needed_bytes, open_data_file
from onnxmill.files.reading import IN_GRAPH_FILE, read_proto
from onnxmill.files.serde import from_proto
from onnxmill.files.slots import tensor_slots
from onnxmill.files.soundness import put_in_order
from onnxmill.files.sparse import SparseTensor
from onnxmill.files.stored import DataFile, StoredTensor


def load(path: str | os.PathLike[str]) -> ir.Model:
    """Load an ONNX model. Its large tensors are read only when asked for, so its files must stay in place.

    Save it with `onnxmill.save`: other writers would leave it pointing into these files.
    """
    return load_with_size(Path(path))[0]


def load_with_size(path: Path) -> tuple[ir.Model, int]:
    """Return the model, and the bytes in all its files."""
    proto = read_proto(path)
    files = {location: open_data_file(path, location, size) for location, size in needed_bytes(proto).items()}
    try:
        model = from_proto(proto)
    except ir.serde.SerdeError as error:
        raise InvalidModel(f"{path.name!r} is malformed: {_first_cause(error)}. Export the model again.") from None
    put_in_order(model)
    if files:
        _bind(model, files)
    return model, path.stat().st_size + sum(file.size for file in files.values() if not file.is_graph_file)


def weights_files(path: str | os.PathLike[str]) -> list[str]:
    """Return the paths, from its own folder, of the other files that a model needs. They need not be there yet."""
    return sorted(needed_bytes(read_proto(Path(path))).keys() - {IN_GRAPH_FILE})


def _bind(model: ir.Model, files: dict[str, DataFile]) -> None:
    base_dir = Path(os.path.commonpath([file.path.parent for file in files.values()]))

    def stored(declared: ir.ExternalTensor) -> StoredTensor:
        tensor = StoredTensor(declared, files[str(declared.location)], base_dir)
        tensor.file.spans.add(tensor.span)
        return tensor

    def read_in(part: onnx.TensorProto) -> None:
        if isinstance(declared := ir.serde.deserialize_tensor(part), ir.ExternalTensor):
            part.CopyFrom(ir.serde.serialize_tensor(stored(declared).in_memory()))

    for tensor, put, is_weight in tensor_slots(model):
        if isinstance(tensor, ir.ExternalTensor):
            put(stored(tensor) if is_weight else stored(tensor).in_memory())
        elif isinstance(tensor, SparseTensor):
            read_in(tensor.proto.values)
            read_in(tensor.proto.indices)


def _first_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return f"nothing defines {error}" if isinstance(error, KeyError) else str(error).partition(". ")[0][:300]
