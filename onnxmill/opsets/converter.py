"""Takes every node of a model to one opset.

Nodes are visited last first. So an adapter sees its inputs as the shape engine analysed them, and a chain that only
fed what has become an attribute is gone before its turn comes.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import onnx_ir as ir

from onnxmill.decompose import bodies
from onnxmill.decompose.building import Adapter, NodeView, Ops, Refusal
from onnxmill.decompose.tracking import MEASURING, ValueTracker
from onnxmill.files.contents import computation_key
from onnxmill.graph.editor import Builder, Editor
from onnxmill.graph.foreign import foreign_schema
from onnxmill.graph.origin import Origin
from onnxmill.graph.pruning import remove_unused
from onnxmill.graph.schemas import NEWEST_OPSET, is_standard, schema_at, steps_between
from onnxmill.graph.walk import all_graphs, all_nodes, default_opset, describe_node, graphs_within, is_used, subgraphs
from onnxmill.opsets.adapters import all_adapters
from onnxmill.opsets.crossings import Crossing
from onnxmill.opsets.element_types import doubtful_values, fit_types, present_types
from onnxmill.opsets.reviewed import adapter_for, successor_for, workaround_for
from onnxmill.runtimes.evaluation import is_random

Treatment = Literal["relabelled", "adapted", "rebuilt"]

_UNCOMPARED = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS, ir.AttributeType.TENSOR, ir.AttributeType.TENSORS)


@dataclass(frozen=True)
class Blocker:
    node: str
    operator: str
    reason: str
    reachable: int
    """The opset nearest the target that this node may still reach."""
    function: ir.OperatorIdentifier | None


class Converter:
    """One attempt. It spoils the model if anything blocks, so it is given a copy."""

    def __init__(
        self, model: ir.Model, target: int, inlined: Collection[ir.OperatorIdentifier], *, cautious: bool = True
    ) -> None:
        self.blockers: list[Blocker] = []
        self.treatments: defaultdict[str, Counter[Treatment]] = defaultdict(Counter)
        self._model = model
        self._target = target
        self._inlined = {identifier: model.functions[identifier] for identifier in inlined}
        self._present_types = present_types(model)
        self._tracker = ValueTracker(model, cautious=cautious)
        self._editor = Editor(model)
        self._users_nodes = set(all_nodes(model))
        self._sometimes_absent = _sometimes_absent_inputs(model)
        self._function: ir.Function | None = None
        self._current = ""
        self._remarks: defaultdict[str, list[str]] = defaultdict(list)
        """The nodes to which each applies, last first."""
        self._edits = 0

    def run(self) -> None:
        source_names = {value.name for node in self._users_nodes for value in node.outputs}
        for function in reversed(self._model.functions.values()):
            if function.identifier() not in self._inlined:
                self._function = function
                self._visit_all(function.graph)
        self._function = None
        self._visit_all(self._model.graph)
        for identifier in self._inlined:
            del self._model.functions[identifier]
        self.blockers.reverse()
        if not self.blockers:
            _merge_duplicates(self._model, keep=source_names)
            added = (node for node in self._tracker.opsets if node not in self._users_nodes and node.graph is not None)
            measured = (value for node in added if node.op_type in MEASURING for value in node.inputs if value)
            self._tracker.forget_unproved_sizes(measured)

    @property
    def warnings(self) -> list[str]:
        return [
            f"The {nodes[-1]}{f', and {len(nodes) - 1:,} more' if len(nodes) > 1 else ''}: {remark}."
            for remark, nodes in reversed(self._remarks.items())
        ]

    def _visit_all(self, nodes: Iterable[ir.Node]) -> set[str]:
        """Convert the nodes, and return the operators that they became."""
        return {op_type for node in reversed(list(nodes)) if node.graph is not None for op_type in self._visit(node)}

    def _visit(self, node: ir.Node) -> set[str]:
        if node.op_identifier() in self._inlined:
            return self._inline(node)
        became = self._convert_users(node) if node in self._users_nodes else self._convert(node)
        for subgraph in subgraphs(node) if node.graph is not None else ():
            became |= self._visit_all(subgraph)
        return became

    def _convert_users(self, node: ir.Node) -> set[str]:
        """Convert a node of the source's own, and record how it went."""
        opset, edits, described = self._tracker.opsets[node], self._edits, describe_node(node)
        if not (is_standard(node, opset) or self._successor(node)):
            return set()
        self._current = described
        try:
            became = self._convert(node)
        except Refusal as refusal:
            self._block(node, described, refusal, opset)
            return set()
        adapted: Treatment = "adapted" if self._edits > edits else "relabelled"
        self.treatments[node.op_type][adapted if node.op_type in became else "rebuilt"] += 1
        return became

    def _block(self, node: ir.Node, described: str, refusal: Refusal, opset: int) -> None:
        if node.graph is not None and not any(map(is_used, node.outputs)):
            remove_unused(node.outputs)
            return
        if opset < self._target:
            reachable = max(refusal.steps, default=self._target) - 1
        else:
            reachable = min(refusal.steps, default=self._target + 1)
        function = self._function.identifier() if self._function is not None else None
        preamble = f"it would need a new {refusal.helper} node, which fails because " if refusal.helper else ""
        self.blockers.append(Blocker(described, node.op_type, preamble + refusal.reason, reachable, function))

    def _convert(self, node: ir.Node) -> set[str]:
        source = opset = self._tracker.opsets[node]
        if not is_standard(node, source):
            if (successor := self._successor(node)) is None:
                return set()
            label = f"adapter for the experimental {node.op_type}"
            return self._visit_all(self._apply(successor, node, source, self._target, label))
        self._tracker.deduce_types(node)
        released, helpers, crossed = list(node.inputs), list[ir.Node](), list[int]()
        try:
            for version in steps_between(node.op_type, source, self._target):
                following = version if self._target > source else version - 1
                crossed = [version]
                helpers += self._cross(node, version, opset, following)
                opset = following
                if node.graph is None:
                    break
            else:
                helpers += self._settle(node, source, is_changed=bool(crossed) or node not in self._users_nodes)
            if node.graph is not None and (workaround := workaround_for(node.op_type, source, self._target)):
                label = f"workaround for {node.op_type} at opset {self._target}"
                helpers += self._apply(workaround, node, self._target, self._target, label)
            remove_unused(filter(None, released))
            return self._visit_all(helpers) | ({node.op_type} if node.graph is not None else set())
        except Refusal as refusal:
            refusal.steps += crossed
            refusal.helper = refusal.helper or (None if node in self._users_nodes else node.op_type)
            raise

    def _successor(self, node: ir.Node) -> Adapter | None:
        is_call = node.op_identifier() in self._model.functions
        return None if is_call else successor_for(node, self._tracker.opsets[node], self._target)

    def _cross(self, node: ir.Node, version: int, opset: int, following: int) -> list[ir.Node]:
        if (adapter := adapter_for(node.op_type, version, going_up=following > opset)) is None:
            return []
        before, after = (version - 1, version) if following > opset else (version, version - 1)
        return self._apply(adapter, node, opset, following, f"adapter {node.op_type} {before} to {after}")

    def _settle(self, node: ir.Node, source: int, *, is_changed: bool) -> list[ir.Node]:
        """Check a node that has crossed all its steps against the target's schema."""
        schema, target = schema_at(node.op_type, self._target), self._target
        if schema.deprecated:
            adapters, key = all_adapters(), (node.op_type, schema.version)
            successor = adapters.get(Crossing(*key, "up")) or adapters[Crossing(*key, "down")]
            return self._apply(successor, node, target, target, f"adapter for the deprecated {node.op_type}")
        if not is_changed:
            return []
        if unknown := [name for name in node.attributes if name not in schema.defaults]:
            raise Refusal(f"{node.op_type} has no attribute {unknown[0]!r} at opset {target}")
        if len(node.inputs) not in schema.input_counts:
            raise Refusal(f"{node.op_type} does not take {len(node.inputs)} inputs at opset {target}")
        doubtful = doubtful_values(node, schema_at(node.op_type, source), schema, self._present_types)
        if untyped := next((value for value in doubtful if self._tracker.type(value) is None), None):
            doubt = f"the type of {untyped.name!r} is unknown, and {node.op_type} takes fewer types at opset {target}"
            if self._function is not None:
                raise Refusal(doubt)
            self._warn(doubt)
        return self._apply(fit_types, node, target, target, f"casts around {node.op_type} at opset {target}")

    def _apply(self, adapter: Adapter, node: ir.Node, opset: int, following: int, label: str) -> list[ir.Node]:
        """Run an adapter, and return the nodes that it added."""
        builder = self._editor.at(node, Origin(label))
        schema = foreign_schema(node.op_type, opset) or schema_at(node.op_type, opset)
        view = NodeView(node, schema, self._target, builder.origin)
        optional = self._sometimes_absent.intersection(node.inputs)
        try:
            replacement = adapter(view, Ops(builder, self._tracker, following, self._warn))
        except (ArithmeticError, LookupError, ValueError):
            if node not in self._tracker.facts.clashing:
                raise
            raise Refusal("it cannot run on the shapes that reach it") from None
        if optional and (replacement is not None or view.is_edited):
            raise Refusal("it reads an input that some calls of its function leave out")
        if replacement is None:
            builder.abandon()
        else:
            self._replace(builder, [replacement] if isinstance(replacement, ir.Value) else replacement)
        self._edits += replacement is not None or view.is_edited
        return self._register(builder.nodes)

    def _replace(self, builder: Builder, values: Sequence[ir.Value | None]) -> None:
        for new, old in zip(values, builder.anchor.outputs, strict=False):
            if new is not None and new.producer() in builder.nodes:
                self._tracker.facts.inherit(new, old)
        builder.replace(values)

    def _inline(self, call: ir.Node) -> set[str]:
        function = self._inlined[call.op_identifier()]
        builder = self._editor.at(call, Origin(f"inlining of the function {function.name!r}"))
        opset = default_opset(function) or self._tracker.opsets[call]
        builder.replace(bodies.inline(call, function, Ops(builder, self._tracker, opset, self._warn), opset))
        for domain, version in function.opset_imports.items():
            self._model.opset_imports.setdefault(domain, version)
            if self._function is not None:
                self._function.opset_imports.setdefault(domain, version)
        nested = [inner for node in builder.nodes for graph in subgraphs(node) for inner in graphs_within(graph)]
        self._users_nodes.update(builder.nodes, *nested)
        return self._visit_all(self._register(builder.nodes))

    def _register(self, nodes: list[ir.Node]) -> list[ir.Node]:
        for node in nodes:
            if node not in self._tracker.opsets:  # an Identity that the builder put before a graph's output
                self._tracker.add(node, NEWEST_OPSET)
        return nodes

    def _warn(self, remark: str) -> None:
        self._remarks[remark].append(self._current)


