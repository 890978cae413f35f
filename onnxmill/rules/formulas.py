"""An expression of the rule language that stands alone, and whose names are those of a model's tensors."""

import ast
import re
from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from onnxmill.core.errors import Error, InvalidPipeline
from onnxmill.graph.editor import Editor
from onnxmill.graph.ends import building
from onnxmill.graph.origin import Origin
from onnxmill.rules.budget import RuleBudget
from onnxmill.rules.building.nodes import NodeMaker
from onnxmill.rules.evaluating.context import Context, LazyAnalysis
from onnxmill.rules.evaluating.interpreter import Interpreter
from onnxmill.rules.evaluating.values import Undecided
from onnxmill.rules.reading.allow_list import ExpressionReader
from onnxmill.rules.reading.vocabulary import Kind
from onnxmill.rules.syntax import RuleText

_QUOTED = re.compile("`([^`]+)`")


class Formula:
    """A tensor whose name is no identifier is written in backticks."""

    def __init__(self, name: str, text: str) -> None:
        """Raise `invalid_pipeline` or `limit_exceeded` unless the text is well formed."""
        self.name = name
        stand_ins: dict[str, str] = {}

        def stand_in(quoted: re.Match[str]) -> str:
            return stand_ins.setdefault(quoted[1], f"quoted_name_{len(stand_ins)}")

        source = RuleText(name, "append", _QUOTED.sub(stand_in, text))
        quoted = {identifier: tensor for tensor, identifier in stand_ins.items()}
        self._tensors = {identifier: quoted.get(identifier, identifier) for identifier in _free_names(source.parse())}
        self._tree = ExpressionReader(dict.fromkeys(self._tensors, Kind.TENSOR)).read(source, may_build=True)

    @property
    def names(self) -> list[str]:
        """The tensors that it reads."""
        return list(dict.fromkeys(self._tensors.values()))

    def build(self, model: ir.Model, values: Mapping[str, ir.Value]) -> ir.Value:
        """Add its nodes at the end of the model's graph, and return their result, which has the formula's name."""
        editor = Editor(model)
        context = Context(model, LazyAnalysis(editor, None), RuleBudget(len(model.graph)), model.opset_imports)
        context.inference.analyzed()
        context.budget.start_attempt()
        bound = {identifier: values[tensor] for identifier, tensor in self._tensors.items()}
        try:
            with (
                building(editor, self.name, Origin(f"the formula for {self.name!r}")) as builder,
                np.errstate(all="ignore"),
            ):
                maker = NodeMaker(context, builder)
                result = maker.operands.tensor(Interpreter(context, bound, {}, maker).evaluate(self._tree))
                if result.producer() not in builder.nodes:
                    result = builder.op("Identity", result)
        except Undecided as undecided:
            raise InvalidPipeline(f"The formula for {self.name!r} cannot be built, as {undecided}.") from None
        except Error as error:
            raise type(error)(f"In the formula for {self.name!r}: {error.message}") from None
        for node in builder.nodes:
            model.opset_imports.setdefault(node.domain, 1)
        result.name = self.name
        return result


def _free_names(tree: ast.expr) -> list[str]:
    """Return the names that are neither called nor bound by a comprehension."""
    nodes = list(ast.walk(tree))
    called = {part for node in nodes if isinstance(node, ast.Call) for part in ast.walk(node.func)}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return list(dict.fromkeys(node.id for node in names if node.id not in bound))
