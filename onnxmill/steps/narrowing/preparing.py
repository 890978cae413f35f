"""What both steps do first: exact edits that are verified as such, and finding the nodes that the user named."""

import fnmatch
from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from onnxmill.core.claims import Claim
from onnxmill.core.errors import UnknownName, UnsupportedConversion, suggest
from onnxmill.graph.constants import stored_constant
from onnxmill.graph.walk import all_nodes, default_opset
from onnxmill.steps.contract import StepContext
from onnxmill.steps.convert_opset import ConvertOpset
from onnxmill.verify.history import History
from onnxmill.verify.samples import Samples


def prepare(model: ir.Model, context: StepContext, opset: int, ir_version: int) -> bool:
    """Write out the functions, whose calls need types of their own, and raise the opset. Says if anything changed."""
    has_functions = bool(model.functions)
    if has_functions:
        context.progress("Writing out functions")
        InlinePass()(model)
        context.checkpoint(Claim())
    converts = (default_opset(model) or opset) < opset
    if converts:
        context.progress(f"Converting to opset {opset}")
        try:
            ConvertOpset(opset=opset).apply(model, context)
        except UnsupportedConversion as error:
            raise UnsupportedConversion(f"These types need opset {opset}. {error}", details=error.details) from None
        context.checkpoint(Claim(edits="opset"))
    if model.ir_version < 4:  # where every initializer must be an input too, and is no less a constant
        model.graph.inputs[:] = [value for value in model.graph.inputs if not value.is_initializer()]
    model.ir_version = max(model.ir_version, ir_version)
    model.opset_imports.setdefault("", opset)
    return has_functions or converts


def samples_of(model: ir.Model, context: StepContext) -> Samples:
    return context.samples or Samples.of(context.verify, History(model, context.verify)).seen()


def names_of(node: ir.Node, model: ir.Model) -> list[str]:
    weights = [value for value in node.inputs if value is not None and stored_constant(value, model) is not None]
    return list(filter(None, [node.name, *(value.name for value in (*node.outputs, *weights))]))


def node_label(node: ir.Node) -> str:
    return node.name or next((value.name for value in node.outputs if value.name), node.op_type)


def named_nodes(model: ir.Model, patterns: Sequence[str]) -> set[ir.Node]:
    names = {node: names_of(node, model) for node in all_nodes(model)} if patterns else {}
    found: set[ir.Node] = set()
    for pattern in patterns:
        matches = [node for node, own in names.items() if pattern in own or fnmatch.filter(own, pattern)]
        if not matches:
            hint = suggest(pattern, {name for own in names.values() for name in own})
            raise UnknownName(f"keep_float names {pattern!r}, but no node, output or weight has such a name.{hint}")
        found.update(matches)
    return found
