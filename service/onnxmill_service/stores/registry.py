"""Finds the source or the store that serves a URI."""

from onnxmill_service.errors import InvalidRequest
from onnxmill_service.stores.contract import ModelSource, Store
from onnxmill_service.stores.folder import FolderStore
from onnxmill_service.stores.hub import HubSource
from onnxmill_service.stores.mlflow import MlflowSource
from onnxmill_service.stores.s3 import S3Store
from onnxmill_service.uris import Uri

_STORES: dict[str, ModelSource] = {"s3": S3Store(), "file": FolderStore()}
SOURCES: dict[str, ModelSource] = {**_STORES, "hf": HubSource(), "models": MlflowSource(_STORES)}
"""One for each scheme in `uris.OPENINGS`."""


def source_for(uri: Uri) -> ModelSource:
    return SOURCES[uri.scheme]


def store_for(uri: Uri) -> Store:
    store = source_for(uri)
    if not isinstance(store, Store):
        raise InvalidRequest(f"{uri} can only be read. A destination is an s3:// or a file:// URI.")
    return store
