"""Runs source.onnx and result.onnx on inputs.npz, and shows where they differ. It exits with 1 if they do.

onnxmill copies this file into each reproduction, as `__main__.py`.
"""

import io
import os
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

DEFAULT_OPTIONS = False
"""Whether it takes onnxruntime's optimizations and its reuse of buffers to show the difference."""


def read(name: str) -> bytes:
    here = Path(__file__).parent
    return (here / name).read_bytes() if here.is_dir() else zipfile.Path(here, name).read_bytes()


def value_of(name: str, kind: str, arrays: Any) -> Any:
    if "map(" in kind:
        return dict(zip(arrays[f"{name}.keys"].tolist(), arrays[f"{name}.values"].tolist(), strict=True))
    if "seq(" in kind:
        return [arrays[key] for key in (f"{name}[{index}]" for index in range(len(arrays))) if key in arrays]
    return arrays.get(name)


def run(file: str, arrays: Any) -> list[tuple[str, Any]]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if not DEFAULT_OPTIONS:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_reuse = False
    print(f"Running {file}", flush=True)
    session = onnxruntime.InferenceSession(read(file), options, ["CPUExecutionProvider"])
    feed = {value.name: value_of(value.name, value.type, arrays) for value in session.get_inputs()}
    return list(zip([value.name for value in session.get_outputs()], session.run(None, feed), strict=True))


def main() -> int:
    arrays, status = np.load(io.BytesIO(read("inputs.npz"))), 0
    for name, array in arrays.items():
        print(f"Input {name!a}: {array!a}")
    for (name, old), (_, new) in zip(run("source.onnx", arrays), run("result.onnx", arrays), strict=True):
        try:
            np.testing.assert_equal(new, old, strict=True)
        except AssertionError:
            print(f"Output {name!a} differs.\n  source: {old!a}\n  result: {new!a}")
            status = 1
    print("The models differ." if status else "The models agree.")
    return status


if __name__ == "__main__":
    sys.exit(main())
