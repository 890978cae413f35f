"""Gives sizes new names, all at once and wherever they stand."""

from collections.abc import Mapping

import onnx_ir as ir

from onnxmill.axes.annotations import (
    Declared,
    annotated_axes,
    declared,
    declared_names,
    derived,
    input_symbols,
    read_as_formula,
    redeclare,
)
from onnxmill.core.errors import InvalidPipeline, NameConflict
from onnxmill.shapes.analysis import Analysis
from onnxmill.shapes.declared import Axis, is_generated
from onnxmill.shapes.expressions import from_terms
from onnxmill.shapes.sizes import Expr, Size, format_size, parse_size, replace_atoms, substitute, symbol, symbols_of


class Renaming:
    """Collects new names through `rename` and `name_axis`, and then writes them."""

    def __init__(self, model: ir.Model, facts: Analysis) -> None:
        self._model = model
        self._facts = facts
        self._input_symbols = input_symbols(facts)
        self.old_names = declared_names(model, facts.input_axes) | facts.input_axes.keys()
        self.renamed: dict[str, str] = {}
        """New names by old text, which is a symbol or an expression."""
        self._axes: dict[Axis, str] = {}
        self._meanings: dict[str, dict[str, Size]] = {}
        """For each new name, the sizes that it was given to, by description."""
        self._symbols: dict[str, Size] = {}
        self._expressions: dict[Expr, str] = {}

    def rename(self, old: str, new: str) -> None:
        if self.renamed.setdefault(old, new) != new:
            raise InvalidPipeline(f"The size {old!r} is given two names, {self.renamed[old]!r} and {new!r}.")
        self._meanings.setdefault(new, {})[repr(old)] = self._size_named(old)
        self._name_size(parse_size(old, self._facts.input_axes), new)
        if old not in self._facts.input_axes and isinstance(size := self._size_named(old), Expr) and not size.name:
            self._name_size(size, new)

    def name_axis(self, axis: Axis, new: str) -> None:
        self._axes[axis] = new
        old, size = self._input_symbols.get(axis) or declared(axis), derived(self._facts, axis)
        if isinstance(old, str):
            self.rename(old, new)
            return
        self._meanings.setdefault(new, {})[str(axis)] = symbol(str(axis)) if size is None else size
        if isinstance(size, Expr) and size.name not in self._facts.input_axes:
            self._name_size(size, new)

    def _name_size(self, size: Size, new: str) -> None:
        if isinstance(size, Expr) and size.name:
            self._symbols[size.name] = symbol(new)
        elif isinstance(size, Expr):
            self._expressions.setdefault(size, new)

    def _size_named(self, name: str) -> Size:
        """The engine knows an exporter's name for an output's size, such as `Addlogits_dim_0`, only by its place."""
        if name not in self._facts.input_axes:
            for axis in annotated_axes(self._model):
                if declared(axis) == name and (size := derived(self._facts, axis)) is not None:
                    return size
        return parse_size(name, self._facts.input_axes)

    def check_conflicts(self) -> None:
        """One name for two sizes declares them equal, and runtimes rely on that."""
        for new, meanings in self._meanings.items():
            is_taken = new in self.old_names and new not in self.renamed
            (first, size), *others = (
                {"another axis": self._size_named(new)} | meanings if is_taken else meanings
            ).items()
            for other, other_size in others:
                if not self._facts.equal(size, other_size):
                    raise NameConflict(
                        f"{new!r} would name both {first} and {other}, and the graph does not prove them equal. "
                        "Choose another name, or set `merge: true` to declare that they are."
                    )

    def apply(self) -> bool:
        """Returns whether any annotation changed."""
        for axis in self._axes:
            if axis.value.shape is None:
                self._facts.annotate(axis.value)
        input_names = {name: self._new_input_name(name) for name in self._facts.input_axes}
        self._symbols |= {old: symbol(new) for old, new in input_names.items() if old != new}
        new_input_axes = set(input_names.values())
        return redeclare(self._model, lambda axis: self._new_size(axis, input_names, new_input_axes))

    def _new_input_name(self, name: str) -> str:
        if name in self.renamed:
            return self.renamed[name]
        formula = read_as_formula(name, self._facts.input_axes)
        return name if (new := substitute(formula, self._symbols)) == formula else str(format_size(new))

    def _new_size(self, axis: Axis, input_names: Mapping[str, str], new_input_axes: set[str]) -> Declared:
        old = declared(axis)
        if axis in self._axes or isinstance(old, int):
            return self._axes.get(axis, old)
        if name := self._input_symbols.get(axis):
            return old if input_names[name] == name else input_names[name]
        if old in self.renamed:
            return self.renamed[old or ""]
        size = None if old is None else parse_size(old, self._facts.input_axes)
        if (size is None or (is_generated(old or "") and old not in self._facts.input_axes)) and (
            flowed := self._flowed(axis)
        ) is not None:
            return format_size(flowed, new_input_axes)
        return old if size is None or self._renamed(size) == size else format_size(self._renamed(size), new_input_axes)

    def _flowed(self, axis: Axis) -> "Size | None":
        """Return the renamed size of an axis that had no name worth keeping, if the new names reach it."""
        size = derived(self._facts, axis)
        if size is None or self._renamed(size) == size:
            return None
        unnamed = {name for place, name in self._input_symbols.items() if declared(place) is None}
        known = (self._facts.input_axes.keys() - unnamed) | self._symbols.keys()
        return self._renamed(size) if symbols_of(size) <= known or size in self._expressions else None

    def _renamed(self, size: Size) -> Size:
        # Stand-ins keep a new name apart from an old one that it takes over.
        stand_ins = {f"_{index}_": new for index, new in enumerate(self._expressions.values())}
        for expression, stand_in in zip(self._expressions, stand_ins, strict=True):
            size = _abbreviated(size, expression, symbol(stand_in))
        return substitute(size, self._symbols | {stand_in: symbol(new) for stand_in, new in stand_ins.items()})


def _abbreviated(size: Size, expression: Expr, name: Expr) -> Size:
    """Write `size` with `name` for `expression` where that is shorter: `2*past + 2*seq` is `2*total`, `past` stays."""
    forms = [size]
    for monomial, coefficient in expression.terms.items():
        if len(monomial) == 1 and abs(coefficient) == 1:
            solved = (name - from_terms({**expression.terms, monomial: 0})) * coefficient
            forms.append(replace_atoms(size, {monomial[0]: solved}.get))
    if isinstance(size, Expr) and isinstance(times := _multiple(size, expression), int):
        forms.append(times * name)
    return min(forms, key=_length)


def _multiple(size: Expr, expression: Expr) -> int | None:
    monomial, coefficient = next(iter(expression.terms.items()))
    times = size.terms.get(monomial, 0) // coefficient
    return times if times * expression == size else None


def _length(size: Size) -> int:
    if isinstance(size, int):
        return 1
    atoms = [atom for monomial in size.terms for atom in monomial]
    return len(size.terms) + sum(1 + sum(map(_length, atom.operands)) for atom in atoms)
