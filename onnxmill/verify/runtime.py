"""Runs a model in onnxruntime, exactly as it is written, against its weights where they lie."""

import os
import re
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from onnxmill.runtimes.sessions import FATAL_ONLY, RUNTIME_ERRORS, open_session
from onnxmill.verify.randomness import draws_random
from onnxmill.verify.snapshot import Snapshot

MAX_RUN_SECONDS = 600
"""Made-up inputs can keep a Loop going for ever."""

Values = dict[str, Any]
"""Arrays, and lists and dicts for sequences and maps, by name."""

_MOST_THREADS = 4
_LONGEST_MESSAGE = 400
_FAILURES = (*RUNTIME_ERRORS, MemoryError, RuntimeError, UnicodeDecodeError)
_OUT_OF_MEMORY = re.compile(
    "bad_alloc|Failed to allocate|Cannot allocate memory|pthread_create failed|start new thread"
)
_UNSUPPORTED = re.compile("NOT_IMPLEMENTED|Unsupported model IR version|official released onnx opset|under development")
_SOURCE_LOCATION = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |/onnxruntime_src/\S+ (?:[^()]*\([^)]*\)(?: const)?)?"
)
_WIDE = " (as float)"


class RunFailed(Exception):
    """onnxruntime could not load or run a model."""

    def __init__(self, cause: BaseException | str) -> None:
        super().__init__(" ".join(_SOURCE_LOCATION.sub("", str(cause)).split())[:_LONGEST_MESSAGE].rstrip("."))
        self.out_of_memory = isinstance(cause, MemoryError) or bool(_OUT_OF_MEMORY.search(str(cause)))
        self.unsupported = bool(_UNSUPPORTED.search(str(cause)))
        """The runtime lacks a kernel or an opset, which says nothing against the model."""


class Session:
    """A loaded model. Every run of it draws the same random numbers."""

    def __init__(self, model: Snapshot) -> None:
        self._model = model
        self._is_random = draws_random(model.proto.graph.node)
        self._narrow_inputs = {
            value.name: value.type for value in model.proto.graph.input if _narrow_dtype(value.type) is not None
        }
        self._narrow_outputs: dict[str, np.dtype[Any]] = {}
        self._session: ort.InferenceSession | None = self._load()
        self.inputs: list[str] = [value.name.removesuffix(_WIDE) for value in self._session.get_inputs()]
        self.types = {value.name: _parse_type(value.type) for value in self._session.get_outputs()}
        """The type of each output."""
        self._narrow_outputs = {
            name: dtype for name, kind in self.types.items() if (dtype := _narrow_dtype(kind)) is not None
        }
        if self._narrow_outputs:
            self._session = None

    def close(self) -> None:
        """Free the weights now. A traceback or a closure may hold on to this object."""
        self._session = None

    def run(self, values: Mapping[str, Any]) -> Values:
        """Run on those of the values that are inputs."""
        session = self._session or self._load()
        self._session = None if self._is_random else session  # a generator's state lives as long as its session
        feed = {name: values[name] for name in self.inputs}
        for name in self._narrow_inputs.keys() & feed.keys():
            feed[name + _WIDE] = feed.pop(name).astype(np.float32)
        options = ort.RunOptions()
        options.log_severity_level = FATAL_ONLY
        deadline = threading.Timer(MAX_RUN_SECONDS, setattr, (options, "terminate", True))
        try:
            deadline.start()
            outputs = dict(zip(self.types, session.run(None, feed, options), strict=True))
        except _FAILURES as error:
            raise RunFailed(error) from None
        finally:
            deadline.cancel()
        return outputs | {name: outputs[name].astype(dtype) for name, dtype in self._narrow_outputs.items()}

    def _load(self) -> ort.InferenceSession:
        threads = min(_MOST_THREADS, os.cpu_count() or 1)
        try:
            return open_session(self._widened(), threads=threads, weights_folder=self._model.folder)
        except _FAILURES as error:
            raise RunFailed(error) from None

    def _widened(self) -> onnx.ModelProto:
        """Pass bfloat16, 8-bit floats and 4-bit types in and out as float32: onnxruntime has no arrays for them."""
        if not (self._narrow_inputs or self._narrow_outputs):
            return self._model.proto
        proto = self._model.copy().proto
        graph, stored = proto.graph, {tensor.name for tensor in proto.graph.initializer}
        for value in graph.input:
            if value.name in self._narrow_inputs and value.name not in stored:
                cast = onnx.helper.make_node("Cast", [value.name + _WIDE], [value.name])
                cast.attribute.append(onnx.helper.make_attribute("to", value.type.tensor_type.elem_type))
                graph.node.insert(0, cast)
                value.name, value.type.tensor_type.elem_type = value.name + _WIDE, onnx.TensorProto.FLOAT
        for value in graph.output:
            if value.name in self._narrow_outputs:
                wide = f"{value.name} (widened)"
                graph.node.append(onnx.helper.make_node("Cast", [value.name], [wide], to=onnx.TensorProto.FLOAT))
                value.CopyFrom(onnx.ValueInfoProto(name=wide))
        return proto


def _narrow_dtype(kind: onnx.TypeProto) -> np.dtype[Any] | None:
    if not kind.tensor_type.elem_type:
        return None
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)
    return dtype if dtype.isbuiltin != 1 else None


def _parse_type(text: str) -> onnx.TypeProto:
    """Read a type as onnxruntime writes it, such as `seq(tensor(float))`."""
    outer, _, inner = text.removesuffix(")").partition("(")
    if outer == "seq":
        return onnx.helper.make_sequence_type_proto(_parse_type(inner))
    if outer == "optional":
        return onnx.helper.make_optional_type_proto(_parse_type(inner))
    if outer == "map":
        key, _, value = inner.partition(",")
        return onnx.helper.make_map_type_proto(onnx.TensorProto.DataType.Value(key.upper()), _parse_type(value))
    return onnx.helper.make_tensor_type_proto(onnx.TensorProto.DataType.Value((inner or outer).upper()), None)
