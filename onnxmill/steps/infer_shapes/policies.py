"""Decides between what a model declares and what the engine derived."""

from dataclasses import dataclass

import onnx_ir as ir

from onnxmill.files.serde import holds_map
from onnxmill.graph.walk import all_graphs, defined_values
from onnxmill.shapes.analysis import Analysis
from onnxmill.shapes.declared import SymbolNamer, declared_shape, declared_size, is_generated, names_in
from onnxmill.shapes.expressions import Expr, Size, is_plain_name
from onnxmill.shapes.sizes import parse_size
from onnxmill.shapes.staleness import is_stale
from onnxmill.steps.infer_shapes import Policy


@dataclass(frozen=True)
class Annotation:
    value: ir.Value
    type: ir.TypeProtocol | None
    shape: ir.Shape | None
    stale: bool = False
    """What the value declared is at odds with this."""

    @property
    def is_new(self) -> bool:
        return self.type != self.value.type or _sizes(self.shape) != _sizes(self.value.shape)


def _sizes(shape: ir.Shape | None) -> list[int | str | None] | None:
    return None if shape is None else [size if isinstance(size, int) else size.value for size in shape]


class Annotator:
    def __init__(self, facts: Analysis, policy: Policy) -> None:
        self._facts = facts
        self._policy = policy
        graph = facts.model.graph
        self._inputs, self._outputs = set(graph.inputs), set(graph.outputs)
        self._values = [value for graph in all_graphs(facts.model) for value in defined_values(graph)]
        kept = [size for value in self._values for size in declared_shape(value) or () if self._may_keep(value, size)]
        self._namer = SymbolNamer(facts.input_axes, names_in(kept))
        self._parsed: dict[int | str, Size] = {}
        self._meanings = self._authors_names() if policy in ("refine", "strict") else {}
        for name, sizes in self._meanings.items():
            size, *others = sizes
            if (
                not others
                and isinstance(size, Expr)
                and size.name
                and not facts.is_resolved(size)
                and is_plain_name(name)
            ):
                self._namer.adopt(size.name, name)

    def annotations(self) -> list[Annotation]:
        """Return what each value should declare. The model is not changed."""
        return [self._annotation(value) for value in self._values]

    def _claim(self, value: ir.Value) -> "tuple[Size | None, ...] | None":
        return None if value in self._facts.left_alone else self._facts.claim(value)

    def _may_keep(self, value: ir.Value, size: int | str | None) -> bool:
        if not isinstance(size, str):
            return False
        return self._policy == "skip" or self._claim(value) is None or not is_generated(size)

    def _authors_names(self) -> dict[str, list[Size]]:
        """Return the sizes that each author's name stands for on the outputs of the model and of unknown operators."""
        meanings: dict[str, list[Size]] = {}
        for value in (v for v in self._values if v in self._outputs or v.producer() in self._facts.unknown_operators):
            declared, derived = declared_shape(value) or [], self._facts.claim(value) or ()
            for name, size in zip(declared, derived, strict=True) if len(declared) == len(derived) else ():
                if isinstance(name, str) and size is not None and not self._facts.is_resolved(self._parse(name)):
                    sizes = meanings.setdefault(name, [])
                    sizes += [] if size in sizes else [size]
        return {name: sizes for name, sizes in meanings.items() if not is_generated(name)}

    def _parse(self, declared: int | str) -> Size:
        if declared not in self._parsed:
            self._parsed[declared] = parse_size(declared, self._facts.input_axes)
        return self._parsed[declared]

    def _annotation(self, value: ir.Value) -> Annotation:
        skip = self._policy == "skip"
        if isinstance(value.type, ir.SparseTensorType) or (value in self._inputs and value.is_initializer()):
            return Annotation(value, value.type, value.shape)
        derived, claim = self._facts.type(value), self._claim(value)
        if holds_map(value.type) and holds_map(derived):  # exporters differ in whether a map's values have a shape
            derived = value.type
        wrong_type = not skip and derived is not None and value.type is not None and derived != value.type
        kind = derived if value.type is None or wrong_type else value.type
        if claim is None or kind is None or (skip and value.shape is not None):
            return Annotation(value, kind, value.shape, wrong_type)
        if value.shape is None or len(value.shape) != len(claim):
            stale = wrong_type or value.shape is not None
            return Annotation(value, kind, ir.Shape(map(self._namer.spell, claim)), stale)
        declared = [declared_size(size) for size in value.shape]
        stale_axes = [self._is_stale(value, old, new) for old, new in zip(declared, claim, strict=True)]
        sizes = [
            old if not stale and self._keeps(value, old) else self._namer.spell(new)
            for old, new, stale in zip(declared, claim, stale_axes, strict=True)
        ]
        denotations = [value.shape.get_denotation(axis) for axis in range(len(sizes))]
        return Annotation(value, kind, ir.Shape(sizes, denotations=denotations), wrong_type or any(stale_axes))

    def _is_stale(self, value: ir.Value, declared: int | str | None, derived: "Size | None") -> bool:
        if declared is None or derived is None:
            return False
        return is_stale(self._facts, self._parse(declared), derived, on_output=value in self._outputs)

    def _keeps(self, value: ir.Value, declared: int | str | None) -> bool:
        """Say whether a declared size that is not stale stays."""
        if declared is None or self._policy == "override":
            return False
        if value.producer() in self._facts.unknown_operators:
            return not (isinstance(declared, str) and is_generated(declared))
        if value not in self._outputs:
            return False
        if isinstance(declared, int) or self._facts.is_resolved(self._parse(declared)):
            return True
        return len(self._meanings.get(declared, ())) == 1  # one name for two sizes would declare them equal
