"""The options of each step."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from onnxmill.core.options import Integer, Name, Options
from onnxmill.rules.spec import PackName, Rule

MAX_RULES = 1000

Policy = Literal["refine", "strict", "override", "skip"]
Missing = Literal["error", "ignore"]
Size = Annotated[Integer, Field(ge=0)]
Opset = Annotated[Integer, Field(ge=1)]


class StepOptions(Options):
    type: str

    def _need_one_of(self, *keys: str) -> Self:
        if not any(getattr(self, key) for key in keys):
            raise ValueError(f"{self.type} has nothing to do: give {' or '.join(keys)}.")
        return self


class NamingStep(StepOptions):
    missing: Missing = "error"
    """Whether a name that the model lacks is an error."""


class InferShapes(StepOptions):
    """Annotates every value with its type and symbolic shape."""

    type: Literal["infer_shapes"] = "infer_shapes"
    policy: Policy = "refine"
    """What to do with the annotations that the model already has."""


class RenameAxes(NamingStep):
    """Renames dynamic axes everywhere, inside expressions too."""

    type: Literal["rename_axes"] = "rename_axes"
    axes: dict[Name, dict[Integer, Name]] = {}
    """New names by tensor (a name or a glob) and axis."""
    names: dict[Name, Name] = {}
    """New names by old name."""
    merge: bool = False
    """Allow a name that another axis has, which declares the two equal."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        return self._need_one_of("axes", "names")


class FixAxes(NamingStep):
    """Makes dynamic axes static."""

    type: Literal["fix_axes"] = "fix_axes"
    sizes: dict[Name, Size] = {}
    """Sizes by axis name."""
    axes: dict[Name, dict[Integer, Size]] = {}
    """Sizes by input (a name or a glob) and axis."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        return self._need_one_of("sizes", "axes")


class FreeAxes(NamingStep):
    """Makes static axes dynamic, and repairs the constants that held the old size."""

    type: Literal["free_axes"] = "free_axes"
    axes: dict[Name, dict[Integer, Name]] = Field(min_length=1)
    """Axis names by input (a name or a glob) and axis."""


class RenameTensors(NamingStep):
    """Renames inputs, outputs or inner values."""

    type: Literal["rename_tensors"] = "rename_tensors"
    names: dict[Name, Name] = Field(min_length=1)
    """New names by old name."""


class Extract(NamingStep):
    """Cuts out a sub-graph."""

    type: Literal["extract"] = "extract"
    inputs: list[Name] | None = None
    """The tensors that become inputs. By default, those of the model's inputs that the outputs need."""
    outputs: list[Name] | None = Field(None, min_length=1)
    """The tensors that become outputs. By default, the model's own."""
    shapes: dict[Name, list[Annotated[Size | Name | None, Field(union_mode="left_to_right")]]] = {}
    """Shapes for new inputs and outputs, where they cannot be inferred."""
    types: dict[Name, Name] = {}
    """Element types, such as `float32`, for new inputs and outputs, where they cannot be inferred."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        return self._need_one_of("inputs", "outputs")


class OpsetRange(Options):
    min: Opset | None = None
    max: Opset | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both.")
        if self.min and self.max and self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}).")
        return self


def _opset_form(opset: Any) -> str:
    return "range" if isinstance(opset, dict | OpsetRange) else "number"


class ConvertOpset(StepOptions):
    """Converts the default domain, up or down."""

    type: Literal["convert_opset"] = "convert_opset"
    opset: Annotated[Annotated[Opset, Tag("number")] | Annotated[OpsetRange, Tag("range")], Discriminator(_opset_form)]
    """The target, or a range inside which a model is left alone."""
    ir_version: Annotated[Integer, Field(ge=3)] | None = None
    """By default, the lowest that the result needs."""


class Rewrite(StepOptions):
    """Applies your rules, or built-in packs."""

    type: Literal["rewrite"] = "rewrite"
    rules: list[Rule] = Field([], max_length=MAX_RULES)
    packs: list[PackName] = []
    require_match: bool = False
    """Fail unless each of `rules` matches at least once."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        names = [rule.name for rule in self.rules]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two rules are named {twice!r}: give each its own name.")
        return self._need_one_of("rules", "packs")


class Simplify(StepOptions):
    """Folds constants and shape arithmetic, and removes what does nothing."""

    type: Literal["simplify"] = "simplify"


class Require(StepOptions):
    """Changes nothing. Fails, listing what a target device would reject."""

    type: Literal["require"] = "require"
    static_shapes: bool = False
    """Every size of every value must be a known integer."""
    domains: list[str] | None = None
    """The only operator domains allowed. The default one is `ai.onnx` or the empty string."""
    allow_ops: list[Name] | None = None
    """The only operators allowed."""
    forbid_ops: list[Name] = []

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        return self._need_one_of("static_shapes", "domains", "allow_ops", "forbid_ops")


AnyStep = (
    InferShapes
    | RenameAxes
    | FixAxes
    | FreeAxes
    | RenameTensors
    | Extract
    | ConvertOpset
    | Rewrite
    | Simplify
    | Require
)
