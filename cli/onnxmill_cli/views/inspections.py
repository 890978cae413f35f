"""A model's description, or the tensors that a search found in it."""

from rich.console import RenderableType
from rich.filesize import decimal
from rich.text import Text

from onnxmill.core.errors import listing
from onnxmill.core.phrases import count, opsets, signature
from onnxmill.core.report import TensorSummary
from onnxmill.inspection.description import FoundTensor, Inspection
from onnxmill_cli.terminal import Cell, fields, lines, text, unbroken


def inspection_blocks(model: Inspection) -> list[RenderableType]:
    if model.tensors is not None:
        return _found(model.tensors)
    about: list[tuple[str, Cell]] = [
        ("Opset", f"{opsets(model)} (IR version {model.ir_version})"),
        ("Producer", model.producer),
        ("Size", f"{decimal(model.bytes)}, {count(model.parameters, 'parameter')}"),
        ("Weights in", listing(model.weights_files)),
        ("Inputs", _tensor_lines(model.inputs)),
        ("Outputs", _tensor_lines(model.outputs)),
        ("Nodes", f"{model.nodes:,}"),
        ("Operators", ", ".join(f"{nodes:,} {name}" for name, nodes in model.operators.items())),
        ("Functions", listing(model.functions)),
    ]
    return [fields(about)]


def _tensor_lines(tensors: list[TensorSummary]) -> Text:
    return lines(text((tensor.name, "bold"), "  ", signature(tensor)) for tensor in tensors)


def _found(tensors: list[FoundTensor]) -> list[RenderableType]:
    if not tensors:
        return [text("No tensor matches. Search for part of a name, a glob such as '*', or an operator.")]
    rows = [text((tensor.name, "bold"), "  ", signature(tensor), (f"  {_origin(tensor)}", "dim")) for tensor in tensors]
    return [unbroken(rows), text((count(len(tensors), "tensor"), "dim"))]


def _origin(tensor: FoundTensor) -> str:
    return f"{tensor.made_by}, in a sub-graph" if tensor.in_subgraph else tensor.made_by
