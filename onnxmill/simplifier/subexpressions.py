"""Replaces a node by an earlier value that is sure to equal it.

Two nodes are alike if they apply one operator to the same inputs, or if the shape engine finds the same sizes in both
results, however they were computed. Random operators, Dropout, the quantization pair, nodes with sub-graphs and
operators of other domains are never merged.
"""

import contextlib
import functools
from collections import ChainMap
from collections.abc import Hashable, Iterator

import numpy as np
import onnx_ir as ir

from onnxmill.files.contents import computation_key
from onnxmill.graph.origin import Origin
from onnxmill.graph.walk import is_used
from onnxmill.runtimes.evaluation import can_evaluate
from onnxmill.shapes.sizes import Expr
from onnxmill.simplifier.context import PassContext, freed_with, is_standard
from onnxmill.simplifier.folding import QUANTIZATION_PAIR

_MERGING = Origin("merging of equal nodes")
_SIZES = Origin("shape arithmetic")
_SIZE_TYPES = (ir.DataType.INT64, ir.DataType.INT32)
_RECENT_VECTORS = 4


class CommonSubexpressions:
    """Give it the nodes in order, and each graph's inside `scope`."""

    def __init__(self, context: PassContext) -> None:
        self._context = context
        self._earlier: ChainMap[Hashable, ir.Node] = ChainMap()
        self._vectors: ChainMap[Expr, tuple[ir.Value, ...]] = ChainMap()
        """The latest Shape results that hold each size."""
        self._is_repeatable_function = functools.cache(lambda function: all(map(self._is_repeatable, function)))

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        outer = self._earlier, self._vectors
        self._earlier, self._vectors = self._earlier.new_child(), self._vectors.new_child()
        yield
        self._earlier, self._vectors = outer

    def visit(self, node: ir.Node) -> None:
        if is_standard(node, "Constant", "Identity", *QUANTIZATION_PAIR) or not self._is_repeatable(node):
            return
        sizes = None if "resolve_shapes" in self._context.skipped else self._sizes(node)
        if sizes is None:
            if "merge_nodes" not in self._context.skipped:
                self._merge(node, computation_key(node), "merged_nodes", _MERGING)
            return
        key = (self._context.facts.dtype(node.outputs[0]), sizes.shape, *sizes.flat)
        if self._merge(node, key, "resolved_shapes", _SIZES):
            return
        if (gather := self._gather_from_earlier_shape(node, sizes)) is not None:
            self._earlier[key] = gather
        elif node.op_type == "Shape":
            for size in filter(lambda size: isinstance(size, Expr), dict.fromkeys(sizes.flat)):
                alive = [vector for vector in self._vectors.get(size, ()) if vector.graph is not None]
                self._vectors[size] = (*alive[1 - _RECENT_VECTORS :], node.outputs[0])

    def _is_repeatable(self, node: ir.Node) -> bool:
        if (function := self._context.model.functions.get(node.op_identifier())) is not None:
            return self._is_repeatable_function(function)
        return can_evaluate(node, self._context.opset(node)) and node.op_type != "Dropout"

    def _sizes(self, node: ir.Node) -> np.ndarray | None:
        if len(node.outputs) != 1 or self._context.facts.dtype(node.outputs[0]) not in _SIZE_TYPES:
            return None
        return self._context.facts.elements(node.outputs[0])

    def _merge(self, node: ir.Node, key: Hashable, edit: str, origin: Origin) -> bool:
        earlier = self._earlier.get(key)
        if earlier is None or earlier.graph is None:
            self._earlier[key] = node
            return False
        # An output keeps its name through an Identity, which takes other types than tensors only at late opsets.
        outputs = [value for value in node.outputs if value.is_graph_output()]
        if not all(isinstance(self._context.facts.type(value), ir.TensorType) for value in outputs):
            return False
        self._context.editor.at(node, origin).replace(earlier.outputs)
        self._context.counts.edits[edit] += 1
        return True

    def _gather_from_earlier_shape(self, node: ir.Node, sizes: np.ndarray) -> ir.Node | None:
        """Pick the sizes from a Shape that is there already, if that one node frees several."""
        facts, (output,) = self._context.facts, node.outputs
        symbolic = next((size for size in sizes.flat if isinstance(size, Expr)), None)
        if symbolic is None or facts.dtype(output) is not ir.DataType.INT64 or not is_used(output):
            return None
        for vector in self._vectors.get(symbolic, ()):
            held = list(facts.elements(vector))  # type: ignore[arg-type]
            if vector.graph is None or not all(size in held for size in sizes.flat):
                continue
            freed = [gone for gone in freed_with(node, kept=[vector]).nodes if gone.op_type != "Constant"]
            if len(freed) > 1 and self._context.can_store(node, ir.DataType.INT64):
                builder = self._context.editor.at(node, _SIZES)
                indices = np.array([held.index(size) for size in sizes.flat], np.int64).reshape(sizes.shape)
                gathered = builder.op("Gather", vector, builder.constant(indices))
                builder.replace([gathered])
                self._context.counts.edits["resolved_shapes"] += 1
                return gathered.producer()
        return None
