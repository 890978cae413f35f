"""A rule as a pipeline holds it, and its outcome as a report does. Importing this module loads no engine."""

from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from onnxmill.core.errors import InvalidPipeline, LimitExceeded, suggest
from onnxmill.core.options import Integer, Name, Options

MAX_DEFINITIONS = 32

Pack = Literal["cleanup", "layout", "fuse"]
PACKS: tuple[Pack, ...] = get_args(Pack)


class RuleOpsets(Options):
    min: Integer | None = None
    max: Integer | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}).")
        return self

    def admits(self, opset: int) -> bool:
        return (self.min is None or self.min <= opset) and (self.max is None or opset <= self.max)


class Rule(Options):
    """Replaces every match of a pattern."""

    name: Name
    match: str
    """The pattern, such as `Transpose(Concat(*xs, axis=a), perm=p)`."""
    let: dict[Name, str] = Field({}, max_length=MAX_DEFINITIONS)
    """Names for expressions that `where` and `replace` use. Each may use those before it."""
    where: str | None = None
    """A condition that must be proved."""
    replace: str
    """What takes the place of the match."""
    opsets: RuleOpsets | None = None
    """The versions of the default domain at which the rule applies."""
    shared: Literal["keep", "skip"] = "keep"
    """What to do when an inner value is also used elsewhere: keep it for those uses, or skip the match."""
    approximate: bool = False
    """The rule changes inner values on purpose, so only the model's outputs judge it."""

    @model_validator(mode="after")
    def _is_well_formed(self) -> Self:
        from onnxmill.rules.compiler import compile_rule

        try:
            compile_rule(self)
        except LimitExceeded as error:
            raise PydanticCustomError("too_long", "{reason}", {"reason": error.message}) from None
        except InvalidPipeline as error:
            raise ValueError(error.message) from None
        return self


def _check_pack(name: object) -> object:
    if name not in PACKS:
        raise ValueError(f"unknown pack {name!r}.{suggest(str(name), PACKS) or ' The packs are: ' + ', '.join(PACKS)}")
    return name


PackName = Annotated[Pack, BeforeValidator(_check_pack)]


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
