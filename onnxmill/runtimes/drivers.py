"""Drives the runtimes that a profile may name, each as its users would.

A child imports this file by its path, maybe in an environment without onnxmill. So it imports only numpy.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

Run = Callable[[dict], Any]  # type: ignore[type-arg]

MODULES = {"onnxruntime": "onnxruntime", "opencv": "cv2", "openvino": "openvino", "tract": "tract"}


def load(runtime: str, path: str | None, inputs: list[str], outputs: list[str]) -> tuple[str, Run | None]:
    """Return the runtime's version and, if there is a model, a function from a feed to its outputs in order."""
    os.environ["ORT_DISABLE_TELEMETRY"], os.environ["RUST_BACKTRACE"] = "1", "0"
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it would report the import
    module = importlib.import_module(MODULES[runtime])
    version = str(module.version() if runtime == "tract" else module.__version__).partition("-")[0]
    return version, None if path is None else _DRIVERS[runtime](module, path, inputs, outputs)


def _onnxruntime(ort: Any, path: str, inputs: list[str], outputs: list[str]) -> Run:
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(outputs, feed)


def _opencv(cv2: Any, path: str, inputs: list[str], outputs: list[str]) -> Run:
    def run(feed: dict[str, Any]) -> Any:
        net = cv2.dnn.readNetFromONNX(path)  # a net that has run keeps some of that run's sizes
        for name, array in feed.items():
            takes_only_floats = cv2.__version__.startswith("4")
            given = np.atleast_1d(array.astype(np.float32)) if takes_only_floats else array
            net.setInput(cv2.Mat(np.array(given), wrap_channels=False), name)
        return [np.array(output) for output in net.forward(outputs)]

    return run


def _openvino(openvino: Any, path: str, inputs: list[str], outputs: list[str]) -> Run:
    # On some processors it would compute in bfloat16.
    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    taken = {name for port in compiled.inputs for name in port.get_names()}

    def run(feed: dict[str, Any]) -> Any:
        values = compiled({name: np.array(array) for name, array in feed.items() if name in taken})
        return [np.array(values[compiled.output(index)]) for index in range(len(outputs))]

    return run


def _tract(tract: Any, path: str, inputs: list[str], outputs: list[str]) -> Run:
    runnable = tract.onnx().load(path).into_model().into_runnable()

    def as_array(tensor: Any) -> Any:
        try:
            return np.array(tensor.to_numpy())
        except tract.TractError:  # it has a type of its own for sizes, which the standard calls int64
            return np.array(tensor.convert_to(tract.DatumType.I64).to_numpy())

    return lambda feed: [as_array(each) for each in runnable.run([np.array(feed[name]) for name in inputs])]


_DRIVERS = {"onnxruntime": _onnxruntime, "opencv": _opencv, "openvino": _openvino, "tract": _tract}
