"""Makes the table of models against runtimes: each model is fitted by `target`, and then run on the runtime itself.

The runtimes must be installed here, or in the environments that ONNXMILL_RUNTIME_PYTHONS lists.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx

import onnxmill
from onnxmill.profiles.spec import built_in_names, resolve
from onnxmill.runtimes.installed import find_runtime
from onnxmill.runtimes.isolation import RunFailed, run_once
from tests.support.models import run_model
from tests.support.zoo import LIGHT, ZOO, zoo_feeds, zoo_path

TOLERANCE = 0.02
# The light models' outputs are constant, and Kokoro amplifies rounding too much to compare across runtimes.
MODELS = [name for name in ZOO if name not in LIGHT and not name.startswith("kokoro")]
PROFILES = [name for name in built_in_names() if resolve(name).measured_on]


def outcome(name, profile, folder):
    feed, result, wanted = zoo_feeds(name)[0], folder / "result.onnx", resolve(profile).runtime
    axes = {key: dict(enumerate(array.shape)) for key, array in feed.items() if array.ndim}
    steps = [{"type": "fix_axes", "axes": axes}, {"type": "target", "profile": profile}]
    try:
        onnxmill.run({"steps": steps, "verify": {"level": "none"}}, zoo_path(name), result)
    except onnxmill.Error as error:
        return f"Refused: {', '.join(sorted({each['operator'] for each in error.details['blockers']})[:3])}"
    graph, runtime = onnx.load(result, load_external_data=False).graph, find_runtime(wanted.name, wanted.version)
    arguments = runtime.arguments(result, [each.name for each in graph.input], [each.name for each in graph.output])
    try:
        outputs = run_once(arguments, feed, runtime.backend)
    except RunFailed as error:
        return f"FAILS: {error}"
    is_right = all(
        got.size == want.size and np.linalg.norm(got.ravel() - want.ravel()) <= TOLERANCE * np.linalg.norm(want)
        for got, want in zip(outputs, run_model(zoo_path(name), feed), strict=True)
    )
    return "Yes" if is_right else "WRONG"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--profiles", nargs="+", choices=PROFILES, default=PROFILES)
    arguments = parser.parse_args()
    print("| Model |", " | ".join(f"`{profile}`" for profile in arguments.profiles), "|")
    print("|---" * (len(arguments.profiles) + 1) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            cells = [outcome(name, profile, Path(folder)) for profile in arguments.profiles]
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
