"""A profile as a pipeline or a file holds it. Importing this module loads no engine."""

import functools
from importlib import resources
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator
from ruamel.yaml import YAML

from onnxmill.core.claims import RuntimeName
from onnxmill.core.errors import suggest
from onnxmill.core.options import Integer, Name, Opset, OpsetRange, Options
from onnxmill.rules.spec import Rule

MAX_OPERATORS = 2000
MAX_TRAPS = 200

ElementType = Literal[
    "bool", "string", "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
    "int2", "int4", "int8", "int16", "int32", "int64", "uint2", "uint4", "uint8", "uint16", "uint32", "uint64",
    "float4e2m1", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "float8e8m0",
]  # fmt: skip
_Count = Annotated[Integer, Field(ge=0)]
_FILES = resources.files("onnxmill.profiles")


@functools.cache
def built_in_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in (_FILES / "data").iterdir())


@functools.cache
def known_traps() -> dict[str, dict[str, Any]]:
    """Return the traps that a profile may name. Each has the rules that avoid it, and a model that springs it."""
    return dict(YAML(typ="safe").load((_FILES / "traps.yaml").read_bytes()))


def _among(known: list[str], noun: str, name: str) -> str:
    if name not in known:
        raise ValueError(f"unknown {noun} {name!r}.{suggest(name, known) or f' The {noun}s are: ' + ', '.join(known)}")
    return name


def _form(given: object) -> str:
    return "fields" if isinstance(given, dict | Options) else "name"


ProfileName = Annotated[str, AfterValidator(lambda name: _among(built_in_names(), "profile", name))]
TrapName = Annotated[str, AfterValidator(lambda name: _among(list(known_traps()), "trap", name))]
Trap = Annotated[Annotated[TrapName, Tag("name")] | Annotated[Rule, Tag("fields")], Discriminator(_form)]


class OperatorLimits(Options):
    """What one operator takes, where that is less than the standard allows."""

    dtypes: list[ElementType] | None = None
    """The types of its data: the first input, or the second of a Where."""
    min_rank: _Count | None = None
    max_rank: _Count | None = None
    """These two bound the highest rank among its inputs and outputs."""
    attributes: dict[Name, list[Integer | float | str]] = {}
    """The values that work. Each element of a list attribute must be one of them."""
    constant_inputs: list[_Count] = []
    """The places of the inputs that must be constants."""
    size_inputs: list[_Count] = []
    """The places of the inputs that must follow from the sizes of the model's inputs, and not from their values."""
    absent_inputs: list[_Count] = []
    """The places of the optional inputs that must be left out."""
    max_outputs: _Count | None = None
    opset: OpsetRange | None = None
    """The opsets at which it works."""


class ProfileRuntime(Options):
    name: RuntimeName
    version: Name | None = None
    """The start of the versions that the profile is for, such as `4` or `1.15`."""


class Profile(Options):
    """What a runtime or a device takes. Whatever is left out is not limited."""

    extends: ProfileName | None = None
    """A built-in profile to start from. `forbid_ops`, `operators` and `traps` add to it; other keys replace its own."""
    name: Name | None = None
    runtime: ProfileRuntime | None = None
    """The runtime on which verification runs the result, if it is installed."""
    measured_on: Name | None = None
    """The runtime and version on which `onnxmill probe` made the profile."""
    read_from: Name | None = None
    """The document that the profile was taken from, if it was not measured."""
    opset: (
        Annotated[Annotated[Opset, Tag("name")] | Annotated[OpsetRange, Tag("fields")], Discriminator(_form)] | None
    ) = None
    """One opset, or a range inside which a model keeps its own."""
    preferred_opset: Opset | None = None
    """The opset to try if the model does not fit at its own."""
    ir_version: Annotated[Integer, Field(ge=3)] | None = None
    """The highest IR version."""
    domains: list[str] | None = None
    """The only operator domains allowed. The default one is `ai.onnx` or the empty string."""
    allow_ops: list[Name] | None = Field(None, max_length=MAX_OPERATORS)
    """The only operators allowed, beside those in `operators`."""
    forbid_ops: list[Name] = Field([], max_length=MAX_OPERATORS)
    operators: dict[Name, OperatorLimits] = Field({}, max_length=MAX_OPERATORS)
    dtypes: list[ElementType] | None = None
    """The only element types allowed, except where the standard leaves no choice, as for the shape of a Reshape."""
    constant_dtypes: list[ElementType] | None = None
    """The only element types in which a constant may be stored."""
    max_rank: Annotated[Integer, Field(ge=1)] | None = None
    static_shapes: bool = False
    """Every size of every value must be a known integer."""
    fold_constants: bool = False
    """The runtime cannot be trusted with shape arithmetic that could have been worked out beforehand."""
    traps: list[Trap] = Field([], max_length=MAX_TRAPS)
    """Patterns that the runtime gets wrong: known ones by name, or rules that avoid them."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_dump(exclude_defaults=True, exclude={"name"}):
            raise ValueError(f"the profile is empty. Give limits, or one of: {', '.join(built_in_names())}.")
        return self

    @property
    def opsets(self) -> OpsetRange | None:
        return OpsetRange(min=self.opset, max=self.opset) if isinstance(self.opset, int) else self.opset


ProfileLike = Annotated[Annotated[ProfileName, Tag("name")] | Annotated[Profile, Tag("fields")], Discriminator(_form)]


def resolve(profile: str | Profile) -> Profile:
    """Return a profile that extends no other."""
    if isinstance(profile, str):
        return _built_in(profile)
    if profile.extends is None:
        return profile
    base = _built_in(profile.extends)
    # Stored pipelines omit defaults, so a key that has its default must count as left out.
    own = {key: getattr(profile, key) for key in profile.model_dump(exclude_defaults=True, exclude={"extends"})}
    added = {
        "forbid_ops": base.forbid_ops + profile.forbid_ops,
        "operators": base.operators | profile.operators,
        "traps": base.traps + profile.traps,
    }
    if profile.allow_ops is not None:
        added["operators"] = {k: v for k, v in base.operators.items() if k in profile.allow_ops} | profile.operators
    if profile.opset is not None:
        own.setdefault("preferred_opset", None)
    return base.model_copy(update=own | added)


@functools.cache
def _built_in(name: str) -> Profile:
    return Profile.parse({"name": name, **YAML(typ="safe").load((_FILES / "data" / f"{name}.yaml").read_bytes())})
