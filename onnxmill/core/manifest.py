"""The files of a model, and the digest that covers them all. Importing this module loads no engine."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import PurePosixPath

from pydantic import BaseModel


class ModelFile(BaseModel):
    name: str
    """The path from the graph file's folder, with forward slashes."""
    sha256: str
    size: int


class SavedFiles(BaseModel):
    graph: ModelFile
    weights: list[ModelFile]

    @property
    def digest(self) -> str:
        return model_digest(self.graph.sha256, {file.name: file.sha256 for file in self.weights})

    @property
    def size(self) -> int:
        return sum(file.size for file in (self.graph, *self.weights))


def name_beside(file_name: str, result: str) -> str:
    """Return the file name of a further result, such as `model.prefill.onnx` beside `model.onnx`."""
    path = PurePosixPath(file_name)
    return f"{path.stem}.{result}{path.suffix}"


def model_digest(graph_sha256: str, weights_sha256: Mapping[str, str]) -> str:
    """Identify a model by all its files. The graph file's own name is no part of it, so a renamed copy is the same.

    Stored provenance holds these digests: the formula must never change.
    """
    if not weights_sha256:
        return f"sha256:{graph_sha256}"
    listing = json.dumps([graph_sha256, sorted(weights_sha256.items())], separators=(",", ":"))
    return f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"
