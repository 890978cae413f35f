"""Cuts out the sub-graph between some tensors, in the main graph or inside a branch or a loop's body."""

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from onnxmill.core.errors import InvalidCut, InvalidPipeline, VerificationFailed
from onnxmill.core.report import StepReport
from onnxmill.graph.lookup import report_missing, values_by_name
from onnxmill.graph.walk import defined_values, graphs_within
from onnxmill.pipeline.steps import Extract, Missing
from onnxmill.shapes.analysis import analyze
from onnxmill.steps.contract import perform
from onnxmill.steps.extract.cut import Cut, Nesting, plan_cut
from onnxmill.steps.extract.interface import require_whole, signature
from onnxmill.steps.extract.surgery import carry_out


class ExtractReport(StepReport):
    type: str = "extract"
    inputs: list[str]
    outputs: list[str]
    nodes_kept: int
    """In the result's main graph."""


def extract(
    model: ir.Model,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    types: Mapping[str, str] | None = None,
    missing: Missing = "error",
) -> ExtractReport:
    """Keep only what computes `outputs` from `inputs`.

    Leave out `inputs` for those that the outputs need, and `outputs` for the model's own. `shapes` and `types`
    describe new inputs and outputs where they cannot be inferred.
    """
    options = {"inputs": inputs, "outputs": outputs, "shapes": shapes or {}, "types": types or {}, "missing": missing}
    return perform(apply, model, Extract.parse(options))


def apply(model: ir.Model, options: Extract) -> ExtractReport:
    warnings: list[str] = []
    cut = _plan(model, options, warnings)
    warnings += [f"No output needs the input {value.name!r}." for value in cut.unused_inputs]
    before = _outline(model.graph)
    _cut_and_describe(model, cut, options)
    return ExtractReport(
        changed=_outline(model.graph) != before or bool(options.shapes or options.types),
        warnings=warnings,
        inputs=[value.name or "" for value in model.graph.inputs[: len(cut.inputs)]],
        outputs=[value.name or "" for value in model.graph.outputs],
        nodes_kept=len(cut.nodes),
    )


def check(model: ir.Model, options: Extract, report: ExtractReport) -> None:
    for asked, values in ((options.inputs, model.graph.inputs), (options.outputs, model.graph.outputs)):
        names = [value.name for value in values]
        expected = [name for name in asked or [] if name in names or options.missing == "error"]
        if names[: len(expected)] != expected:
            raise VerificationFailed(f"The extracted model has {names} where {expected} was asked for.")


def _outline(graph: ir.Graph) -> object:
    return [value.name for value in (*graph.inputs, *graph.outputs)], len(graph), len(graph.initializers)


def _plan(model: ir.Model, options: Extract, warnings: list[str]) -> Cut:
    index = values_by_name(model.graph)
    inputs, outputs = (
        _known(model, names or [], index, options, warnings) for names in (options.inputs, options.outputs)
    )
    if options.outputs and not outputs:
        raise InvalidCut("The model has none of the cut's outputs, so nothing would be left of it.")
    nesting = Nesting(model.graph)
    chosen = nesting.choose([index[name] for name in (*inputs, *outputs)])
    cut_inputs = chosen[: len(inputs)] if inputs or options.inputs == [] else None
    cut = plan_cut(nesting, cut_inputs, chosen[len(inputs) :] or list(model.graph.outputs))
    interface = {value.name or "" for value in (*cut.inputs, *cut.outputs)}
    for name in (*options.shapes, *options.types):
        if name not in interface:
            report_missing("input or output of the cut named", name, sorted(interface), options.missing, warnings)
    return cut


def _known(
    model: ir.Model, names: list[str], index: Mapping[str, object], options: Extract, warnings: list[str]
) -> list[str]:
    if len(set(names)) < len(names):
        raise InvalidPipeline(f"{next(name for name in names if names.count(name) > 1)!r} is listed twice.")
    for name in (name for name in names if name not in index):
        for function in model.functions.values():
            if name in values_by_name(function.graph):
                raise InvalidCut(
                    f"{name!r} is local to the function {function.name!r}, and has another value at each call. "
                    "Cut at the inputs or outputs of a call."
                )
        report_missing("tensor", name, index, options.missing, warnings)
    return [name for name in names if name in index]


def _cut_and_describe(model: ir.Model, cut: Cut, options: Extract) -> None:
    requested = options.shapes.keys() | options.types.keys()
    old_interface = {*model.graph.inputs, *model.graph.outputs}
    facts = analyze(model)
    signatures = {
        value: signature(value, facts, options)
        for value in (*cut.inputs, *cut.outputs)
        if value.name in requested or value not in old_interface or (value in cut.inputs and value.producer())
    }
    # What is stated about an input may be all that is needed to infer the outputs, and may outdate annotations.
    infer_again = any(value.name in requested for value in cut.inputs)
    for value, found in signatures.items():
        if value in cut.inputs or not infer_again:
            require_whole(value, found)
    for value, found in signatures.items():
        found.write(value)
    carry_out(model, cut)
    if infer_again:
        _annotate_again(model, options)


def _annotate_again(model: ir.Model, options: Extract) -> None:
    facts = analyze(model)
    for graph in graphs_within(model.graph):
        for value in defined_values(graph):
            if value in model.graph.outputs:
                found = signature(value, facts, options)
                require_whole(value, found)
                found.write(value)
            elif value.shape is not None and value.producer() is not None:
                facts.annotate(value)
