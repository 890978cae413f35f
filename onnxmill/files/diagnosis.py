"""Says what a file is, when it is not the model that its sender took it for."""

import re
from pathlib import Path

from onnxmill.core.errors import InvalidModel

_EXPORT = "Export the model to ONNX first"
_LOOKALIKES = [
    (rb"(\xef\xbb\xbf)?version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to fetch the real file"),
    (rb"(\.\./)*(\.git|/?annex)/", "a git-annex pointer", "Run `git annex get` to fetch the real file"),
    (rb"(?i)\s*<(!doctype|html|\?xml)", "a web page or a server's error", "Download the file itself, by its raw link"),
    (rb"PK\x03\x04", "a zip archive or a PyTorch checkpoint", "Unpack it, or export the model to ONNX"),
    (rb"\x1f\x8b", "a gzip archive", "Unpack it first"),
    (rb"\x80[\x02-\x05]", "a Python pickle", _EXPORT),
    (rb"\x89HDF", "an HDF5 (Keras) file", _EXPORT),
    (rb"GGUF", "a GGUF file", _EXPORT),
    (rb"(?s).{4}TFL3", "a TensorFlow Lite model", _EXPORT),
    (rb"(?s).{4}ORTM", "in onnxruntime's own .ort format", "Use the .onnx file that it was made from"),
    (rb'(?s).{4}\0{4}\{"', "a safetensors file", _EXPORT),
]


def lookalike(path: Path) -> str | None:
    """Return what the file is and the way out, if its first bytes tell."""
    with path.open("rb") as file:
        head = file.read(64)
    return next((f"it is {kind}. {remedy}." for magic, kind, remedy in _LOOKALIKES if re.match(magic, head)), None)


def not_a_model(path: Path, symptom: str) -> InvalidModel:
    cause = lookalike(path) or f"{symptom}. Check that it is the right file, and export, copy or download it again."
    return InvalidModel(f"{path.name!r} is not an ONNX model: {cause}")
