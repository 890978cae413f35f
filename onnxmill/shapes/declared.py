"""Reads the shapes that a model declares, sloppy ones included, and writes inferred sizes as it would."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import onnx_ir as ir

from onnxmill.graph.constants import stored_constant
from onnxmill.graph.names import Names
from onnxmill.shapes.expressions import Expr, Size, symbol
from onnxmill.shapes.sizes import aliases, format_size, substitute

# Exporters write these for "any size", and use one of them for several axes that differ.
_NOT_NAMES = ("", "?", "-1", "None")
_GENERATED = re.compile(r"(_dim_|\bunk_+|\b_d)\d+\b")


class Axis(NamedTuple):
    value: ir.Value
    position: int

    def __str__(self) -> str:
        return f"axis {self.position} of {self.value.name!r}"


def declared_size(size: int | ir.SymbolicDim) -> int | str | None:
    """Return the integer or the text of a declared size, or None if it says nothing, as -1 and `?` do."""
    if isinstance(size, int):
        return size if size >= 0 else None
    return None if size.value in _NOT_NAMES else size.value


def declared_shape(value: ir.Value) -> list[int | str | None] | None:
    return None if value.shape is None else [declared_size(size) for size in value.shape]


def default_size(axis: Axis) -> int | None:
    """Return the size that an input's axis has when the input is not fed."""
    sizes = () if axis.value.const_value is None else axis.value.const_value.shape.numpy()
    return sizes[axis.position] if axis.position < len(sizes) else None


def names_in(sizes: Iterable[int | str | None]) -> set[str]:
    """Return the declared sizes that are texts, and every word in them."""
    texts = {size for size in sizes if isinstance(size, str)}
    return texts | {word for text in texts for word in re.findall(r"\w+", text)}


def is_generated(name: str) -> bool:
    """Say whether a tool made the name up, as with `Addlogits_dim_0` and `unk__7`, or a name inside it."""
    return _GENERATED.search(name) is not None


def find_input_axes(model: ir.Model) -> dict[str, list[Axis]]:
    """Return the dynamic input axes by name. An unnamed one gets a name of its own, such as `pixels_dim_0`."""
    inputs = {
        value: declared_shape(value) or [] for value in model.graph.inputs if stored_constant(value, model) is None
    }
    names = Names(size for shape in inputs.values() for size in shape if isinstance(size, str))
    axes: dict[str, list[Axis]] = {}
    for value, shape in inputs.items():
        for axis, size in enumerate(shape):
            if size is None:
                stem = re.sub(r"\W|^(?=\d)", "_", value.name or "", flags=re.ASCII)
                size = names.fresh(f"{stem}_dim_{axis}")
            if isinstance(size, str):
                axes.setdefault(size, []).append(Axis(value, axis))
    return axes


class SymbolNamer:
    """Names fresh symbols in the order in which they are written, clear of the names that the model keeps."""

    def __init__(self, input_axes: Collection[str], taken: Iterable[str]) -> None:
        self._input_axes = input_axes
        self._names = Names([*input_axes, *aliases(input_axes).values(), *taken, "unk"])
        self._renamed: dict[str, Size] = {}
        self._spelled: dict[Expr, ir.SymbolicDim] = {}

    def adopt(self, fresh: str, name: str) -> None:
        """Write a fresh symbol by the name that the model's author gave its size."""
        self._renamed.setdefault(fresh, symbol(name))

    def spell(self, size: "Size | None") -> int | ir.SymbolicDim:
        if not isinstance(size, Expr):
            return ir.SymbolicDim(None) if size is None else size
        if size not in self._spelled:
            for name in sorted(size.symbols):
                if name not in self._input_axes and name not in self._renamed:
                    self._renamed[name] = symbol(self._names.fresh("unk"))
            self._spelled[size] = ir.SymbolicDim(str(format_size(substitute(size, self._renamed), self._input_axes)))
        return self._spelled[size]
