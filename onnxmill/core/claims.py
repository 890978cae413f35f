"""What a step says of how its result relates to its source. Verification checks a claim, and never trusts it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from onnxmill.core.evidence import Caveat

AxisSizes = Mapping[str, Mapping[int, int]]
"""Sizes by input and axis."""


@dataclass(frozen=True, kw_only=True)
class Renames:
    """New names by old name. Every other value that keeps its name keeps its contents."""

    tensors: Mapping[str, str] = field(default_factory=dict)
    axes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class InputDomain:
    """How the inputs that the result takes differ from those that the source took."""

    fixed: AxisSizes = field(default_factory=dict)
    """The axes that now have one size."""
    freed: AxisSizes = field(default_factory=dict)
    """The axes that are now dynamic, with the one size that they had."""
    cut: Collection[str] | None = None
    """If the result is a part of the source, the source's values at which it was asked to start and end."""
    narrowed: Collection[str] = ()
    """The inputs of that part whose shapes the user stated."""


@dataclass(frozen=True)
class Exact:
    """Every value that both models have is the same, to rounding."""


@dataclass(frozen=True)
class Approximate:
    """The changes that are marked approximate need only keep the outputs within the user's tolerance."""


@dataclass(frozen=True, kw_only=True)
class Claim:
    """By default: the result has the source's interface, and computes the same values."""

    renames: Renames = Renames()
    domain: InputDomain = InputDomain()
    fidelity: Exact | Approximate = Exact()
    caveats: Sequence[Caveat] = ()
    """What the step itself knows that it cannot vouch for, such as a guess."""
    edits: Literal["nodes", "nodes by rule", "opset", "declarations"] = "nodes"
    """What the step mainly works on. It decides which step is named for a fault that cannot be traced to a node."""
