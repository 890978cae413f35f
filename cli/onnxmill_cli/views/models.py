"""A model's description, the tensors that a search found in it, and what changed between two models."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rich.console import RenderableType
from rich.filesize import decimal
from rich.text import Text

from onnxmill.core.errors import listing
from onnxmill.core.phrases import count, opsets, signature
from onnxmill.core.report import TensorSummary
from onnxmill.inspection.description import FoundTensor, Inspection
from onnxmill.inspection.difference import Change, ModelDiff, NodeChange, NodeSummary, WeightChange, WeightSummary
from onnxmill_cli.terminal import Cell, fields, first_few, lines, text, unbroken
from onnxmill_cli.views.reports import totals

AnyChange = TypeVar("AnyChange", bound=Change[Any])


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


def difference_blocks(difference: ModelDiff, most: int) -> list[RenderableType | None]:
    if difference.same:
        return [text("The models are the same.")]

    def section(title: str, changes: Sequence[AnyChange], describe: Callable[[AnyChange], str]) -> Text | None:
        rows = [_mark(change) + text("  ", describe(change)) for change in changes]
        return lines([text((title, "bold"), (f" ({len(rows):,})", "dim")), *first_few(rows, most)]) if rows else None

    return [
        fields(totals(difference.before, difference.after)),
        section("Properties", difference.properties, lambda change: _sides(change, str)),
        section("Inputs", difference.inputs, _tensor),
        section("Outputs", difference.outputs, _tensor),
        section("Nodes", difference.nodes, _node),
        section("Weights", difference.weights, _weight),
        section("Annotations", difference.annotations, _tensor),
    ]


def _mark(change: Change[Any]) -> Text:
    mark, style = ("+", "green") if change.before is None else ("-", "red") if change.after is None else ("~", "yellow")
    return text((f"{mark} {change.name}", style), (f" in {change.scope}" if change.scope else "", "dim"))


def _sides(change: Change[Any], describe: Callable[[Any], str]) -> str:
    """Describe the sides that there are, and only once if they read the same."""
    return " -> ".join(dict.fromkeys(describe(side) for side in (change.before, change.after) if side is not None))


def _tensor(change: Change[TensorSummary]) -> str:
    return _sides(change, lambda tensor: signature(tensor) if tensor.type or tensor.shape else "undeclared")


def _node(change: NodeChange) -> str:
    attributes = [aspect.removeprefix("attribute ") for aspect in change.aspects if aspect.startswith("attribute ")]

    def call(node: NodeSummary) -> str:
        changed = [f"{name}={node.attributes[name]}" for name in attributes if name in node.attributes]
        name = f" named {node.name!r}" if change.aspects == ["name"] else ""
        outputs = f" making {', '.join(node.outputs)}" if "outputs" in change.aspects else ""
        return f"{node.operator}({', '.join([*node.inputs, *changed])}){name}{outputs}"

    return _sides(change, call)


def _weight(change: WeightChange) -> str:
    def kind(weight: WeightSummary) -> str:
        return f"{weight.type} {weight.shape}"

    if change.renamed:
        return f"the same values: {_sides(change, lambda weight: weight.name)}"
    if change.largest_difference is not None:
        return f"{_sides(change, kind)}, values differ by at most {change.largest_difference:.3g}"
    return _sides(change, kind) + (", other values" if change.before and change.after else "")
