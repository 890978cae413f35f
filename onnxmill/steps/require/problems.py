"""Finds what a target device would reject."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import onnx_ir as ir

from onnxmill.graph.walk import all_nodes, describe_node, operator_name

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
