"""Decides which nodes change their type, and builds the result."""

import functools
from collections.abc import Collection, Hashable, Iterator

import numpy as np
import onnx_ir as ir

from onnxmill.core.claims import Claim, Recoding
from onnxmill.graph.constants import FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS, stored_constant
from onnxmill.graph.dtypes import DTYPES_BY_NAME, dtype_name
from onnxmill.graph.walk import all_graphs, all_nodes, defined_values, operator_name, required_inputs
from onnxmill.shapes.analysis import analyze
from onnxmill.steps.cast import Cast, CastReport, hazards
from onnxmill.steps.cast.boundary import NARROW, WIDE, wide_side
from onnxmill.steps.cast.retyping import Retyping
from onnxmill.steps.cast.typing_rules import TAKES_ANY_TYPE, movable_ports
from onnxmill.steps.contract import StepContext
from onnxmill.steps.narrowing import KeptWide
from onnxmill.steps.narrowing.bench import Bench, bench_for, unmeasured
from onnxmill.steps.narrowing.preparing import named_nodes, node_label, prepare, samples_of
from onnxmill.steps.narrowing.search import Choices, Finding, Knob, Setting, cheapest
from onnxmill.steps.narrowing.workspace import Workspace, weight_bytes

FLOAT16, BFLOAT16, FLOAT32 = ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.FLOAT
DEFAULT_ERRORS = {FLOAT16: 0.01, BFLOAT16: 0.05}

_OPSETS = {FLOAT16: 9, BFLOAT16: 22, FLOAT32: 7}
"""Conv takes bfloat16 from opset 22."""
_MOST_RANGE_SAMPLES = 16
_MOST_BLOCKS = 64
_NODE_COST = 64
"""In bytes. Between blocks of equal weight, it keeps the one with fewer nodes."""
_ROWS_PER_WEIGHT = 128
"""A guess at how often a run reads each weight."""


def cast_model(step: Cast, model: ir.Model, context: StepContext) -> tuple[CastReport, Claim]:
    target, samples, bytes_before = DTYPES_BY_NAME[step.to], samples_of(model, context), weight_bytes(model)
    present = set(_tensor_types(model).values())
    budget = step.budget.or_default(DEFAULT_ERRORS[BFLOAT16 if BFLOAT16 in {target, *present} else FLOAT16])
    report = CastReport(
        changed=False,
        to=step.to,
        budget=budget,
        samples=0,
        bytes_before=bytes_before,
        bytes_after=bytes_before,
        converted=0,
        casts=0,
    )
    if not present & {FLOAT16, BFLOAT16, FLOAT32} - {target}:
        return report, Claim()
    report.changed = prepare(model, context, _OPSETS[target], FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS)
    with Workspace.opened(context.scratch) as workspace:
        plan = _CastPlan(step, workspace.working_copy(model), target, workspace)
        source = workspace.snapshot(plan.model)
        if target is FLOAT32:
            result = plan.build(plan.kept)
        else:
            with bench_for(source, samples, budget, context.progress, calibrates=False) as bench:
                report.clamped_masks = plan.apply_rules()
                if isinstance(bench, str):
                    report.warnings.append(unmeasured(bench, is_required=bool(step.budget.limits)))
                    result = plan.build(plan.kept)
                else:
                    result, report.samples = plan.fit(bench, report), bench.samples if samples.count else 0
        if not (result.converted or plan.interface):
            report.warnings.append(f"No node could be cast to {step.to}.")
            return report, Claim()
        workspace.adopt(model, result.model)
    report.changed, report.converted, report.casts = True, result.converted, result.casts
    report.bytes_after, report.kept = weight_bytes(model), report.kept + list(plan.reasons())
    recodings = {value: Recoding(old=plan.types[value].numpy(), new=target.numpy()) for value in plan.interface}
    return report, Claim(
        fidelity=budget,
        encode={value.name or "": each for value, each in recodings.items() if value.is_graph_input()},
        decode={value.name or "": each for value, each in recodings.items() if value.is_graph_output()},
    )


