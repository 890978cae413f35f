"""Sizes: building, substituting, evaluating, reading and writing them."""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping

from onnxmill.graph.names import Names
from onnxmill.shapes.bounds import Bounds
from onnxmill.shapes.expressions import (
    Atom,
    Expr,
    Kind,
    Size,
    TooComplex,
    compound,
    is_plain_name,
    is_writable_name,
    operands_of,
    product,
    symbol,
    symbols_of,
    total,
)

__all__ = [
    "Expr",
    "Size",
    "aliases",
    "broadcast",
    "evaluate",
    "format_size",
    "maximum",
    "minimum",
    "parse_size",
    "product",
    "replace_atoms",
    "substitute",
    "symbol",
    "symbols_of",
    "total",
]

MAX_PARSED_CHARACTERS = 500
_MAX_EXPONENT = 8
_NO_BOUNDS = Bounds()


def minimum(*sizes: Size, bounds: Bounds = _NO_BOUNDS) -> Size:
    return _extreme("min", sizes, bounds.at_most)


def maximum(*sizes: Size, bounds: Bounds = _NO_BOUNDS) -> Size:
    return _extreme("max", sizes, lambda a, b: bounds.at_most(b, a))


def _extreme(kind: Kind, sizes: Iterable[Size], beats: Callable[[Size, Size], bool]) -> Size:
    kept: list[Size] = []
    for size in _flattened(kind, sizes):
        if not any(beats(other, size) for other in kept):
            kept = [*(other for other in kept if not beats(size, other)), size]
    return kept[0] if len(kept) == 1 else compound(kind, kept)


def broadcast(*sizes: Size) -> Size:
    """Return the size that these take when they are broadcast together, given that they can be."""
    operands = [size for size in _flattened("broadcast", sizes) if size != 1] or [1]
    return operands[0] if len(operands) == 1 or isinstance(operands[0], int) else compound("broadcast", operands)


def _flattened(kind: Kind, sizes: Iterable[Size]) -> list[Size]:
    operands = {operand for size in sizes for operand in operands_of(size, kind)}
    return sorted(operands, key=lambda size: (isinstance(size, Expr), str(size)))


def substitute(size: Size, sizes: Mapping[str, Size]) -> Size:
    """Replace symbols, by name and all at once."""
    if not any(name in sizes for name in symbols_of(size)):
        return size
    return replace_atoms(size, lambda atom: sizes.get(min(atom.symbols)) if atom.kind == "symbol" else None)


def evaluate(size: Size, sizes: Mapping[str, int]) -> int | None:
    """Return the size's value, or None if it needs a symbol that `sizes` lacks or divides by 0."""
    try:
        value = _computed(size, sizes) if symbols_of(size) <= sizes.keys() else substitute(size, sizes)
    except ZeroDivisionError:
        return None
    return value if isinstance(value, int) else None


def _computed(size: Size, sizes: Mapping[str, int]) -> int:
    """With every symbol known no expression need be built, and searches for sizes evaluate thousands."""
    if isinstance(size, int):
        return size
    return sum(
        coefficient * math.prod(_computed_atom(atom, sizes) for atom in monomial)
        for monomial, coefficient in size.terms.items()
    )


def _computed_atom(atom: Atom, sizes: Mapping[str, int]) -> int:
    if atom.kind == "symbol":
        return sizes[min(atom.symbols)]
    operands = [_computed(operand, sizes) for operand in atom.operands]
    if atom.kind == "quotient":
        return operands[0] // operands[1]
    if atom.kind == "broadcast":
        return min((operand for operand in operands if operand != 1), default=1)
    return min(operands) if atom.kind == "min" else max(operands)


def replace_atoms(size: Size, replacement: Callable[[Atom], "Size | None"], bounds: Bounds = _NO_BOUNDS) -> Size:
    """Rebuild the size with each atom replaced, unless its replacement is None."""

    def rebuilt(atom: Atom) -> Size:
        if (new := replacement(atom)) is not None:
            return new
        operands = tuple(replace_atoms(operand, replacement, bounds) for operand in atom.operands)
        if atom.kind in ("min", "max") and (operands != atom.operands or bounds is not _NO_BOUNDS):
            return (minimum if atom.kind == "min" else maximum)(*operands, bounds=bounds)
        if operands == atom.operands:
            return Expr({(atom,): 1})
        return operands[0] // operands[1] if atom.kind == "quotient" else broadcast(*operands)

    if isinstance(size, int):
        return size
    return total(coefficient * product(map(rebuilt, monomial)) for monomial, coefficient in size.terms.items())


