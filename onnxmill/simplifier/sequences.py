"""Reads the items of a sequence of known length from where they were made, which leaves the sequence dead.

PyTorch exports `chunk`, `split`, `unbind` and lists of tensors as sequences, which many runtimes lack. A sequence that
is also an output, a loop's state, or read at a position that varies is not taken apart.
"""

from typing import NamedTuple

import onnx_ir as ir

from onnxmill.graph.editor import Builder
from onnxmill.graph.origin import Origin
from onnxmill.graph.walk import is_used
from onnxmill.shapes.operators.sequences import MAX_ITEMS
from onnxmill.simplifier.context import PassContext, is_standard

_ORIGIN = Origin("removal of sequences")
_FIRST_OPSET_WITH_SIZES_AS_INPUTS = 13


class _Piece(NamedTuple):
    """An item that a SplitToSequence makes."""

    node: ir.Node
    position: int


class SequenceRemoval:
    """Give it the nodes in order."""

    def __init__(self, context: PassContext) -> None:
        self._context = context
        self._facts = context.facts
        self._items: dict[ir.Value | None, list[ir.Value | _Piece]] = {}
        self._splits: dict[ir.Node, ir.Node] = {}
        """The Split that stands in for a SplitToSequence."""

    def remove(self, node: ir.Node) -> bool:
        """Say whether the node is gone."""
        if node.domain or "Sequence" not in node.op_type or any(each.is_ref() for each in node.attributes.values()):
            return False
        if (items := self._made_by(node)) is not None and len(items) <= MAX_ITEMS:
            self._items[node.outputs[0]] = items
        if not (items := self._items.get(_input(node, 0))):
            return False
        builder = self._context.editor.at(node, _ORIGIN)
        if node.op_type == "SequenceAt" and (position := self._position(node, 1, len(items))) is not None:
            result = self._tensor(builder, items[position])
        elif node.op_type == "ConcatFromSequence" and self._fit_together(node, items):
            axis, tensors = node.attributes.get_int("axis", 0), [self._tensor(builder, item) for item in items]
            if node.attributes.get_int("new_axis", 0):
                tensors = [self._with_list(builder, "Unsqueeze", each, "axes", [axis]).outputs[0] for each in tensors]
            result = builder.op("Concat", *tensors, axis=axis)
        else:
            return False
        builder.replace([result])
        self._context.counts.edits["removed_sequences"] += 1
        return True

    def _fit_together(self, node: ir.Node, items: list[ir.Value | _Piece]) -> bool:
        """onnxruntime joins an empty item of any shape, but refuses to load a Concat whose inputs it sees differ."""
        shapes = [self._facts.shape(item) for item in items if isinstance(item, ir.Value)]
        splits = {item.node for item in items if isinstance(item, _Piece)}
        shapes += [self._facts.shape(data) for split in splits if (data := split.inputs[0]) is not None]
        if any(0 in (sizes or ()) for sizes in (*shapes, *map(self._static_lengths, splits))):
            return False
        known = [shape for shape in shapes if shape is not None and not splits]
        if len(set(map(len, known))) > 1:
            return False
        columns = list(zip(*known, strict=True))
        if columns and not node.attributes.get_int("new_axis", 0):
            del columns[node.attributes.get_int("axis", 0) % len(columns)]
        return all(len({size for size in column if isinstance(size, int)}) <= 1 for column in columns)

    def _made_by(self, node: ir.Node) -> list[ir.Value | _Piece] | None:
        if node.op_type in ("SequenceEmpty", "SequenceConstruct"):
            return list(filter(None, node.inputs))
        if node.op_type == "SplitToSequence":
            count = self._piece_count(node)
            if count is None or not self._is_taken_apart(node.outputs[0]):
                return None
            return [_Piece(node, position) for position in range(count)]
        if (items := self._items.get(_input(node, 0))) is None:
            return None
        if node.op_type == "SequenceInsert" and (new := _input(node, 1)) is not None:
            position = len(items) if _input(node, 2) is None else self._number(node, 2)
            if position is not None and abs(position) <= len(items):
                return [*items[:position], new, *items[position:]]
        if node.op_type == "SequenceErase" and items:
            position = len(items) - 1 if _input(node, 1) is None else self._position(node, 1, len(items))
            if position is not None:
                return [*items[:position], *items[position + 1 :]]
        return None

    def _number(self, node: ir.Node, index: int) -> int | None:
        elements = None if (value := _input(node, index)) is None else self._facts.elements(value)
        number = elements.item() if elements is not None and elements.size == 1 else None
        return number if isinstance(number, int) else None

    def _position(self, node: ir.Node, index: int, length: int) -> int | None:
        number = self._number(node, index)
        return number % length if number is not None and -length <= number < length else None

    def _is_taken_apart(self, sequence: ir.Value) -> bool:
        """Say whether every reader will go, since a Split beside the SplitToSequence would do its work twice."""
        pending, seen = [sequence], 0
        while pending and (seen := seen + 1) <= 2 * MAX_ITEMS:
            if (value := pending.pop()).is_graph_output():
                return False
            for reader in value.consumers():
                if is_standard(reader, "SequenceAt", "SequenceErase", "SequenceInsert"):
                    index = 2 if reader.op_type == "SequenceInsert" else 1
                    if _input(reader, index) is not None and self._number(reader, index) is None:
                        return False
                    pending += [] if reader.op_type == "SequenceAt" else reader.outputs
                elif not is_standard(reader, "ConcatFromSequence", "SequenceLength"):
                    return False
        return not pending

    def _piece_count(self, node: ir.Node) -> int | None:
        if (lengths := self._static_lengths(node)) is not None:
            return len(lengths)
        split = _input(node, 1)
        if split is None or self._context.opset(node) < _FIRST_OPSET_WITH_SIZES_AS_INPUTS or self._drops_axis(node):
            return None
        shape = self._facts.shape(split) or ()
        return shape[0] if len(shape) == 1 and isinstance(shape[0], int) and shape[0] <= MAX_ITEMS else None

    def _drops_axis(self, node: ir.Node) -> bool:
        return not node.attributes.get_int("keepdims", 1)

    def _static_lengths(self, node: ir.Node) -> list[int] | None:
        data, split, axis = _input(node, 0), _input(node, 1), node.attributes.get_int("axis", 0)
        # Beside `split`, the standard ignores keepdims, and onnxruntime does not always.
        if data is None or (split is not None and self._drops_axis(node)):
            return None
        if split is not None and self._facts.rank(split) != 0:
            lengths = self._facts.elements(split)
            is_static = lengths is not None and all(isinstance(length, int) for length in lengths.flat)
            return lengths.ravel().tolist() if lengths is not None and is_static else None
        shape, chunk = self._facts.shape(data) or (), 1 if split is None else self._number(node, 1)
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        if not isinstance(size, int) or chunk is None or not 0 < size <= chunk * MAX_ITEMS:
            return None
        return [min(chunk, size - start) for start in range(0, size, chunk)]

    def _tensor(self, builder: Builder, item: ir.Value | _Piece) -> ir.Value:
        if isinstance(item, ir.Value):
            return item
        data, axis = item.node.inputs[0], item.node.attributes.get_int("axis", 0)
        if self._drops_axis(item.node):
            return builder.op("Gather", data, builder.constant(item.position), axis=axis)
        if item.node not in self._splits or self._splits[item.node].graph is None:
            self._splits[item.node] = self._split(item.node, axis)
        part = self._splits[item.node].outputs[item.position]
        if builder.anchor.op_type == "SequenceAt" and part.graph is builder.graph and not is_used(part):
            builder.adopt(part)  # so that it takes the item's name
        return part

    def _split(self, node: ir.Node, axis: int) -> ir.Node:
        builder, data = self._context.editor.at(node, _ORIGIN), node.inputs[0]
        if (lengths := self._static_lengths(node)) is not None:
            return self._with_list(builder, "Split", data, "split", lengths, outputs=len(lengths), axis=axis)
        split = _input(node, 1)
        if split is not None and self._facts.dtype(split) is not ir.DataType.INT64:
            split = builder.op("Cast", split, to=ir.DataType.INT64.value)
        return builder.node("Split", [data, split], {"axis": axis}, outputs=len(self._items[node.outputs[0]]))

    def _with_list(
        self,
        builder: Builder,
        op_type: str,
        data: ir.Value | None,
        name: str,
        numbers: list[int],
        *,
        outputs: int = 1,
        **attributes: int,
    ) -> ir.Node:
        """Add a node whose second operand was an attribute at first."""
        if self._context.opset(builder.anchor) < _FIRST_OPSET_WITH_SIZES_AS_INPUTS:
            return builder.node(op_type, [data], {**attributes, name: numbers}, outputs=outputs)
        return builder.node(op_type, [data, builder.constant(numbers)], attributes, outputs=outputs)


def _input(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None