def _values(model: ir.Model) -> Iterator[ir.Value]:
    return (value for graph in all_graphs(model) for value in defined_values(graph))


def _tensor_types(model: ir.Model) -> dict[ir.Value, ir.DataType]:
    analysis = analyze(model)
    return {value: kind.dtype for value in _values(model) if isinstance(kind := analysis.type(value), ir.TensorType)}


class _CastPlan:
    def __init__(self, step: Cast, model: ir.Model, target: ir.DataType, workspace: Workspace) -> None:
        self.model, self._target, self._workspace = model, target, workspace
        self.types = _tensor_types(model)
        sources = {FLOAT16, BFLOAT16, FLOAT32} - {target}
        self._floats = dict.fromkeys(value for value, dtype in self.types.items() if dtype in sources)
        self._constants = {v: tensor for v in self._floats if (tensor := stored_constant(v, model)) is not None}
        ports = {n: movable_ports(n, self.types, sources, target, model.opset_imports) for n in all_nodes(model)}
        self._ports = {node: own for node, own in ports.items() if own is not None}
        self._named = named_nodes(model, step.keep_float)
        self.kept = {node: "as keep_float asks" for node in self._ports if node in self._named}
        """Why each node keeps its type, whatever the budget."""
        ends = [] if step.keep_io else [*required_inputs(model.graph), *model.graph.outputs]
        self.interface = [v for v in dict.fromkeys(ends) if v in self._floats and not v.is_initializer()]
        self._storable: set[ir.Value] = set()
        self._converted = functools.cache(self._convert)

    def _convert(self, value: ir.Value) -> ir.TensorProtocol:
        return self._workspace.stash(ir.Tensor(self._constants[value].numpy().astype(self._target.numpy())))

    def apply_rules(self) -> list[str]:
        """Bring masks within range, and return their names. Keep wide whatever else is known to break."""
        peaks = hazards.constant_peaks(self.model, self.types) if self._target is FLOAT16 else None
        large = [value for value, peak in (peaks or {}).items() if peak > 2 * hazards.MASK and value in self._floats]
        masks = [value for value in large if hazards.is_mask(value, self.types)]
        for value in masks:
            self._clamp(value)
        peaks = None if peaks is None else peaks | dict.fromkeys(masks, hazards.MASK)
        self.kept = hazards.by_rule(self.model, self.types, peaks) | self.kept
        self._storable = {
            value
            for value, tensor in self._constants.items()
            if tensor.size > hazards.SMALL_CONSTANT and self.types[value] is FLOAT32
            if peaks is None or hazards.SMALLEST_NORMAL <= peaks[value] <= hazards.LARGEST
        }
        return [value.name or "" for value in masks]

    def _clamp(self, value: ir.Value) -> None:
        array = hazards.constant_of(value, self.model).numpy()  # type: ignore[union-attr]
        clamped = np.where(np.isfinite(array), np.clip(array, -hazards.MASK, hazards.MASK), array).astype(array.dtype)
        tensor = self._workspace.stash(ir.Tensor(clamped))
        if (node := value.producer()) is None:
            value.const_value = tensor
        else:
            node.attributes.clear()
            node.attributes["value"] = ir.AttrTensor("value", tensor)
        if value in self._constants:
            self._constants[value] = tensor

    def fit(self, bench: Bench, report: CastReport) -> Retyping:
        if self._target is FLOAT16:
            bench.say("Measuring ranges")
            own = [v for v in self._floats if v.graph is self.model.graph and v not in self._constants]
            model, feeds = self._workspace.snapshot(self.model), bench.calibration[:_MOST_RANGE_SAMPLES]
            self.kept = (
                hazards.by_measure(model, feeds, [v for v in own if v.uses() and not v.is_initializer()]) | self.kept
            )
        blocks = self._blocks()
        knobs = [self._knob(block) for block in blocks]

        def build(choices: Choices) -> Retyping:
            wide = [node for block, choice in zip(blocks, choices, strict=True) if choice for node in block]
            return self.build({*self.kept, *wide}, exact=wide)

        products = _ROWS_PER_WEIGHT * sum(tensor.size for tensor in self._constants.values())
        found = Finding(())
        if knobs:
            found = cheapest(
                knobs,
                lambda choices: self._workspace.snapshot(build(choices).model),
                bench,
                products,
                always_probe=False,
            )
        report.sensitivity_metric, report.layers, report.kept = found.metric, found.layers(knobs), found.kept(knobs)
        return build(found.choices)

    def _blocks(self) -> list[list[ir.Node]]:
        """Cut the nodes into runs, each from one layer with weights to the next."""
        free = [node for node in self._ports if node not in self.kept]
        starts = [index for index, node in enumerate(free) if hazards.has_weights(node, self.model)]
        starts = starts if len(starts) > 1 else list(range(len(free)))
        starts = [0, *starts[:: max(1, -(-len(starts) // _MOST_BLOCKS))][1:]]
        return [free[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)] if free else []

    def _knob(self, block: list[ir.Node]) -> Knob:
        weights = {value for node in block for value in node.inputs if value is not None and value in self._constants}
        cost = sum(self._constants[value].nbytes for value in weights) / 2 + _NODE_COST * len(block)
        name = node_label(block[0]) + (f" to {node_label(block[-1])}" if len(block) > 1 else "")
        return Knob(name, [Setting(dtype_name(self._target), 0, 1), Setting("float32", cost, 0)], block[0])

    def build(self, kept: Collection[ir.Node], exact: Collection[ir.Node] = ()) -> Retyping:
        """The weights of a kept node are still stored narrow, unless it is `exact` or the user named it."""
        free = [node for node in self._ports if node not in kept]
        wide = set() if self._target is FLOAT32 else self._wide_for_fewer_casts(free)
        untouched = {value for node in (*exact, *self._named) for value in node.inputs}
        return Retyping(
            self.model,
            self.types,
            self._target,
            {node: self._ports[node] for node in free if node not in wide},
            self.interface,
            self._converted,
            self._storable - untouched,
        )

    def _wide_for_fewer_casts(self, free: list[ir.Node]) -> set[Hashable]:
        """Nodes that do much work or hold weights are narrow in any case. The others go where they save casts."""

        def is_worth_casts(node: ir.Node) -> bool:
            is_heavy = node.op_type in hazards.HEAVY or "Attention" in node.op_type
            return is_heavy or hazards.has_weights(node, self.model)

        anchors = set(filter(is_worth_casts, free) if any(map(is_worth_casts, self._ports)) else free)
        sides: dict[ir.Node, Hashable] = {node: NARROW if node in anchors else node for node in free}

        def ends(value: ir.Value) -> Iterator[Hashable]:
            maker, outer = value.producer(), NARROW if value in self.interface else WIDE
            if maker is None or value.is_graph_output():
                yield outer
            if maker is not None:
                yield sides[maker] if maker in sides and value.index() in self._ports[maker].outputs else WIDE
            for node, index in value.uses():
                if node.op_type not in TAKES_ANY_TYPE:
                    yield sides[node] if node in sides and index in self._ports[node].inputs else WIDE

        return wide_side([dict.fromkeys(ends(value)) for value in self._floats if value not in self._constants])

    def reasons(self) -> Iterator[KeptWide]:
        for node in all_nodes(self.model):
            reads = [value for value in node.inputs if value is not None and value in self._floats]
            if not reads or node.op_type in TAKES_ANY_TYPE or (node in self._ports and node not in self.kept):
                continue
            unable = f"as {operator_name(node)} is not known to take {dtype_name(self._target)}"
            yield KeptWide(
                name=node_label(node), type=dtype_name(self.types[reads[0]]), reason=self.kept.get(node, unable)
            )
