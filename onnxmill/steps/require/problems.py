"""Finds what a target device would reject."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import onnx
import onnx_ir as ir

from onnxmill.core.errors import listing, suggest
from onnxmill.graph.walk import all_graphs, all_nodes, defined_values, describe_node, operator_name
from onnxmill.shapes.analysis import analyze

if TYPE_CHECKING:
    from onnxmill.steps.require import Require


def operator_problems(model: ir.Model, options: Require) -> Iterator[str]:
    by_operator: dict[tuple[str, str], list[ir.Node]] = {}
    for node in all_nodes(model):
        by_operator.setdefault((node.domain, node.op_type), []).append(node)
    for nodes in by_operator.values():
        if reason := _why_rejected(nodes[0], options, is_call=nodes[0].op_identifier() in model.functions):
            others = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
            yield f"{operator_name(nodes[0])} {reason}: the {describe_node(nodes[0])}{others}"


def _why_rejected(node: ir.Node, options: Require, *, is_call: bool) -> str | None:
    domain = node.domain or "ai.onnx"
    spellings = {node.op_type, f"{domain}.{node.op_type}"}
    if not spellings.isdisjoint(options.forbid_ops):
        return "is forbidden"
    if options.domains is not None and {domain, node.domain}.isdisjoint(options.domains):
        return f"is {'a local function ' if is_call else ''}in the domain {domain!r}, which is not allowed"
    if options.allow_ops is not None and {operator_name(node), f"{domain}.{node.op_type}"}.isdisjoint(
        options.allow_ops
    ):
        return "is not among the allowed operators"
    return None


def shape_problems(model: ir.Model) -> Iterator[str]:
    facts = analyze(model)
    inputs: list[str] = []
    inner: list[str] = []
    for value in (value for graph in all_graphs(model) for value in defined_values(graph)):
        shape = facts.ir_shape(value)
        if (shape is None or not shape.is_static()) and (value.uses() or value.is_graph_output()):
            described = f"{value.name!r} {'of unknown rank' if shape is None else shape}"
            (inputs if value in model.graph.inputs else inner).append(described)
    if inputs:
        yield f"inputs have dynamic axes, which fix_axes makes static: {listing(inputs)}"
    if inner:
        yield f"{len(inner)} values have no static shape: {listing(inner, 5)}"


def misspellings(options: Require) -> Iterator[str]:
    """A misspelt name in `forbid_ops` forbids nothing."""
    known = sorted({schema.name for schema in onnx.defs.get_all_schemas()})
    for name in options.forbid_ops:
        if "." not in name and name not in known:
            yield f"{name!r} in forbid_ops is no standard operator.{suggest(name, known)}"
