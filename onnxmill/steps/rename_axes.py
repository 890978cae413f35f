"""Renames dynamic axes everywhere, inside expressions too. It changes annotations only."""

from collections.abc import Mapping

import onnx_ir as ir

from onnxmill.axes.annotations import annotated_axes, declared, declared_rank, derived
from onnxmill.axes.renaming import Renaming
from onnxmill.axes.selection import Axis, Selector
from onnxmill.core.errors import InvalidPipeline, VerificationFailed
from onnxmill.core.report import StepReport
from onnxmill.graph.lookup import report_missing, values_by_name
from onnxmill.graph.walk import required_inputs
from onnxmill.pipeline.steps import Missing, RenameAxes
from onnxmill.shapes.analysis import analyze
from onnxmill.steps.contract import perform


class RenameAxesReport(StepReport):
    type: str = "rename_axes"
    renamed: dict[str, str]
    """New names by old name or expression. An input axis that had no name is here as `<input>_dim_<axis>`."""


def rename_axes(
    model: ir.Model,
    *,
    axes: Mapping[str, Mapping[int, str]] | None = None,
    names: Mapping[str, str] | None = None,
    merge: bool = False,
    missing: Missing = "error",
) -> RenameAxesReport:
    """Name axes by their place (`axes={"x": {0: "batch"}}`) or by their old name (`names={"N": "batch"}`)."""
    options = {"axes": axes or {}, "names": names or {}, "merge": merge, "missing": missing}
    return perform(apply, model, RenameAxes.parse(options))


def apply(model: ir.Model, options: RenameAxes) -> RenameAxesReport:
    facts = analyze(model)
    renaming = Renaming(model, facts)
    warnings: list[str] = []

    def static_size(axis: Axis) -> int | None:
        size = derived(facts, axis) if declared(axis) is None else declared(axis)
        return size if isinstance(size, int) else None

    selector = Selector(
        named=values_by_name(model.graph),
        globbed=[*required_inputs(model.graph), *model.graph.outputs],
        rank=lambda value: facts.rank(value) if value.shape is None else declared_rank(value),
        fits_glob=lambda axis: static_size(axis) is None,
    )
    for axis, new in selector.select(options.axes, options.missing, warnings).items():
        if (size := static_size(axis)) is not None:
            raise InvalidPipeline(
                f"The {axis} is static ({size}), and constants in the graph may rely on that. "
                "To make an input's axis dynamic, use free_axes, which repairs them."
            )
        renaming.name_axis(axis, new)
    for old, new in options.names.items():
        if old in renaming.old_names:
            renaming.rename(old, new)
        else:
            report_missing("axis named", old, sorted(renaming.old_names), options.missing, warnings)
    if not options.merge:
        renaming.check_conflicts()
    changed = renaming.apply()
    renamed = {old: new for old, new in renaming.renamed.items() if old != new}
    return RenameAxesReport(changed=changed, warnings=warnings, renamed=renamed)


def check(model: ir.Model, options: RenameAxes, report: RenameAxesReport) -> None:
    gone = report.renamed.keys() - {
        *options.names.values(),
        *(new for by in options.axes.values() for new in by.values()),
    }
    for axis in annotated_axes(model):
        if declared(axis) in gone:
            raise VerificationFailed(f"After renaming, the {axis} is still named {declared(axis)!r}.")
