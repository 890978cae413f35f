"""Decides where each of a model's tensors goes when it is saved."""

from dataclasses import dataclass, field

import onnx_ir as ir

from onnxmill.core.options import SaveOptions
from onnxmill.files.slots import Slot, tensor_slots
from onnxmill.files.sparse import SparseTensor
from onnxmill.files.stored import LARGE_TENSOR_BYTES, DataFile, StoredTensor


@dataclass
class WeightsPlan:
    """One weights file of the result."""

    slots: list[Slot]
    unchanged: DataFile | None = None
    """The source's file, if it can be passed on as it is."""

    @property
    def size(self) -> int:
        return self.unchanged.size if self.unchanged else sum(slot.tensor.nbytes for slot in self.slots)


@dataclass
class StoragePlan:
    """Small tensors are in neither list: they are simply part of the graph."""

    inline: list[Slot] = field(default_factory=list)
    weights: list[WeightsPlan] = field(default_factory=list)


def plan_layout(model: ir.Model, options: SaveOptions) -> StoragePlan:
    slots = [slot for slot in tensor_slots(model) if _is_bulk(slot.tensor)]
    if options.weights == "inline" or (options.weights == "keep" and not any(map(_was_external, slots))):
        return StoragePlan(inline=slots)
    layout = StoragePlan()
    by_source: dict[DataFile | None, list[Slot]] = {}
    for slot in slots:
        was_inline = isinstance(slot.tensor, StoredTensor) and slot.tensor.file.is_graph_file
        if not slot.is_weight or (was_inline and options.weights == "keep"):
            layout.inline.append(slot)
        else:
            source = slot.tensor.file if isinstance(slot.tensor, StoredTensor) and not was_inline else None
            by_source.setdefault(source, []).append(slot)
    if options.weights_name and len(by_source) > 1:
        by_source = {None: [slot for group in by_source.values() for slot in group]}
    for source, group in by_source.items():
        spans = {slot.tensor.span for slot in group if isinstance(slot.tensor, StoredTensor)}
        layout.weights.append(WeightsPlan(group, source if source and spans == source.spans else None))
    return layout


def _is_bulk(tensor: ir.TensorProtocol) -> bool:
    if isinstance(tensor, SparseTensor) or tensor.dtype is ir.DataType.STRING:
        return False
    return isinstance(tensor, ir.ExternalTensor) or tensor.nbytes >= LARGE_TENSOR_BYTES


def _was_external(slot: Slot) -> bool:
    if isinstance(slot.tensor, StoredTensor):
        return not slot.tensor.file.is_graph_file
    return isinstance(slot.tensor, ir.ExternalTensor)
