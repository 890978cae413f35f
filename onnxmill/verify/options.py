"""The `verify` part of a pipeline. Importing this module loads no engine."""

from typing import Literal

from onnxmill.pipeline.options import Integer, Name, Options

Level = Literal["none", "structure", "regional", "numeric"]


class VerifyOptions(Options):
    level: Level | Literal["auto"] = "auto"
    """The least evidence that is accepted. `auto` takes the best that can be had."""
    axis_sizes: dict[Name, list[Integer]] = {}
    samples: list[Name] = []
    """`.npz` files of real inputs."""
