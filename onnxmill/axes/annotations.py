"""Reads and rewrites the sizes that a model declares."""

from collections.abc import Callable, Collection, Iterator

import onnx_ir as ir

from onnxmill.graph.walk import all_graphs, defined_values
from onnxmill.shapes.analysis import Analysis
from onnxmill.shapes.declared import Axis, declared_size
from onnxmill.shapes.sizes import Size, parse_size, symbol, symbols_of

Declared = int | str | None


def declared_rank(value: ir.Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def declared(axis: Axis) -> Declared:
    shape = axis.value.shape
    return None if shape is None or axis.position >= len(shape) else declared_size(shape[axis.position])


def annotated_axes(model: ir.Model) -> Iterator[Axis]:
    """Yield every axis that the model declares, but for those of stored constants."""
    for graph in all_graphs(model):
        for value in defined_values(graph):
            if value.is_graph_input() or not value.is_initializer():
                yield from (Axis(value, position) for position in range(declared_rank(value) or 0))


def declared_names(model: ir.Model, input_axes: Collection[str]) -> set[str]:
    """Return every name by which the model knows a size: whole texts, and the symbols in them."""
    texts = {size for axis in annotated_axes(model) if isinstance(size := declared(axis), str)}
    return texts | {name for text in texts for name in symbols_of(parse_size(text, input_axes))}


def read_as_formula(name: str, input_axes: Collection[str]) -> Size:
    """Read an input axis's name, such as `past + seq`, as arithmetic if it is over other input axes alone.

    Inference never relies on such a name, but whoever renames or fixes `seq` means it there too.
    """
    formula = parse_size(name, [other for other in input_axes if other != name])
    return formula if symbols_of(formula) and symbols_of(formula) <= set(input_axes) else symbol(name)


def declare(axis: Axis, size: Declared) -> None:
    """Shapes may be frozen, or shared between values, so this gives the value a new one."""
    if axis.value.shape is not None:
        shape = axis.value.shape.copy()
        shape[axis.position] = size
        axis.value.shape = shape


def redeclare(model: ir.Model, new_size: Callable[[Axis], Declared]) -> bool:
    """Give every declared axis the size that `new_size` finds for it. Returns whether any changed."""
    changes = {axis: size for axis in annotated_axes(model) if (size := new_size(axis)) != declared(axis)}
    for axis, size in changes.items():
        declare(axis, size)
    return bool(changes)


def derived(facts: Analysis, axis: Axis) -> "Size | None":
    """Return what the engine knows of an axis, unless the rank is declared otherwise or nothing may be written."""
    shape = None if axis.value in facts.left_alone else facts.claim(axis.value)
    return shape[axis.position] if shape is not None and declared_rank(axis.value) in (None, len(shape)) else None


def input_symbols(facts: Analysis) -> dict[Axis, str]:
    """Return the engine's name for each dynamic axis of an input. Those that the model leaves unnamed have one too."""
    return {axis: name for name, axes in facts.input_axes.items() for axis in axes}
