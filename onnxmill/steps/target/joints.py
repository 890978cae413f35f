"""Cancels the Casts and Reshapes that meet where two neighbouring nodes were each given another type or rank."""

import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.moves import LOSSLESS
from onnxmill.graph.editor import Editor
from onnxmill.graph.internals import has_meta
from onnxmill.graph.origin import Origin, mark, origin_of
from onnxmill.graph.pruning import remove_unused
from onnxmill.graph.walk import all_nodes
from onnxmill.shapes.analysis import Analysis
from onnxmill.steps.target.ranks import is_explicit_reshape

_ORIGIN = Origin("merging of Casts and Reshapes")
_NARROWER = {(DataType.INT64, DataType.INT32), (DataType.DOUBLE, DataType.FLOAT)}


def cancel_joints(facts: Analysis, misfits: set[ir.Node]) -> None:
    """The source's own pairs are left alone, unless one of the two does not fit."""
    editor = Editor(facts.model)
    for node in list(all_nodes(facts.model)):
        if node.graph is None or node.domain or node.op_type not in ("Cast", "Reshape"):
            continue
        while (source := _source_beyond(node, facts, misfits)) is not None:
            (middle, *_), earlier = node.inputs, origin_of(node)
            node.replace_input_with(0, source)
            mark(node, earlier or _ORIGIN)
            remove_unused(filter(None, [middle]))
        source, (output,) = node.inputs[0], node.outputs
        if source is None or not origin_of(node) or not _is_same(facts, source, output):
            continue
        builder, maker = editor.at(node, _ORIGIN), source.producer()
        if not output.is_graph_output():
            builder.replace([source])
        elif maker is not None and maker.graph is node.graph and not source.is_graph_output():
            builder.adopt(source)  # it takes the output's name
            builder.replace([source])


def _source_beyond(node: ir.Node, facts: Analysis, misfits: set[ir.Node]) -> ir.Value | None:
    middle = node.inputs[0]
    first = middle.producer() if middle is not None else None
    if middle is None or first is None or first.domain or first.op_type != node.op_type:
        return None
    if (source := first.inputs[0]) is None or not any(origin_of(each) or each in misfits for each in (first, node)):
        return None
    if node.op_type == "Reshape":
        return source if is_explicit_reshape(node, facts.model) else None
    before, between, after = (facts.dtype(value) for value in (source, middle, node.outputs[0]))
    is_lossless = (has_meta(first) and LOSSLESS in first.meta) or _holds_all(between, before)
    return source if is_lossless or (between, after) in _NARROWER else None


def _holds_all(wide: DataType | None, narrow: DataType | None) -> bool:
    if wide is None or narrow is None or DataType.STRING in (wide, narrow):
        return False
    if narrow is DataType.BOOL or (wide, narrow) in _NARROWER:
        return True
    if wide.is_integer() and narrow.is_integer():
        return bool(wide.min <= narrow.min and narrow.max <= wide.max)
    return wide in (DataType.FLOAT, DataType.DOUBLE) and narrow.bitwidth <= 16


def _is_same(facts: Analysis, source: ir.Value, output: ir.Value) -> bool:
    before, after = facts.shape(source), facts.shape(output)
    if (maker := output.producer()) is not None and maker.op_type == "Cast":
        return facts.dtype(source) is not None and facts.dtype(source) == facts.dtype(output)
    return (
        before is not None and after is not None and len(before) == len(after) and all(map(facts.equal, before, after))
    )
