"""Adds nodes before a graph's first node or after its last, where there is none to replace."""

import contextlib
from collections.abc import Iterator

import onnx_ir as ir

from onnxmill.graph.editor import Builder, Editor
from onnxmill.graph.origin import Origin
from onnxmill.graph.pruning import detach


@contextlib.contextmanager
def building(editor: Editor, name: str, origin: Origin, *, at_start: bool = False) -> Iterator[Builder]:
    """Yield a builder whose nodes are named after `name`."""
    graph, anchor = editor.model.graph, ir.node("Identity", [None], name=name, outputs=[ir.Value(name="")])
    if at_start and len(graph):
        graph.insert_before(graph[0], anchor)
    else:
        graph.append(anchor)
    try:
        yield editor.at(anchor, origin)
    finally:
        detach(anchor)
