"""Reads one sample, in any of the forms in which people keep them."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from onnxmill.core.errors import InvalidPipeline, LimitExceeded, listing
from onnxmill.core.sample_files import SampleFile, tensor_position
from onnxmill.verify.comparison import Array

MAX_SAMPLE_BYTES = 2**30
"""For one sample, unpacked."""

_HOW_TO_SAVE = "Save one array for each input, as in numpy.savez(path, input_ids=ids)."
_MALFORMED = (zipfile.BadZipFile, zlib.error, DecodeError, ValueError, TypeError, EOFError, RuntimeError, MemoryError)


@dataclass(frozen=True)
class Sample:
    name: str
    arrays: dict[str, Array]


def read_sample(file: SampleFile, inputs: Sequence[str]) -> Sample:
    """`inputs` are those that the source requires, in order. They name the arrays that have no name."""
    if file.path.is_dir():
        read, form = _read_tensors, "a folder of tensors"
    elif file.path.suffix.lower() == ".npy":
        read, form = _read_npy, "an .npy file of a plain array"
    else:
        read, form = _read_npz, "an .npz file of plain arrays"
    try:
        arrays = read(file, inputs)
    except OSError as error:
        raise InvalidPipeline(f"Cannot read the sample {file.name!r}: {error.strerror}.") from None
    except _MALFORMED as error:
        raise InvalidPipeline(f"The sample {file.name!r} is not {form}: {error}. {_HOW_TO_SAVE}") from None
    if not arrays:
        raise InvalidPipeline(f"The sample {file.name!r} holds no array. {_HOW_TO_SAVE}")
    return Sample(file.name, arrays)


def _read_npz(file: SampleFile, inputs: Sequence[str]) -> dict[str, Array]:
    arrays = {}
    with zipfile.ZipFile(file.path) as archive:
        _refuse_large(file, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
    if len(inputs) == 1 and list(arrays) == ["arr_0"]:  # numpy.savez(path, array)
        return {inputs[0]: arrays["arr_0"]}
    return arrays


def _read_npy(file: SampleFile, inputs: Sequence[str]) -> dict[str, Array]:
    _refuse_large(file, file.path.stat().st_size)
    if len(inputs) != 1:
        raise InvalidPipeline(
            f"The sample {file.name!r} is one array, but the model takes {listing(map(repr, inputs)) or 'no input'}. "
            + _HOW_TO_SAVE
        )
    with file.path.open("rb") as stream:
        return {inputs[0]: np.lib.format.read_array(stream, allow_pickle=False)}


def _read_tensors(file: SampleFile, inputs: Sequence[str]) -> dict[str, Array]:
    """The model zoo's tensors often have no name, or a stale one, so then their numbers decide."""
    paths: dict[int, Path] = {
        position: path for path in file.path.iterdir() if (position := tensor_position(path.name)) is not None
    }
    _refuse_large(file, sum(path.stat().st_size for path in paths.values()))
    tensors = {position: onnx.TensorProto.FromString(path.read_bytes()) for position, path in sorted(paths.items())}
    if any(tensor.data_location == tensor.EXTERNAL for tensor in tensors.values()):
        raise ValueError("a tensor's data is in another file")
    is_named = all(tensor.name in inputs for tensor in tensors.values())
    return {
        tensor.name if is_named or position >= len(inputs) else inputs[position]: onnx.numpy_helper.to_array(tensor)
        for position, tensor in tensors.items()
    }


def _refuse_large(file: SampleFile, size: int) -> None:
    if size > MAX_SAMPLE_BYTES:
        raise LimitExceeded(f"The sample {file.name!r} holds over {MAX_SAMPLE_BYTES:,} bytes. Give smaller ones.")
