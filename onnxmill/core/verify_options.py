"""The `verify` part of a pipeline. Importing this module loads no engine."""

from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, JsonValue, model_validator

from onnxmill.core.options import Integer, Name, Options

MAX_SIZES_PER_AXIS = 16
MAX_SAMPLES = 1000
"""Entries of `samples`. A folder or a glob is one."""

Level = Literal["none", "structure", "regional", "numeric"]
_Tolerance = Annotated[FiniteFloat, Field(ge=0)]
_Sizes = Annotated[list[Annotated[Integer, Field(ge=0)]], Field(min_length=1, max_length=MAX_SIZES_PER_AXIS)]


class InputOptions(Options):
    """What to feed one input: a `value`, or random numbers from `low` to `high`."""

    value: JsonValue = None
    """One element that fills the input, or nested lists that also give its shape."""
    low: FiniteFloat | None = None
    high: FiniteFloat | None = None
    """Never drawn itself, as in Python's `range`."""

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        bounds = [bound for bound in (self.low, self.high) if bound is not None]
        if len(bounds) != (2 if self.value is None else 0):
            raise ValueError("give either `value`, or both `low` and `high`.")
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g}). For one number, give `value`.")
        return self


class VerifyOptions(Options):
    level: Level | Literal["auto"] = "auto"
    """The least evidence that is accepted. `auto` takes the best that can be had."""
    caveats: Literal["report", "fail"] = "report"
    """Whether a caveat, such as a difference on an empty input, is only reported, or fails the job."""
    rtol: _Tolerance | None = None
    """The difference allowed, relative to each element. By default it follows the element type."""
    atol: _Tolerance | None = None
    """The difference allowed on top of `rtol`. By default it follows each tensor's scale."""
    axis_sizes: dict[Name, _Sizes] = {}
    """Sizes to try, by axis name. The first sizes of all axes are tried together, then the second, and so on."""
    inputs: dict[Name, InputOptions] = {}
    """Values to feed, by input name."""
    samples: list[Name] = Field([], max_length=MAX_SAMPLES)
    """Real inputs: `.npz` or `.npy` files, `test_data_set_N` folders, or folders, prefixes and globs that hold them."""
