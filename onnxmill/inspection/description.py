"""Describes a model's file, and finds tensors in it: what a user needs in order to write a pipeline."""

import fnmatch
from pathlib import Path

import onnx_ir as ir

from onnxmill.core.report import ModelSummary, TensorSummary
from onnxmill.files.loading import load_with_size
from onnxmill.files.saving import data_files
from onnxmill.files.slots import tensor_slots
from onnxmill.files.summary import shape_list, summarize, type_name
from onnxmill.graph.walk import defined_values, graphs_within, operator_name
from onnxmill.shapes.analysis import analyze


class FoundTensor(TensorSummary):
    made_by: str
    """An operator, `input` or `initializer`."""
    in_subgraph: bool


class Inspection(ModelSummary):
    producer: str
    parameters: int
    """The elements of all stored tensors."""
    weights_files: list[str]
    functions: list[str]
    tensors: list[FoundTensor] | None
    """What the search found, in the graph's order, with inferred shapes."""


def inspect_model(path: Path, search: str | None = None) -> Inspection:
    """`search` is a part of a tensor's name or a glob, or an operator whose outputs are wanted. Case is ignored."""
    model, size = load_with_size(path)
    return Inspection(
        **dict(summarize(model, size)),
        producer=f"{model.producer_name or ''} {model.producer_version or ''}".strip(),
        parameters=sum(slot.tensor.size for slot in tensor_slots(model)),
        weights_files=sorted(file.name for file in data_files(model) if not file.is_graph_file),
        functions=[f"{function.domain}.{function.name}" for function in model.functions.values()],
        tensors=None if search is None else _find(model, search.lower()),
    )


def _find(model: ir.Model, search: str) -> list[FoundTensor]:
    facts = analyze(model)
    found = []
    for value in (value for graph in graphs_within(model.graph) for value in defined_values(graph)):
        name, made_by = value.name or "", _made_by(value)
        if search in name.lower() or fnmatch.fnmatchcase(name.lower(), search) or search == made_by.lower():
            found.append(
                FoundTensor(
                    name=name,
                    type=type_name(facts.type(value)),
                    shape=shape_list(facts.ir_shape(value)),
                    made_by=made_by,
                    in_subgraph=value.graph is not model.graph,
                )
            )
    return found


def _made_by(value: ir.Value) -> str:
    if (node := value.producer()) is not None:
        return operator_name(node)
    return "initializer" if value.is_initializer() else "input"
