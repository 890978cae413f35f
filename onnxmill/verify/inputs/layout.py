"""The inputs of a model, and the dynamic axes that they share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import onnx

from onnxmill.graph.protos import declared_dims, tensor_type
from onnxmill.verify.history import Segment

_RANK_IF_UNDECLARED = 2


@dataclass
class Layout:
    types: dict[str, onnx.TypeProto]
    dims: dict[str, list[int | str]] = field(default_factory=dict)
    """For each input, its static sizes and the labels of its dynamic axes."""
    unranked: set[str] = field(default_factory=set)
    """The inputs that declare no shape. Their `dims` are a guess."""
    pinned: dict[str, int] = field(default_factory=dict)
    """The axes that the pipeline has fixed."""
    labels: dict[str, str] = field(default_factory=dict)
    """Each axis's label, by every name that it has had."""

    @staticmethod
    def of(types: Mapping[str, onnx.TypeProto], segment: Segment, later: Mapping[str, onnx.TypeProto]) -> "Layout":
        """Lay out inputs of the source, as far as the result, whose own are `later`, still accepts them."""
        layout, first_names = Layout(dict(types)), {}
        for name, kind in types.items():
            given, last = segment.input_dims.get(name), declared_dims(later.get(name, onnx.TypeProto()))
            dims = declared_dims(kind) if tensor_type(kind).elem_type else []
            if dims is None and given is None:
                layout.unranked.add(name)
            dims = [None] * len(given or range(_RANK_IF_UNDECLARED)) if dims is None else dims
            layout.dims[name] = []
            for axis, dim in enumerate(dims):
                newer = [shape[axis] for shape in (given, last) if shape and len(shape) == len(dims)]
                if isinstance(dim, int):
                    layout.dims[name].append(dim)
                    continue
                spellings = [spelling for spelling in (*newer, f"{name}[{axis}]") if isinstance(spelling, str)]
                label = segment.axis_names.get(dim, dim) if dim else spellings[0]
                layout.dims[name].append(label)
                layout.labels |= dict.fromkeys([label, *spellings], label)
                first_names[dim or label] = label
                fixed = newer[0] if given and newer and isinstance(newer[0], int) else segment.fixed.get(label)
                if fixed is not None:
                    layout.pinned[label] = fixed
        layout.labels |= {old: layout.labels[new] for old, new in segment.axis_names.items() if new in layout.labels}
        layout.labels |= first_names
        return layout

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(dim for dims in self.dims.values() for dim in dims if isinstance(dim, str)))

    def shape(self, name: str, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(sizes[dim] if isinstance(dim, str) else dim for dim in self.dims[name])

    def sizes_of(self, name: str, shape: tuple[int, ...]) -> dict[str, int] | None:
        """Return the sizes that a value of this shape gives to the input's axes, or None if the input refuses it."""
        if name in self.unranked:
            return {f"{name}[{axis}]": size for axis, size in enumerate(shape)}
        dims = self.dims[name]
        sizes = {dim: size for dim, size in zip(dims, shape, strict=False) if isinstance(dim, str)}
        fits = len(dims) == len(shape) and shape == self.shape(name, sizes | self.pinned)
        return sizes if fits else None

    def describe(self, name: str) -> str:
        return f"[{', '.join(str(self.pinned.get(str(dim), dim)) for dim in self.dims[name])}]"
