"""What verification reports. Importing this module loads no engine."""

from typing import Literal

from pydantic import BaseModel

from onnxmill.core.budget import Accuracy
from onnxmill.core.verify_options import Level

Fidelity = Literal["identical", "rounding", "loosened", "budget"]
"""From the closest to the furthest."""

REPRODUCTION_NAME = "reproduction.zip"
MAX_REPRODUCTION_BYTES = 2**26
"""For the models and inputs that show a failure."""


class TrialSummary(BaseModel):
    """One set of inputs on which the models ran."""

    sizes: dict[str, int]
    """The size of each dynamic axis. One with no name is called after its input, as in `pixels[2]`."""
    seed: int
    sample: str | None = None
    """The name of the sample file that the inputs came from."""
    values: str | None = None
    """What kind of values were fed, such as `ties`, if the trial was aimed at a change."""


class Caveat(BaseModel):
    """Something that is known to differ, or that could not be checked."""

    kind: str
    """Such as `empty`, `not_finite` or `guess`. Later releases may add kinds."""
    message: str
    trial: TrialSummary | None = None
    """The inputs that show it, if any do."""


class OutputDifference(BaseModel):
    """How far one of the result's outputs was from the source's, at worst."""

    tensor: str
    absolute: float | None
    """The largest difference of an element. None if there is no number for it, as when the shapes differ."""
    relative: float | None
    """The norm of the difference, over the norm of the source's output."""


class RuntimeCheck(BaseModel):
    """A run of the result on the runtime that it was made for."""

    name: str
    version: str
    trials: int
    relative: float | None
    """The norm of an output's difference from onnxruntime's, over that one's norm, at worst."""


class Verification(BaseModel):
    level: Level
    """The level that was reached."""
    reason: str | None = None
    """Why the level is below `numeric`."""
    fidelity: Fidelity | None = None
    """How close the result is: equal bit for bit, or within the default tolerances, the user's, or a budget.
    None if no output was compared."""
    accuracy: list[Accuracy] = []
    """What was measured of each step that has a budget."""
    caveats: list[Caveat] = []
    runtime: RuntimeCheck | None = None
    """The runtime of a `target` step, if it ran the result."""
    short_of_memory: bool = False
    """Whether a worker with more memory might have reached a higher level."""
    trials: list[TrialSummary] = []
    aimed_trials: int = 0
    """How many further trials were aimed at the changes. They are too many to list."""
    regions: int = 0
    """How many changed regions were judged on their own."""
    differences: list[OutputDifference] = []
    """The outputs that were not equal bit for bit."""
    warnings: list[str] = []
    seconds: float = 0
