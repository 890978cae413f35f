"""Finds declared shapes that are false. A runtime bears one only for as long as it cannot infer the true shape."""

from collections.abc import Iterator

import onnx_ir as ir

from onnxmill.core.errors import listing
from onnxmill.graph.walk import all_nodes
from onnxmill.shapes.analysis import Analysis, analyze
from onnxmill.shapes.declared import declared_shape
from onnxmill.shapes.expressions import Expr, Size, operands_of, symbols_of
from onnxmill.shapes.sizes import format_size, parse_size


def is_stale(facts: Analysis, declared: Size, derived: Size, *, on_output: bool) -> bool:
    """Say whether a declared size is at odds with the derived one."""
    if declared == derived or not facts.is_resolved(declared) or facts.equal(declared, derived):
        return False
    if facts.differ(declared, derived):
        return True
    if not facts.is_resolved(derived):
        return False
    if declared == parse_size(format_size(derived, facts.input_axes), facts.input_axes):
        return False
    # The author may know of a tie between input axes that the graph does not force: `total` is `past + seq`.
    own, other = symbols_of(declared), symbols_of(derived)
    mixed_up = isinstance(derived, Expr) and derived.name is not None and not on_output
    return mixed_up or not ((own - other and other - own) or declared in operands_of(derived, "broadcast"))


def correct_stale_shapes(facts: Analysis) -> list[str]:
    """Correct the stale shapes on the model's outputs, and drop those inside. Returns a warning if an output had one.

    `facts` must describe the model as it is now.
    """
    model = facts.model
    stale = dict(_corrections(facts))
    if stale and facts.cautious:  # a size may be declared static because the graph forces it
        stale = dict(_corrections(analyze(model, trust_annotations=False)))
    outputs = [value for value in model.graph.outputs if value in stale]
    changes = [f"{value.name!r} from {value.shape} to {stale[value]}" for value in outputs]
    for value, shape in stale.items():
        value.shape = shape if value in outputs else None
    return [f"Corrected the stale shape of the output {listing(changes)}."] if changes else []


def _corrections(facts: Analysis) -> Iterator[tuple[ir.Value, ir.Shape]]:
    outputs = set(facts.model.graph.outputs)
    parsed: dict[int | str, Size] = {}

    def holds(old: int | str | None, new: "Size | None", on_output: bool) -> bool:
        if old is None or new is None or old == new:
            return True
        if old not in parsed:
            parsed[old] = parse_size(old, facts.input_axes)
        return not is_stale(facts, parsed[old], new, on_output=on_output)

    def spelled(value: ir.Value, size: "Size | None") -> int | str | None:
        is_known = size is not None and facts.is_resolved(size) and value not in facts.left_alone
        return format_size(size, facts.input_axes) if size is not None and is_known else None

    for value in (value for node in all_nodes(facts.model) for value in node.outputs):
        if (declared := declared_shape(value)) is None or (derived := facts.claim(value)) is None:
            continue
        if len(declared) != len(derived):
            yield value, ir.Shape(spelled(value, size) for size in derived)
            continue
        right = [holds(old, new, value in outputs) for old, new in zip(declared, derived, strict=True)]
        if not all(right):
            axes = zip(declared, derived, right, strict=True)
            yield value, ir.Shape(old if is_right else spelled(value, new) for old, new, is_right in axes)
