"""What became of each rule."""

from pydantic import BaseModel


class NearMiss(BaseModel):
    node: str
    """The node at which the rule was tried."""
    reason: str


class RuleOutcome(BaseModel):
    name: str
    pack: str | None = None
    matches: int = 0
    matched: list[str] = []
    """The first few nodes that were replaced."""
    misses: list[NearMiss] = []
    """The places where the rule came nearest to firing, nearest first."""
    skipped: str | None = None
    """Why the rule was not tried, in some or all of the model."""
