"""Converts the default domain to another opset, up or down."""

from collections.abc import Mapping

import onnx_ir as ir
from pydantic import BaseModel

from onnxmill.core.errors import VerificationFailed
from onnxmill.core.report import StepReport
from onnxmill.graph.walk import default_opset
from onnxmill.opsets.conversion import convert
from onnxmill.pipeline.steps import ConvertOpset, OpsetRange
from onnxmill.steps.contract import perform


class OperatorCounts(BaseModel):
    relabelled: int = 0
    """Nodes that mean the same at the target as they stand."""
    adapted: int = 0
    """Nodes that keep their operator, with other attributes or inputs, or with new nodes around them."""
    rebuilt: int = 0
    """Nodes that gave way to other operators."""


class ConvertOpsetReport(StepReport):
    type: str = "convert_opset"
    source_opset: int | None
    """None if the model did not import the default domain."""
    opset: int | None
    source_ir_version: int
    ir_version: int
    operators: dict[str, OperatorCounts] = {}
    inlined_functions: list[str] = []
    """Local functions that could not be converted as they stood, as `domain.name`."""


def convert_opset(
    model: ir.Model, *, opset: int | Mapping[str, int], ir_version: int | None = None
) -> ConvertOpsetReport:
    """Take the model to `opset`: a number, or `{"min": ..., "max": ...}` to leave alone a model inside that range.

    If that cannot be done exactly, the error lists every node in the way, and the model is unchanged.
    Otherwise `model.graph` and the functions may be new objects: look up nodes and values again.
    """
    return perform(apply, model, ConvertOpset.parse({"opset": opset, "ir_version": ir_version}))


def apply(model: ir.Model, options: ConvertOpset) -> ConvertOpsetReport:
    source, source_ir_version = default_opset(model), model.ir_version
    report = ConvertOpsetReport(
        changed=False,
        source_opset=source,
        opset=source,
        source_ir_version=source_ir_version,
        ir_version=source_ir_version,
    )
    target = _target(source, options.opset)
    is_in_range = isinstance(options.opset, OpsetRange) and target == source
    if target is None or (is_in_range and options.ir_version is None):
        return report
    outcome = convert(model, target, options.ir_version)
    report.opset, report.ir_version, report.warnings = target, model.ir_version, outcome.warnings
    report.operators = {
        op_type: OperatorCounts.model_validate(counts) for op_type, counts in sorted(outcome.treatments.items())
    }
    report.inlined_functions = [f"{domain}.{name}" for domain, name, _ in outcome.inlined]
    is_edited = any(counts.adapted or counts.rebuilt for counts in report.operators.values())
    report.changed = is_edited or (source, source_ir_version) != (target, model.ir_version)
    return report


def _target(source: int | None, wanted: int | OpsetRange) -> int | None:
    if isinstance(wanted, int):
        return wanted
    if source is None:
        return None
    return wanted.max if wanted.max and source > wanted.max else max(source, wanted.min or source)


def check(model: ir.Model, options: ConvertOpset, report: ConvertOpsetReport) -> None:
    target = _target(report.source_opset, options.opset)
    owners: list[ir.Model | ir.Function] = [model, *(model.functions.values() if report.operators else ())]
    if stray := [opset for owner in owners if (opset := default_opset(owner)) not in (None, target)]:
        raise VerificationFailed(f"The result should be at opset {target}, but it or a function is at {stray[0]}.")
    if options.ir_version not in (None, model.ir_version) and target is not None:
        raise VerificationFailed(f"The result should have IR version {options.ir_version}, not {model.ir_version}.")
