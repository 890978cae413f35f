"""Plans the weights files of models that are saved together, so that what they have in common is stored once."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from onnxmill.core.options import SaveOptions
from onnxmill.files.contents import digest
from onnxmill.files.slots import Slot
from onnxmill.files.stored import DataFile, StoredTensor


@dataclass
class SharedWeights:
    slots: list[Slot]
    users: list[Path]
    """The graph files that need it. It is named after the first."""
    source: DataFile | None
    """The weights file that all its tensors come from, if there is one."""


def share(external: Mapping[Path, list[Slot]], options: SaveOptions) -> list[SharedWeights]:
    """Put in one file the tensors that the same models use. So no model needs a file with others' weights in it.

    With a `weights_name`, which gives each model one name, a file holds all that its model is the first to use.
    """
    slots: dict[Hashable, list[Slot]] = defaultdict(list)
    users: dict[Hashable, dict[Path, None]] = defaultdict(dict)
    digests: dict[int, bytes] = {}
    for path, own in external.items():
        for slot in own:
            key = _identity(slot.tensor, digests)
            slots[key].append(slot._replace(tensor=slots[key][0].tensor) if slots[key] else slot)
            users[key][path] = None
    files: dict[Hashable, SharedWeights] = {}
    for key, same in slots.items():
        tensor, first = same[0].tensor, next(iter(users[key]))
        source = tensor.file if isinstance(tensor, StoredTensor) and not tensor.file.is_graph_file else None
        name = options.weights_name and options.weights_name.format(name=first.name, stem=first.stem)
        file = files.setdefault(name or (tuple(users[key]), source), SharedWeights([], [], source))
        file.slots += same
        file.users += [path for path in users[key] if path not in file.users]
        file.source = source if source is file.source else None
    return list(files.values())


def _identity(tensor: ir.TensorProtocol, digests: dict[int, bytes]) -> Hashable:
    """Two variants may compute the same new weight, each for itself."""
    if isinstance(tensor, StoredTensor):
        return tensor.file, tensor.span, tensor.dtype, tensor.shape.numpy()
    if id(tensor) not in digests:
        digests[id(tensor)] = digest(tensor)
    return digests[id(tensor)]
