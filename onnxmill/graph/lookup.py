"""Finds the tensors that a user names."""

from collections.abc import Iterable

import onnx_ir as ir

from onnxmill.core.errors import UnknownName, suggest
from onnxmill.core.options import Missing
from onnxmill.graph.walk import defined_values, graphs_within


def values_by_name(*roots: ir.Graph) -> dict[str, list[ir.Value]]:
    """Index the values of some graphs and their sub-graphs, outer ones first. Two branches may use one name."""
    index: dict[str, list[ir.Value]] = {}
    for root in roots:
        for graph in graphs_within(root):
            for value in defined_values(graph):
                index.setdefault(value.name or "", []).append(value)
    return index


def report_missing(kind: str, name: str, known: Iterable[str], missing: Missing, warnings: list[str]) -> None:
    """Raise `unknown_name`, or only warn if the step was told to ignore what is missing."""
    if missing == "ignore":
        warnings.append(f"The model has no {kind} {name!r}.")
        return
    hint = suggest(name, known) or " `onnxmill inspect` lists the names; `missing: ignore` lets the step go on."
    raise UnknownName(f"The model has no {kind} {name!r}.{hint}", details={"name": name})
