"""Remembers what made or changed a node, so that a failed verification can be traced to it.

The mark lives in `Node.meta`, which is never saved.
"""

from dataclasses import dataclass, replace

import onnx_ir as ir

from onnxmill.graph.internals import has_meta

_KEY = "onnxmill.origin"


@dataclass(frozen=True)
class Origin:
    label: str
    """Such as `rule 'double-neg'` or `adapter Softmax 13 to 12`."""
    approximate: bool = False
    """The change moves inner values on purpose, so only the model's outputs can judge it."""
    by_user: bool = False
    """Nothing but this job's verification has ever tested the change."""
    within: "Origin | None" = None
    """The approximate change that made the node which this one replaces."""

    def after(self, earlier: "Origin | None") -> "Origin":
        first = earlier and (earlier.within or earlier)
        return replace(self, within=first) if first and first.approximate else self


def mark(node: ir.Node, origin: Origin) -> None:
    node.meta[_KEY] = origin


def origin_of(node: ir.Node) -> Origin | None:
    return node.meta.get(_KEY) if has_meta(node) else None
