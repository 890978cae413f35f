"""What is known of one value."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnxmill.shapes.expressions import Expr, Size

MAX_ELEMENTS = 128
"""The contents of larger tensors are not followed."""

Shape: TypeAlias = tuple[Size, ...]
PartialShape: TypeAlias = "Sequence[Size | None]"
Elements: TypeAlias = npt.NDArray[Any]
"""An object array of `Element`."""


class Opaque:
    """An element of which nothing is known but its identity."""


@dataclass(frozen=True)
class Ratio:
    """A floating-point element that was computed from sizes."""

    dividend: Size
    divisor: int = 1


Element: TypeAlias = int | float | Expr | Ratio | Opaque


@dataclass(slots=True, eq=False)
class AbstractValue:
    """A tensor, or a container of `item`s. A field that is None is unknown.

    A rule may leave an axis None, and the engine gives it a fresh symbol. In a container's `item` it stays None,
    because the items may differ there.
    """

    dtype: ir.DataType | None = None
    shape: "tuple[Size | None, ...] | None" = None
    elements: Elements | None = None
    stored: ir.TensorProtocol | None = None
    container: type[ir.SequenceType] | type[ir.OptionalType] | None = None
    item: "AbstractValue | None" = None
    """What holds for every item."""
    items: "tuple[AbstractValue, ...] | None" = None
    length: "Size | None" = None
    other_type: ir.TypeProtocol | None = None
    """The type of a value that is none of those, such as a map."""

    @property
    def type(self) -> ir.TypeProtocol | None:
        if self.container is None:
            return self.other_type if self.dtype is None else ir.TensorType(self.dtype)
        inner = self.item.type if self.item else None
        return None if inner is None else self.container(inner)

    @property
    def innermost(self) -> "AbstractValue":
        """The tensor that the type and shape of a declaration describe."""
        return self.item.innermost if self.item else self

    def map_sizes(self, change: Callable[[Expr], "Size | None"]) -> "AbstractValue":
        """Return a copy with every symbolic size changed. None forgets it."""

        def size(old: "Size | None") -> "Size | None":
            return change(old) if isinstance(old, Expr) else old

        def element(old: Element) -> Element:
            new = size(old.dividend) if isinstance(old, Ratio) else change(old) if isinstance(old, Expr) else old
            if new is None:
                return Opaque()
            return dataclasses.replace(old, dividend=new) if isinstance(old, Ratio) else new  # type: ignore[arg-type]

        return AbstractValue(
            self.dtype,
            None if self.shape is None else tuple(map(size, self.shape)),
            None if self.elements is None else map_elements(element, self.elements),
            self.stored,
            self.container,
            self.item and self.item.map_sizes(change),
            self.items and tuple(item.map_sizes(change) for item in self.items),
            size(self.length),
            self.other_type,
        )


def tensor(shape: "PartialShape | None", dtype: ir.DataType | None = None, elements: Any = None) -> AbstractValue:
    """Describe a rule's output. Without `dtype`, it has the type that the operator's schema gives it."""
    return AbstractValue(
        dtype, None if shape is None else tuple(shape), None if elements is None else np.asarray(elements, object)
    )


def of_stored(stored: ir.TensorProtocol) -> AbstractValue:
    return AbstractValue(stored.dtype, tuple(stored.shape.numpy()), stored=stored)


def of_type(declared: ir.TypeProtocol | None, shape: "PartialShape | None") -> AbstractValue:
    if isinstance(declared, ir.SequenceType | ir.OptionalType):
        return AbstractValue(container=type(declared), item=of_type(declared.elem_type, shape))
    if isinstance(declared, ir.TensorType):
        return tensor(shape, declared.dtype or None)
    return tensor(shape) if declared is None else AbstractValue(other_type=declared)


def map_elements(function: Callable[..., Element], *arrays: Elements) -> Elements:
    """Apply the function to each element, with broadcasting."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def join(
    left: AbstractValue, right: AbstractValue, either: "Callable[[Size, Size], Size | None]" = lambda a, b: None
) -> AbstractValue:
    """Return what holds of a value that is one of these two. `either` may name a size on which they differ."""

    def size(a: "Size | None", b: "Size | None") -> "Size | None":
        return None if a is None or b is None else a if a == b else either(a, b)

    if left.container is not right.container:
        return AbstractValue()
    joined = AbstractValue(left.dtype if left.dtype == right.dtype else None, container=left.container)
    if left.shape is not None and right.shape is not None and len(left.shape) == len(right.shape):
        joined.shape = tuple(map(size, left.shape, right.shape))
    if left.stored is right.stored:
        joined.stored = left.stored
    if left.elements is not None and right.elements is not None and left.shape == right.shape and joined.dtype:
        # The texts are compared to tell 0.0 from -0.0.
        joined.elements = map_elements(
            lambda a, b: a if a == b and repr(a) == repr(b) else Opaque(), left.elements, right.elements
        )
    if left.item and right.item:
        joined.item = (
            right.item if left.length == 0 else left.item if right.length == 0 else join(left.item, right.item)
        )
    if left.items is not None and right.items is not None and len(left.items) == len(right.items):
        joined.items = tuple(join(a, b, either) for a, b in zip(left.items, right.items, strict=True))
    joined.length = size(left.length, right.length)
    return joined
