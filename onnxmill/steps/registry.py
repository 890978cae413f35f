"""Finds the class of each type of step: among the built-in ones, and then in installed packages."""

import contextlib
import functools
import operator
import pkgutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from importlib import metadata
from typing import Annotated, Any, NoReturn, get_type_hints

from pydantic import ConfigDict, Field, GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from onnxmill.core.errors import InvalidPipeline, PluginFailed, suggest
from onnxmill.core.report import StepReport
from onnxmill.steps.contract import Step

ENTRY_POINT_GROUP = "onnxmill.steps"

BUILT_IN = {
    "infer_shapes": "InferShapes",
    "rename_axes": "RenameAxes",
    "fix_axes": "FixAxes",
    "free_axes": "FreeAxes",
    "rename_tensors": "RenameTensors",
    "extract": "Extract",
    "edit_inputs": "EditInputs",
    "edit_outputs": "EditOutputs",
    "set_metadata": "SetMetadata",
    "merge": "Merge",
    "split": "Split",
    "convert_opset": "ConvertOpset",
    "rewrite": "Rewrite",
    "simplify": "Simplify",
    "cast": "Cast",
    "quantize": "Quantize",
    "target": "Target",
    "require": "Require",
}
"""The name of each step's class, in the module `onnxmill.steps.<type>`."""

_remote_types: ContextVar[Callable[[], Collection[str]]] = ContextVar("remote_types", default=tuple)


class RemoteStep(Step[StepReport]):
    """A step that a service has, and this machine does not. Its options are the service's to check."""

    model_config = ConfigDict(extra="allow")

    def apply(self, model: object, context: object) -> NoReturn:
        raise InvalidPipeline(f"The step {self.type!r} is not installed here.")


@contextlib.contextmanager
def accepting_remote_steps(list_types: Callable[[], Collection[str]]) -> Iterator[None]:
    """Let the pipelines that are read inside have these types too. They are asked for only if one is unknown."""
    token = _remote_types.set(list_types)
    try:
        yield
    finally:
        _remote_types.reset(token)


@functools.cache
def _plugins() -> dict[str, list[metadata.EntryPoint]]:
    plugins: dict[str, list[metadata.EntryPoint]] = {}
    for entry in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        if entry.name not in BUILT_IN:
            plugins.setdefault(entry.name, []).append(entry)
    return plugins


def step_types() -> list[str]:
    return [*BUILT_IN, *_plugins()]


@functools.cache
def step_class(step_type: str) -> type[Step[Any]]:
    """A plug-in is imported only here, so one that is broken harms no pipeline that does not use it."""
    if step_type in BUILT_IN:
        built_in: type[Step[Any]] = pkgutil.resolve_name(f"onnxmill.steps.{step_type}:{BUILT_IN[step_type]}")
        return built_in
    entry, *rivals = _plugins()[step_type]
    if rivals:
        raise PluginFailed(f"Both {entry.value} and {rivals[0].value} are the step {step_type!r}. Uninstall one.")
    try:
        found = entry.load()
    except Exception as error:
        raise PluginFailed(f"The step {step_type!r} could not be loaded from {entry.value}: {error!r}.") from error
    if not (isinstance(found, type) and issubclass(found, Step) and found.model_fields["type"].default == step_type):
        raise PluginFailed(
            f"{entry.value} must be an onnxmill.Step with `type: Literal[{step_type!r}] = {step_type!r}`."
        )
    return found


def plugin_versions(types: Iterable[str]) -> dict[str, str]:
    """Return the versions of the packages that these types of step come from, as they are on disk now."""
    entries = (entry for step_type in types if step_type not in BUILT_IN for entry in _plugins().get(step_type, ()))
    return {name: metadata.version(name) for name in sorted({entry.dist.name for entry in entries if entry.dist})}


def findings(report: StepReport) -> list[str]:
    """Say what a step found. Reports of the first release hold no findings, so theirs are worded here."""
    found = report.findings
    if not found and report.type in BUILT_IN:
        step = step_class(report.type).model_construct(type=report.type)
        if report_class := get_type_hints(step.describe).get("report"):
            found = step.describe(report_class.model_validate(report.model_dump()))
    return found or ["changed the model" if report.changed else "nothing to change"]


def _read_step(fields: object) -> Step[Any]:
    if isinstance(fields, Step):
        return fields
    if not isinstance(fields, Mapping) or "type" not in fields:
        raise ValueError("a step is a mapping with a `type`, such as `- type: infer_shapes`.")
    step_type = fields["type"]
    if step_type in list(BUILT_IN) or step_type in step_types():
        return _reader(step_type).validate_python({step_type: fields})[step_type]
    known = list(dict.fromkeys([*step_types(), *_remote_types.get()()]))
    if step_type in known:
        return RemoteStep.model_construct(set(fields), **fields)
    hint = suggest(str(step_type), known) or f" The types are: {', '.join(known)}."
    raise ValueError(f"unknown step type {step_type!r}.{hint}")


@functools.cache
def _reader(step_type: str) -> TypeAdapter[dict[str, Step[Any]]]:
    """The mapping puts the type into each error's place, as in `steps[2].convert_opset.opset`."""
    return TypeAdapter(dict[str, step_class(step_type)])  # type: ignore[misc, arg-type]


class _ByType:
    """Has pydantic read, write and describe a step as the class that its `type` names."""

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(_read_step)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        classes = []
        for step_type in step_types():
            with contextlib.suppress(PluginFailed):  # a pipeline that uses it is told why
                classes.append(step_class(step_type))
        union: Any = functools.reduce(operator.or_, classes)
        return handler(TypeAdapter(Annotated[union, Field(discriminator="type")]).core_schema)


AnyStep = Annotated[Step[Any], _ByType()]
