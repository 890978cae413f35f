"""What changed between two models: the facts behind `onnxmill diff`."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import onnx_ir as ir
from pydantic import BaseModel, computed_field

from onnxmill.core.report import ModelSummary, TensorSummary
from onnxmill.files.contents import attribute_key, digest, is_dense_numbers, pieces
from onnxmill.files.loading import load_with_size
from onnxmill.files.summary import summarize, summarize_value
from onnxmill.graph.constants import stored_constant
from onnxmill.graph.dtypes import dtype_name
from onnxmill.graph.walk import operator_name, subgraphs

_MODEL_FIELDS = ("ir_version", "producer_name", "producer_version", "domain", "model_version", "doc_string")

T = TypeVar("T")
Place = tuple[str, str]
"""A scope, and a name in it."""


class Change(BaseModel, Generic[T]):
    """`before` is None for what was added, and `after` for what was removed."""

    name: str
    scope: str = ""
    """Empty for the main graph. Else a function, or a sub-graph: `y/then_branch`, of the node that makes `y`."""
    before: T | None
    after: T | None


class NodeSummary(BaseModel):
    name: str
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, str]


class NodeChange(Change[NodeSummary]):
    aspects: list[str]
    """What differs in a node that both models have: `operator`, `name`, `inputs`, `outputs` or `attribute alpha`."""


class WeightSummary(BaseModel):
    name: str
    type: str
    shape: list[int]
    bytes: int


class WeightChange(Change[WeightSummary]):
    renamed: bool = False
    """The same contents, under another name or in another scope."""
    largest_difference: float | None = None
    """Between corresponding elements, if the shape and type are the same and the difference is finite."""


class ModelDiff(BaseModel):
    """Each list holds only what differs. Where a model keeps its weights makes no difference."""

    before: ModelSummary
    after: ModelSummary
    properties: list[Change[str]]
    """The IR version, opsets, producer, doc strings and metadata of the model, and the order of its interface."""
    inputs: list[Change[TensorSummary]]
    outputs: list[Change[TensorSummary]]
    operators: list[Change[int]]
    nodes: list[NodeChange]
    """Paired by the value that they make, or else by name. Constant nodes count as weights."""
    weights: list[WeightChange]
    annotations: list[Change[TensorSummary]]
    """The declared types and shapes of the inner values that both models have."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def same(self) -> bool:
        return not any(changes for _, changes in self if isinstance(changes, list))


class _Side:
    """One model, indexed by place."""

    def __init__(self, path: Path) -> None:
        self.model, size = load_with_size(path)
        self.summary = summarize(self.model, size)
        self.nodes: dict[Place, ir.Node] = {}
        self.weights: dict[Place, ir.TensorProtocol] = {}
        self.inner_values: dict[Place, TensorSummary] = {}
        self._index("", self.model.graph)
        for identifier, function in self.model.functions.items():
            self._index(".".join(filter(None, identifier)), function.graph)

    def _index(self, scope: str, graph: ir.Graph) -> None:
        for name, value in graph.initializers.items():
            if value.const_value is not None:
                self.weights[scope, name] = value.const_value
        for position, node in enumerate(graph):
            made = [value for value in node.outputs if value.name]
            name = (made[0].name if made else node.name) or f"#{position}"
            if made and (tensor := stored_constant(made[0], self.model)) is not None:
                self.weights[scope, name] = tensor
                continue
            self.nodes[scope, name] = node
            inner = [value for value in made if scope or not value.is_graph_output()]
            self.inner_values |= {(scope, value.name or ""): summarize_value(value) for value in inner}
            for label, subgraph in _labelled_subgraphs(node):
                self._index("/".join(filter(None, (scope, name, label))), subgraph)


def diff_models(path_a: str | os.PathLike[str], path_b: str | os.PathLike[str]) -> ModelDiff:
    """Say what turns the first model into the second. Weights are streamed, never held."""
    a, b = _Side(Path(path_a)), _Side(Path(path_b))
    return ModelDiff(
        before=a.summary,
        after=b.summary,
        properties=_changes(str, _properties(a.model, b.model), _properties(b.model, a.model)),
        inputs=_changes(TensorSummary, _inputs(a.model), _inputs(b.model)),
        outputs=_changes(TensorSummary, *({value.name: value for value in side.summary.outputs} for side in (a, b))),
        operators=_changes(int, a.summary.operators, b.summary.operators),
        nodes=list(_node_changes(a.nodes, b.nodes)),
        weights=list(_weight_changes(a.weights, b.weights)),
        annotations=[
            Change[TensorSummary](scope=scope, name=name, before=old, after=new)
            for (scope, name), old in a.inner_values.items()
            if (new := b.inner_values.get((scope, name), old)) != old
        ],
    )


def _changes(kind: type[T], before: Mapping[str, T], after: Mapping[str, T]) -> list[Change[T]]:
    return [
        Change[kind](name=name, before=before.get(name), after=after.get(name))  # type: ignore[valid-type]
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]


def _inputs(model: ir.Model) -> dict[str, TensorSummary]:
    """Return what a caller must or may feed."""
    fed = [value for value in model.graph.inputs if stored_constant(value, model) is None]
    return {value.name or "": summarize_value(value) for value in fed}


