"""Writes facts as annotations."""

from collections.abc import Collection, Iterable

import onnx_ir as ir

from onnxmill.graph.names import Names
from onnxmill.shapes.expressions import Expr, Size, symbol
from onnxmill.shapes.sizes import aliases, format_size, substitute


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
