"""Finds the runtime that a profile names: in this Python environment, or in one that the operator lists."""

import importlib.util
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from onnxmill.core.claims import RuntimeName
from onnxmill.core.errors import Error
from onnxmill.runtimes import drivers
from onnxmill.runtimes.children import Backend
from onnxmill.runtimes.isolation import IsolatedModel, RunFailed

PYTHONS_VARIABLE = "ONNXMILL_RUNTIME_PYTHONS"
"""Interpreters, parted as in PATH. A request never names one, since that would let it run any program."""


class NotInstalled(Exception):
    """The message says what was found instead."""


@dataclass(frozen=True)
class InstalledRuntime:
    name: RuntimeName
    version: str
    backend: Backend

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def arguments(self, path: Path, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, object]:
        """Return what the backend needs in order to load a model."""
        return {"runtime": self.name, "path": str(path.absolute()), "inputs": list(inputs), "outputs": list(outputs)}


def find_runtime(name: RuntimeName, version: str | None = None, python: str | None = None) -> InstalledRuntime:
    """Return the first whose version starts with `version`. With `python`, look only there."""
    listed = [python] if python else filter(None, os.environ.get(PYTHONS_VARIABLE, "").split(os.pathsep))
    is_here = python is None and importlib.util.find_spec(drivers.MODULES[name]) is not None
    passed_over = []
    for interpreter in [*listed, *[None] * is_here]:
        backend = Backend(Path(drivers.__file__), interpreter)
        try:
            found = IsolatedModel(lambda: {"runtime": name, "path": None, "inputs": [], "outputs": []}, backend)
        except (RunFailed, Error) as error:
            passed_over += (
                [] if f"No module named '{drivers.MODULES[name]}'" in str(error) else [str(error).rstrip(".")]
            )
            continue
        found.close()
        if version is None or f"{found.description}.".startswith(f"{version}."):
            return InstalledRuntime(name, found.description, backend)
        passed_over.append(f"there is only {found.description}")
    wanted = f"{name} {version}" if version else name
    raise NotInstalled(f"{wanted} is not installed" + (f" ({'; '.join(passed_over)})" if passed_over else ""))
