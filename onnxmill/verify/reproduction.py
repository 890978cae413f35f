"""Packs a failure's smallest pair of models, their inputs and a script, so that anyone can see it without onnxmill."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo

from onnxmill.core.errors import Error
from onnxmill.core.evidence import MAX_REPRODUCTION_BYTES
from onnxmill.files.soundness import data_bytes
from onnxmill.graph.protos import tensors
from onnxmill.verify.failure import Counterexample, Mismatch
from onnxmill.verify.runtime import Session
from onnxmill.verify.shrinking import shrink
from onnxmill.verify.snapshot import Snapshot

_README = """\
{message}

source.onnx and result.onnx are the smallest parts of the two models on which that was still seen. They should give
the same outputs, in order. But on inputs.npz, {symptom}.

To see it, you need only numpy and onnxruntime. Run the archive itself, or the folder that you unpacked it into:

    python reproduction.zip

__main__.py is all that this does. Values whose names end in "(rounding N)" or "(as float)" were added, so that a CPU
computes in half precision as other hardware does.
"""


@contextmanager
def offering_reproduction(path: Path | None) -> Iterator[None]:
    """Write a failure's reproduction at `path`, and say in the error's details where it is or why there is none."""
    try:
        yield
    except Mismatch as error:
        example, error.counterexample = error.counterexample, None  # its weights are about to be removed
        if path is not None and example is not None:
            try:
                error.details |= _write(example, error.message, path)
            except (OSError, MemoryError, Error) as problem:  # the failure itself matters more
                error.details["no_reproduction"] = f"It could not be written: {getattr(problem, 'strerror', problem)}."
        raise


def _write(example: Counterexample, message: str, path: Path) -> dict[str, Any]:
    if (shrunk := shrink(example)) is None:
        return {"no_reproduction": "The difference did not show when the two models were run alone."}
    pair, symptom = shrunk
    example, models = pair.example, {}
    feed: dict[str, Any] = {}
    for name, session, model in (("source", pair.source, example.source), ("result", pair.result, example.result)):
        if isinstance(session, Session):
            model, feed = Snapshot(session.proto, model.folder, 0), feed | session.feed(example.feed)
        models[f"{name}.onnx"] = model
    arrays = dict(_arrays(feed))
    weights = (data_bytes(tensor) or 0 for model in models.values() for tensor in _external(model.proto))
    size = sum([*weights, *(model.proto.ByteSize() for model in models.values()), *(a.nbytes for a in arrays.values())])
    if size > MAX_REPRODUCTION_BYTES:
        return {"no_reproduction": f"The smallest takes {size:,} bytes, and the limit is {MAX_REPRODUCTION_BYTES:,}."}
    script = resources.files(__package__).joinpath("reproduction_script.py").read_text("utf-8")
    files = {
        "README.txt": _README.format(message=message, symptom=symptom.text).encode(errors="backslashreplace"),
        "__main__.py": script.replace(
            "DEFAULT_OPTIONS = False", f"DEFAULT_OPTIONS = {example.default_options}"
        ).encode(),
        **{name: _whole(model) for name, model in models.items()},
        "inputs.npz": _zipped({f"{name}.npy": _npy(array) for name, array in arrays.items()}),
    }
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it may lie in a folder that all users share
    path.write_bytes(_zipped(files))
    return {"reproduction": {"path": str(path)}}


def _arrays(feed: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray[Any, Any]]]:
    """Flatten sequences and maps, and hold strings so that numpy needs no pickle to read them."""
    for name, value in feed.items():
        if isinstance(value, dict):
            yield from ((f"{name}.keys", np.array(list(value))), (f"{name}.values", np.array(list(value.values()))))
        elif isinstance(value, list):
            yield from _arrays({f"{name}[{index}]": item for index, item in enumerate(value)})
        elif value is not None:
            yield name, value.astype(str) if value.dtype.hasobject else value


def _external(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [tensor for tensor in tensors(model) if tensor.data_location == tensor.EXTERNAL]


def _whole(model: Snapshot) -> bytes:
    proto = model.copy().proto
    for tensor in _external(proto):
        place = ExternalDataInfo(tensor)
        with (model.folder / place.location).open("rb") as file:
            file.seek(place.offset or 0)
            tensor.raw_data = file.read(data_bytes(tensor) or 0)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return proto.SerializeToString()


def _npy(array: np.ndarray[Any, Any]) -> bytes:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()


def _zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()
