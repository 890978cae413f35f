"""What each type of step found, in a few lines. It reads plain fields, as a report from the service has them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from onnxmill.core.errors import listing
from onnxmill.core.report import StepReport
from onnxmill_service.wording.phrases import count

MOST_NAMES = 5
MOST_LOSSES = 3
SIMPLIFICATIONS = {
    "folded": ("folded", "node"),
    "resolved_shapes": ("resolved", "computed size"),
    "inlined_branches": ("inlined", "branch", "branches"),
    "merged_nodes": ("merged", "node"),
    "merged_weights": ("merged", "weight"),
    "lifted_constants": ("lifted", "constant"),
    "removed_dead": ("removed", "unused part"),
}

Fields = Mapping[str, Any]


def findings(step: StepReport) -> list[str]:
    describe = _BY_TYPE.get(step.type)
    found = list(describe(step.model_dump())) if describe else []
    return found or ["changed the model" if step.changed else "nothing to change"]


def _inferred(step: Fields) -> Iterator[str]:
    yield f"resolved the shapes of {step['resolved']:,} of {count(step['values'], 'value')}"
    if step["replaced"]:
        yield f"replaced stale shapes on {listing((stale['value'] for stale in step['replaced']), MOST_NAMES)}"
    for loss in step["lost_at"][:MOST_LOSSES]:
        yield f"{loss['values']:,} lost at {loss['operator']} {loss['node']}: {loss['reason']}"


def _renamed(step: Fields) -> Iterator[str]:
    if step["renamed"]:
        yield listing((f"{old} -> {new}" for old, new in step["renamed"].items()), MOST_NAMES)


def _fixed(step: Fields) -> Iterator[str]:
    sizes = [f"{name}[{axis}] = {size}" for name, axes in step["fixed"].items() for axis, size in axes.items()]
    if sizes:
        yield listing(sizes, MOST_NAMES)


def _freed(step: Fields) -> Iterator[str]:
    sizes = [f"{name}[{axis}] (was {size})" for name, axes in step["freed"].items() for axis, size in axes.items()]
    if sizes:
        yield f"freed {listing(sizes, MOST_NAMES)}"


def _extracted(step: Fields) -> Iterator[str]:
    yield f"kept {count(step['nodes_kept'], 'node')}, up to {listing(step['outputs'], MOST_NAMES)}"


def _converted(step: Fields) -> Iterator[str]:
    if step["source_opset"] != step["opset"]:
        yield f"opset {step['source_opset']} -> {step['opset']}"
    if step["source_ir_version"] != step["ir_version"]:
        yield f"IR version {step['source_ir_version']} -> {step['ir_version']}"
    for treatment in ("adapted", "rebuilt"):
        if treated := [f"{nodes[treatment]:,} {name}" for name, nodes in step["operators"].items() if nodes[treatment]]:
            yield f"{treatment} {listing(treated)}"


def _rewritten(step: Fields) -> Iterator[str]:
    for rule in step["rules"]:
        if rule["matches"]:
            yield f"{rule['name']}: {count(rule['matches'], 'match', 'matches')}"
        elif rule["pack"] is None:
            nearest = next((miss["reason"] for miss in rule["misses"]), None)
            yield "; ".join(filter(None, [f"{rule['name']}: no match", rule["skipped"] or nearest]))


def _simplified(step: Fields) -> Iterator[str]:
    if done := [
        f"{verb} {count(step[field], *noun)}" for field, (verb, *noun) in SIMPLIFICATIONS.items() if step[field]
    ]:
        yield ", ".join(done)
    if step["rules"]:
        yield listing((f"{name} ({matches:,})" for name, matches in step["rules"].items()), MOST_NAMES)


def _required(step: Fields) -> Iterator[str]:
    yield "every requirement is met"


_BY_TYPE: dict[str, Callable[[Fields], Iterator[str]]] = {
    "convert_opset": _converted,
    "extract": _extracted,
    "fix_axes": _fixed,
    "free_axes": _freed,
    "infer_shapes": _inferred,
    "rename_axes": _renamed,
    "rename_tensors": _renamed,
    "require": _required,
    "rewrite": _rewritten,
    "simplify": _simplified,
}