def _properties(model: ir.Model, other: ir.Model) -> dict[str, str]:
    found: dict[str, Any] = {field: getattr(model, field) for field in _MODEL_FIELDS}
    found |= {f"opset {domain or 'ai.onnx'}": version for domain, version in model.opset_imports.items()}
    found |= {f"metadata {key}": text for key, text in model.metadata_props.items()}
    found |= {"graph name": model.graph.name, "graph doc_string": model.graph.doc_string}
    found |= {f"graph metadata {key}": text for key, text in model.graph.metadata_props.items()}
    found["order of inputs"] = _order(list(_inputs(model)), list(_inputs(other)))
    found["order of outputs"] = _order(*([value.name for value in side.graph.outputs] for side in (model, other)))
    return {name: str(value) for name, value in found.items() if value not in (None, "")}


def _order(names: Sequence[str | None], others: Sequence[str | None]) -> str:
    shared = set(others)
    return ", ".join(name for name in names if name and name in shared)


def _labelled_subgraphs(node: ir.Node) -> Iterator[tuple[str, ir.Graph]]:
    labels = {id(attribute.value): name for name, attribute in node.attributes.items()}
    return ((labels.get(id(graph), str(index)), graph) for index, graph in enumerate(subgraphs(node)))


def _pairs(
    before: Mapping[Place, T], after: Mapping[Place, T], clue: Callable[[Place, T], Hashable | None]
) -> Iterator[tuple[Place | None, Place | None]]:
    """Pair the entries by place, and those that are left by a clue. None stands for a missing partner."""
    arrivals = dict.fromkeys(place for place in after if place not in before)
    by_clue: dict[Hashable, list[Place]] = defaultdict(list)
    for place in reversed(arrivals):
        if (key := clue(place, after[place])) is not None:
            by_clue[key].append(place)
    for place, entry in before.items():
        if place in after:
            yield place, place
        elif by_clue and (partners := by_clue.get(clue(place, entry))):
            del arrivals[partners[-1]]
            yield place, partners.pop()
        else:
            yield place, None
    yield from ((None, place) for place in arrivals)


def _node_changes(before: Mapping[Place, ir.Node], after: Mapping[Place, ir.Node]) -> Iterator[NodeChange]:
    for was, now in _pairs(before, after, lambda place, node: (place[0], node.name) if node.name else None):
        old, new = before[was] if was else None, after[now] if now else None
        aspects = [] if old is None or new is None else _differing_aspects(old, new)
        if aspects or not (was and now):
            scope, name = now or was or ("", "")
            yield NodeChange(scope=scope, name=name, before=_node(old), after=_node(new), aspects=aspects)


def _differing_aspects(old: ir.Node, new: ir.Node) -> list[str]:
    before, after = _aspects(old), _aspects(new)
    return [aspect for aspect in {**before, **after} if before.get(aspect) != after.get(aspect)]


def _aspects(node: ir.Node) -> dict[str, object]:
    return {
        "operator": node.op_identifier(),
        "name": node.name or "",
        "inputs": _names(node.inputs),
        "outputs": _names(node.outputs),
        **{f"attribute {name}": attribute_key(attribute) for name, attribute in node.attributes.items()},
    }


def _names(values: Sequence[ir.Value | None]) -> list[str]:
    return [(value and value.name) or "" for value in values]


def _node(node: ir.Node | None) -> NodeSummary | None:
    if node is None:
        return None
    return NodeSummary(
        name=node.name or "",
        operator=operator_name(node),
        inputs=_names(node.inputs),
        outputs=_names(node.outputs),
        attributes={name: _attribute_text(attribute) for name, attribute in node.attributes.items()},
    )


def _attribute_text(attribute: ir.Attr) -> str:
    if attribute.is_ref():
        return f"@{attribute.ref_attr_name}"
    if attribute.type is ir.AttributeType.TENSOR:
        return f"{dtype_name(attribute.value.dtype)}{list(attribute.value.shape.numpy())}"
    if attribute.type in (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS, ir.AttributeType.TENSORS):
        return attribute.type.name.lower()
    return str(list(attribute.value) if isinstance(attribute.value, tuple) else attribute.value)


def _weight_changes(
    before: Mapping[Place, ir.TensorProtocol], after: Mapping[Place, ir.TensorProtocol]
) -> Iterator[WeightChange]:
    for was, now in _pairs(before, after, lambda place, tensor: digest(tensor)):
        if was and was == now and digest(before[was]) == digest(after[was]):
            continue
        scope, name = now or was or ("", "")
        yield WeightChange(
            scope=scope,
            name=name,
            before=_weight(was[1], before[was]) if was else None,
            after=_weight(now[1], after[now]) if now else None,
            renamed=bool(was and now and was != now),
            largest_difference=_largest_difference(before[was], after[was]) if was and was == now else None,
        )


def _weight(name: str, tensor: ir.TensorProtocol) -> WeightSummary:
    size = tensor.nbytes if tensor.dtype is not ir.DataType.STRING else sum(map(len, tensor.numpy().flat))
    return WeightSummary(name=name, type=dtype_name(tensor.dtype), shape=list(tensor.shape.numpy()), bytes=size)


def _largest_difference(old: ir.TensorProtocol, new: ir.TensorProtocol) -> float | None:
    is_alike = old.dtype == new.dtype and old.shape.numpy() == new.shape.numpy()
    if not (is_alike and is_dense_numbers(old) and is_dense_numbers(new) and old.dtype.bitwidth >= 8):
        return None
    dtype = old.dtype.numpy()
    largest = 0.0
    for piece_pair in zip(pieces(old), pieces(new), strict=True):
        a, b = (np.frombuffer(piece, dtype).astype(complex if dtype.kind == "c" else float) for piece in piece_pair)
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        largest = np.max(np.abs(a[differs] - b[differs]), initial=largest)
    return float(largest) if np.isfinite(largest) else None
