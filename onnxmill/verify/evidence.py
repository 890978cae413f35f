"""What verification reports. Importing this module loads no engine."""

from pydantic import BaseModel

from onnxmill.verify.options import Level


class Verification(BaseModel):
    level: Level
    """The level that was reached."""
    reason: str | None = None
    """Why the level is below `numeric`."""
    short_of_memory: bool = False
    """Whether a worker with more memory might have reached a higher level."""
    seconds: float = 0
