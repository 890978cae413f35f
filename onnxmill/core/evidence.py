"""What verification reports. Importing this module loads no engine."""

from pydantic import BaseModel

from onnxmill.core.verify_options import Level


class TrialSummary(BaseModel):
    """One set of inputs on which the models ran."""

    sizes: dict[str, int]
    """The size of each dynamic axis. One with no name is called after its input, as in `pixels[2]`."""
    seed: int
    sample: str | None = None
    """The name of the sample file that the inputs came from."""


class OutputDifference(BaseModel):
    """How far one of the result's outputs was from the source's, at worst."""

    tensor: str
    absolute: float | None
    """The largest difference of an element. None if there is no number for it, as when the shapes differ."""
    relative: float | None
    """The norm of the difference, over the norm of the source's output."""


class Verification(BaseModel):
    level: Level
    """The level that was reached."""
    reason: str | None = None
    """Why the level is below `numeric`."""
    short_of_memory: bool = False
    """Whether a worker with more memory might have reached a higher level."""
    trials: list[TrialSummary] = []
    regions: int = 0
    """How many changed regions were judged on their own."""
    differences: list[OutputDifference] = []
    """The outputs that were not equal bit for bit."""
    warnings: list[str] = []
    seconds: float = 0
