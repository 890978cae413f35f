"""Remembers what made or changed a node, so that a failed verification can name the culprit.

The mark lives in `Node.meta`, which is never saved.
"""

from dataclasses import dataclass, replace

import onnx_ir as ir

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
    # Reading `meta` would give each node that has none a store of its own, and most have none.
    origin: Origin | None = None if node._metadata is None else node.meta.get(_KEY)
    return origin