def aliases(axis_names: Collection[str]) -> dict[str, str]:
    """Return, for each name such as `batch size` that cannot stand inside an expression, one that does so for it."""
    names = Names(axis_names)
    stems = {name: re.sub(r"\W+", "_", name, flags=re.ASCII) for name in sorted(axis_names) if not is_plain_name(name)}
    return {name: names.fresh(stem if is_plain_name(stem) else f"_{stem}") for name, stem in stems.items()}


def format_size(size: Size, axis_names: Collection[str] = ()) -> int | str:
    """Write a size as a model declares it. `axis_names` are the names of the model's input axes."""
    if isinstance(size, int):
        return size
    if size.name is not None:
        return size.name
    if awkward := [name for name in size.symbols if not is_writable_name(name)]:
        known = aliases({*axis_names, *size.symbols})
        size = substitute(size, {name: symbol(known[name]) for name in awkward})
    text = str(size)
    while text in axis_names:  # an input axis that is named `past + 1` need not have that size
        text = f"({text})"
    return text


def parse_size(text: int | str, axis_names: Collection[str] = ()) -> Size:
    """Read a declared size. One of `axis_names` is one symbol, and so is any text that is not integer arithmetic."""
    if isinstance(text, int):
        return text
    if text in axis_names or len(text) > MAX_PARSED_CHARACTERS or is_plain_name(text):
        return symbol(text)
    known = {alias: name for name, alias in aliases(axis_names).items()}
    source = text
    for alias, name in sorted(known.items(), key=lambda pair: -len(pair[1])):
        source = re.sub(rf"(?<![\w.]){re.escape(name)}(?![\w.])", alias, source)
    if not re.fullmatch(r"[\w\s()+*/%,-]+", source):
        return symbol(text)
    try:
        size = _read(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, ZeroDivisionError, TooComplex, RecursionError):
        return symbol(text)
    return substitute(size, {alias: symbol(name) for alias, name in known.items()})


_OPERATORS: dict[type[ast.operator], Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def _read(tree: ast.expr) -> Size:
    dividend, divisor = _read_fraction(tree)
    if divisor != 1:
        raise SyntaxError("a fraction")
    return dividend


def _read_fraction(tree: ast.expr) -> tuple[Size, Size]:
    """SymPy prints `h//2 + 1` as `floor(h/2 + 1)`, so exporters write fractions inside roundings."""
    match tree:
        case ast.Name(name):
            return symbol(name), 1
        case ast.Constant(int(number)):
            return int(number), 1
        case ast.UnaryOp(ast.USub(), operand):
            dividend, divisor = _read_fraction(operand)
            return -dividend, divisor
        case ast.BinOp(ast.Name(name), ast.Pow(), ast.Constant(int(exponent))) if exponent <= _MAX_EXPONENT:
            return product([symbol(name)] * exponent), 1
        case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as kind, right):
            return _OPERATORS[type(kind)](_read(left), _read(right)), 1
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as kind, right):
            (a, b), (c, d) = _read_fraction(left), _read_fraction(right)
            if isinstance(kind, ast.Div):
                return a * d, b * c
            return (a * c if isinstance(kind, ast.Mult) else _OPERATORS[type(kind)](a * d, c * b)), b * d
        case ast.Call(ast.Name(function), arguments, []):
            return _read_call(function.lower(), arguments), 1
    raise SyntaxError("not arithmetic")


def _read_call(function: str, arguments: list[ast.expr]) -> Size:
    match function, arguments:
        case "floor" | "ceil" | "ceiling", [argument]:
            dividend, divisor = _read_fraction(argument)
            return (dividend if function == "floor" else dividend + divisor - 1) // divisor
        case "mod", [left, right]:
            return _read(left) % _read(right)
        case "min" | "max", [_, *_]:
            return (minimum if function == "min" else maximum)(*map(_read, arguments))
    raise SyntaxError("an unknown function")
