"""Makes dynamic axes static, and with them every declared size that follows. It changes annotations only."""

from collections.abc import Mapping

import onnx_ir as ir

from onnxmill.axes.annotations import declared, declared_names, declared_rank, input_symbols
from onnxmill.axes.selection import Axis, Selector
from onnxmill.core.errors import InvalidPipeline, ShapeConflict, VerificationFailed
from onnxmill.core.report import StepReport
from onnxmill.graph.lookup import report_missing, values_by_name
from onnxmill.graph.walk import required_inputs
from onnxmill.pipeline.steps import FixAxes, Missing
from onnxmill.shapes.analysis import Analysis, analyze
from onnxmill.steps.contract import perform
from onnxmill.steps.fix_axes.fixing import settle, write_sizes


class FixAxesReport(StepReport):
    type: str = "fix_axes"
    fixed: dict[str, dict[int, int]]
    """Sizes by input and axis, with those that followed from the ones given."""


def fix_axes(
    model: ir.Model,
    *,
    sizes: Mapping[str, int] | None = None,
    axes: Mapping[str, Mapping[int, int]] | None = None,
    missing: Missing = "error",
) -> FixAxesReport:
    """Give axes a size by their name (`sizes={"batch": 1}`) or by their place (`axes={"x": {0: 1}}`)."""
    return perform(apply, model, FixAxes.parse({"sizes": sizes or {}, "axes": axes or {}, "missing": missing}))


def apply(model: ir.Model, options: FixAxes) -> FixAxesReport:
    before = analyze(model)
    warnings: list[str] = []
    wishes = _wishes(model, before, options, warnings)
    sizes, facts = settle(model, before, wishes)
    fixed: dict[str, dict[int, int]] = {}
    for name, size in sizes.items():
        for place in before.input_axes[name]:
            fixed.setdefault(place.value.name or "", {})[place.axis] = size
    warnings += [f"{name!r} follows from the others, and is now {sizes[name]}." for name in sizes if name not in wishes]
    return FixAxesReport(changed=bool(wishes) and write_sizes(model, facts, sizes), warnings=warnings, fixed=fixed)


def check(model: ir.Model, options: FixAxes, report: FixAxesReport) -> None:
    for value in model.graph.inputs:
        for position, size in report.fixed.get(value.name or "", {}).items():
            if declared(axis := Axis(value, position)) != size:
                raise VerificationFailed(f"The {axis} is {declared(axis)!r}, not {size}.")


def _wishes(model: ir.Model, facts: Analysis, options: FixAxes, warnings: list[str]) -> dict[str, int]:
    """Return the sizes asked for, all by name."""
    known = declared_names(model, facts.input_axes) | facts.input_axes.keys()
    for name in options.sizes:
        if name not in known:
            report_missing("axis named", name, sorted(known), options.missing, warnings)
    wishes = {name: size for name, size in options.sizes.items() if name in known}
    symbols = input_symbols(facts)
    selector = Selector(
        values_by_name(model.graph), required_inputs(model.graph), declared_rank, symbols.__contains__, "input"
    )
    for axis, size in selector.select(options.axes, options.missing, warnings).items():
        old = symbols.get(axis) or declared(axis)
        if old is None:
            raise InvalidPipeline(f"{axis.value.name!r} is not an input. Fix the axes of the inputs that decide it.")
        if isinstance(old, int) and old != size:
            raise ShapeConflict(f"The {axis} is already static ({old}). To make it {size}, use free_axes first.")
        if isinstance(old, str) and wishes.setdefault(old, size) != size:
            raise ShapeConflict(f"The {axis} is {old!r}, which is given two sizes: {wishes[old]} and {size}.")
    return wishes
