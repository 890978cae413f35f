"""Makes static axes of the inputs dynamic, and repairs the constants that held the old size."""

from collections.abc import Mapping

import onnx_ir as ir

from onnxmill.axes.annotations import Declared, declare, declared, declared_rank, derived, redeclare
from onnxmill.axes.renaming import Renaming
from onnxmill.axes.selection import Axis, Selector
from onnxmill.core.errors import ShapeConflict, VerificationFailed
from onnxmill.core.report import StepReport
from onnxmill.graph.walk import describe_node, required_inputs
from onnxmill.pipeline.steps import FreeAxes, Missing
from onnxmill.shapes.analysis import analyze
from onnxmill.shapes.sizes import Expr
from onnxmill.steps.contract import perform
from onnxmill.steps.free_axes.freeing import Freeing


class FreeAxesReport(StepReport):
    type: str = "free_axes"
    freed: dict[str, dict[int, int]]
    """The old sizes, by input and axis."""
    repaired: list[str]
    """The nodes whose constants held an old size."""


def free_axes(model: ir.Model, *, axes: Mapping[str, Mapping[int, str]], missing: Missing = "error") -> FreeAxesReport:
    """Name the axes to free by input and place: `axes={"x": {0: "batch"}}`. Axes given one name are one size."""
    return perform(apply, model, FreeAxes.parse({"axes": axes, "missing": missing}))


def apply(model: ir.Model, options: FreeAxes) -> FreeAxesReport:
    inputs = required_inputs(model.graph)
    warnings: list[str] = []
    selector = Selector(
        {value.name or "": [value] for value in inputs}, inputs, declared_rank, lambda axis: True, "input"
    )
    names = selector.select(options.axes, options.missing, warnings)
    static = {axis: size for axis in names if isinstance(size := declared(axis), int)}
    repaired = _free(model, static, names) if static else []
    # So that one pipeline serves a zoo, an axis that is dynamic already just takes the name.
    dynamic = {axis: name for axis, name in names.items() if declared(axis) != name}
    if dynamic:
        _rename(model, dynamic)
    freed: dict[str, dict[int, int]] = {}
    for axis, size in static.items():
        freed.setdefault(axis.value.name or "", {})[axis.position] = size
    return FreeAxesReport(changed=bool(static or dynamic), warnings=warnings, freed=freed, repaired=repaired)


def check(model: ir.Model, options: FreeAxes, report: FreeAxesReport) -> None:
    for value in model.graph.inputs:
        for position in report.freed.get(value.name or "", {}):
            if isinstance(declared(axis := Axis(value, position)), int):
                raise VerificationFailed(f"The {axis} is still static.")


def _free(model: ir.Model, static: Mapping[Axis, int], names: Mapping[Axis, str]) -> list[str]:
    old_sizes: dict[str, int] = {}
    for axis, size in static.items():
        if old_sizes.setdefault(names[axis], size) != size:
            raise ShapeConflict(
                f"{names[axis]!r} is given to axes of sizes {old_sizes[names[axis]]} and {size} (the {axis}), which "
                "cannot be one size. Give them different names."
            )
    for axis in static:
        declare(axis, names[axis])
    freeing = Freeing(model, old_sizes)
    try:
        freeing.run()
    except ShapeConflict:
        for axis, size in static.items():
            declare(axis, size)
        raise
    return list(map(describe_node, freeing.repaired))


def _rename(model: ir.Model, names: Mapping[Axis, str]) -> None:
    renaming = Renaming(model, analyze(model))
    for axis, name in names.items():
        renaming.name_axis(axis, name)
    renaming.apply()
    facts = analyze(model)  # sizes that were two and are now one may have a plainer form

    def plainest(axis: Axis) -> Declared:
        size = derived(facts, axis)
        return size.name if isinstance(size, Expr) and size.name in names.values() else declared(axis)

    redeclare(model, plainest)