def _sometimes_absent_inputs(model: ir.Model) -> set[ir.Value]:
    """Return the functions' inputs that a call leaves out, or fills with such an input of its own function."""
    passed = [
        (formal, actual)
        for call in (all_nodes(model) if model.functions else ())
        if (function := model.functions.get(call.op_identifier())) is not None
        for formal, actual in zip(function.inputs, itertools.chain(call.inputs, itertools.repeat(None)), strict=False)
    ]
    absent: set[ir.Value] = set()
    while more := {formal for formal, actual in passed if actual is None or actual in absent} - absent:
        absent |= more
    return absent


def _merge_duplicates(model: ir.Model, keep: Collection[str | None]) -> None:
    """Remove each node that repeats an earlier one of its graph, unless it makes a value that is named in `keep`.

    Several adapters may build the same nodes, such as the causal mask of each attention layer.
    """
    for graph in list(all_graphs(model)):
        first: dict[Hashable, ir.Node] = {}
        for node in graph:
            if not _is_comparable(node) or (earlier := first.setdefault(computation_key(node), node)) is node:
                continue
            if not any(value.name in keep or value.is_graph_output() for value in node.outputs):
                ir.convenience.replace_all_uses_with(node.outputs, earlier.outputs)
                remove_unused(node.outputs)


def _is_comparable(node: ir.Node) -> bool:
    return not (node.domain or is_random(node) or any(each.type in _UNCOMPARED for each in node.attributes.values()))
