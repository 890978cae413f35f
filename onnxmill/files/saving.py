"""Saves a model so that its destination holds either all of it or what it held before."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import onnx_ir as ir

from onnxmill.core.errors import WriteFailed
from onnxmill.core.options import SaveOptions, WeightsLayout
from onnxmill.files.placing import move_into_place
from onnxmill.files.scratch import scratch_folder
from onnxmill.files.slots import tensor_slots
from onnxmill.files.stored import DataFile, StoredTensor
from onnxmill.files.writing import check_output_name, write_errors, write_model


def save(
    model: ir.Model, path: str | os.PathLike[str], *, weights: WeightsLayout = "keep", weights_name: str | None = None
) -> None:
    """Save the model, streaming its weights. The options are those of a pipeline's `save`."""
    path = Path(path)
    options = SaveOptions.parse({"weights": weights, "weights_name": weights_name})
    with staging_path(path) as staged:
        files = write_model(model, staged, options, known_sha256={})
        replaced = {(path.parent / file.name).resolve() for file in (files.graph, *files.weights)}
        for file in data_files(model):
            if file.path in replaced:
                with write_errors(path):
                    file.hold_open()
        move_into_place([files], staged, path)


def data_files(model: ir.Model) -> set[DataFile]:
    return {slot.tensor.file for slot in tensor_slots(model) if isinstance(slot.tensor, StoredTensor)}


@contextlib.contextmanager
def staging_path(destination: Path) -> Iterator[Path]:
    """Yield a scratch path with the destination's name, on its file system. No folder is made for the destination."""
    check_output_name(destination)
    with contextlib.ExitStack() as cleanup:
        with write_errors(destination):
            if destination.is_dir():
                raise WriteFailed(f"{str(destination)!r} is a folder. Name the file to write, such as model.onnx.")
            nearest_folder = next(folder for folder in destination.absolute().parents if folder.exists())
            scratch = cleanup.enter_context(scratch_folder(nearest_folder))
        yield scratch / destination.name
