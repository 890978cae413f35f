"""Shares a model's nodes out among its parts, and makes a model of each."""

import math
from collections import defaultdict
from collections.abc import Sequence

import onnx_ir as ir

from onnxmill.core.errors import InvalidCut, LimitExceeded
from onnxmill.files.writing import saved_bytes
from onnxmill.graph.globs import computed_names, expand_globs
from onnxmill.graph.lookup import report_missing, values_by_name
from onnxmill.graph.walk import defined_values, describe_node
from onnxmill.shapes.analysis import Analysis, analyze
from onnxmill.steps.extract.cut import Nesting, carry_out, plan_cut
from onnxmill.steps.split import MAX_PARTS, PartSummary, Split
from onnxmill.steps.split.cuts import Cutter
from onnxmill.steps.split.schedule import Schedule

Parts = list[tuple[ir.Model, PartSummary]]


def split_model(model: ir.Model, options: Split) -> Parts:
    schedule, facts = Schedule(model), analyze(model)
    if not schedule.spine:
        raise InvalidCut("No node of the model depends on an input, so there is nothing to split.")
    if options.at:
        return _build(schedule, facts, _up_to(schedule, options.at))
    cutter = Cutter(schedule, facts)
    if options.max_bytes:
        return _under(options.max_bytes, cutter, schedule, facts)
    if (options.parts or 0) > cutter.most_parts:
        raise InvalidCut(
            f"The model can be cut into at most {cutter.most_parts} parts, not {options.parts}. No cut lies inside "
            "a branch, a loop, a function or a layer's cache, nor at a value of unknown type or rank."
        )
    return _build(schedule, facts, cutter.cut(options.parts or 1))


def _under(max_bytes: int, cutter: Cutter, schedule: Schedule, facts: Analysis) -> Parts:
    """The plan counts weights exactly and nodes roughly, so it is made again if a part turns out too large."""
    limit = max_bytes
    while (count := cutter.fewest_parts(limit)) <= MAX_PARTS:
        parts = _build(schedule, facts, cutter.cut(int(count), limit))
        if (largest := max(summary.bytes for _, summary in parts)) <= max_bytes:
            return parts
        limit -= max(largest - max_bytes, max_bytes // 100)
    if count < math.inf:
        raise LimitExceeded(f"Parts of {max_bytes:,} bytes would be more than the limit of {MAX_PARTS}.")
    size, nodes = cutter.heaviest_piece
    heaviest = max(nodes, key=lambda node: sum(schedule.weights(node).values()))
    raise InvalidCut(
        f"No part can be under {max_bytes:,} bytes: the {describe_node(heaviest)}, with what cannot be parted from "
        f"it, needs about {size + max_bytes - limit:,}. Raise max_bytes, or make the weights smaller first."
    )


def _up_to(schedule: Schedule, cuts: Sequence[Sequence[str]]) -> list[list[ir.Node]]:
    """A part holds what its tensors need. The nodes of a side output join the part whose inner values they read."""
    graph, known = schedule.graph, values_by_name(schedule.graph)
    placed: set[ir.Node] = set()
    groups, ends = [], set()
    for names in cuts:
        values = []
        for name in expand_globs(names, known, computed_names(graph)):
            if name not in known:
                report_missing("tensor", name, known, "error", [])
            if known[name][0].graph is not graph:
                raise InvalidCut(f"{name!r} lies inside a branch or a loop, which cannot be split.")
            values.append(known[name][0])
        groups.append(schedule.needed_for(values, placed))
        ends.update(values)
    groups.append([node for node in schedule.spine if node not in placed])
    parts = {node: number for number, nodes in enumerate(groups) for node in nodes}
    for branch in schedule.branches:
        nodes = [node for node in branch if node not in parts]
        reads = [(value, value.producer()) for node in nodes for value in schedule.reads[node]]
        number = max((parts[maker] + (value in ends) for value, maker in reads if maker in parts), default=len(cuts))
        parts |= dict.fromkeys(nodes, min(number, len(cuts)))
        groups[min(number, len(cuts))] += nodes
    return groups


def _build(schedule: Schedule, facts: Analysis, groups: list[list[ir.Node]]) -> Parts:
    graph = schedule.graph
    numbers: dict[ir.Node | None, int] = {node: number for number, nodes in enumerate(groups) for node in nodes}
    gives: list[dict[ir.Value, None]] = [{} for _ in groups]
    takes: list[dict[ir.Value, None]] = [{} for _ in groups]
    for value in graph.outputs:
        maker = value.producer()
        gives[numbers.get(maker, -1)][value] = None
        if maker is None and not schedule.is_static(value):
            takes[-1][value] = None
    for number in reversed(range(len(groups))):
        needed = {value.producer() for value in gives[number]}
        for node in (node for node in reversed(groups[number]) if node in needed):
            for value in schedule.reads[node]:
                needed.add(maker := value.producer())
                if maker is None or numbers[maker] != number:
                    takes[number][value] = None
                if maker is not None and numbers[maker] != number:
                    gives[numbers[maker]][value] = None
        if not gives[number]:
            raise InvalidCut(f"Part {number + 1} would be empty. List the cuts in order, each at computed tensors.")
    in_order = {value: place for place, value in enumerate(defined_values(graph))}
    parts = []
    for number, outputs in enumerate(gives):
        inputs = sorted(takes[number], key=in_order.__getitem__)
        part, fed_by = _cut_out(facts, inputs, list(outputs)), defaultdict(list)
        for value in inputs:
            if (maker := value.producer()) is not None:
                fed_by[f"part{numbers[maker] + 1}"].append(value.name or "")
        summary = PartSummary(
            name=f"part{number + 1}",
            nodes=len(part.graph),
            bytes=saved_bytes(part),
            inputs=[value.name or "" for value in inputs if value.producer() is None],
            fed_by=fed_by,
            outputs=[value.name or "" for value in outputs if value.is_graph_output()],
        )
        parts.append((part, summary))
    return parts


def _cut_out(facts: Analysis, inputs: list[ir.Value], outputs: list[ir.Value]) -> ir.Model:
    part = facts.model.clone()
    copies = {value.name: value for value in defined_values(part.graph)}
    for value in (value for value in (*inputs, *outputs) if value.producer() is not None):
        copy, shape = copies[value.name], facts.ir_shape(value)
        if value in inputs or not value.is_graph_output():
            copy.type, copy.shape = facts.type(value) or value.type, value.shape if shape is None else shape
            if copy.type is None or (copy.shape is None and isinstance(copy.type, ir.TensorType)):
                raise InvalidCut(
                    f"{value.name!r} would pass between two parts, and its type or rank cannot be inferred. "
                    "Cut elsewhere, or give its operator a shape rule."
                )
    ends = ([copies[value.name] for value in values] for values in (inputs, outputs))
    carry_out(part, plan_cut(Nesting(part.graph), *ends))
    return part
