"""Checks the expressions of `let`, `where` and `replace`. Whatever is not listed here is refused."""

import ast
import inspect
from collections.abc import Iterable, Mapping

from onnxmill.core.errors import suggest
from onnxmill.rules.evaluating.functions import FUNCTIONS
from onnxmill.rules.evaluating.operators import OPERATIONS
from onnxmill.rules.reading.vocabulary import Kind, check_call, check_name, read_operator
from onnxmill.rules.syntax import MAX_NESTING, RuleText, dotted_name

Kinds = Mapping[str, Kind]

_BUILD_ONLY = "only `replace` can make nodes and constants"


class ExpressionReader:
    """Reads a rule's expressions in order, remembering what each name in `let` stands for."""

    def __init__(self, kinds: Kinds) -> None:
        self._kinds = dict(kinds)
        self._depths: dict[str, int] = {}
        self._builders: set[str] = set()

    def define(self, name: str, source: RuleText) -> ast.expr:
        tree, check = self._read(source, may_build=True)
        if name in self._kinds or not name.isidentifier() or name.startswith("_"):
            raise source.fault(tree, f"{name!r} cannot be defined: `let` needs a plain name that is not yet in use.")
        self._kinds[name], self._depths[name] = Kind.COMPUTED, check.depth
        if check.builds:
            self._builders.add(name)
        return tree

    def read(self, source: RuleText, *, may_build: bool) -> ast.expr:
        return self._read(source, may_build=may_build)[0]

    def _read(self, source: RuleText, *, may_build: bool) -> tuple[ast.expr, "_Check"]:
        tree = source.parse()
        if isinstance(tree, ast.Starred):
            tree = ast.copy_location(ast.List([tree], ast.Load()), tree)
        check = _Check(source, self._depths, self._builders, may_build)
        check.expression(tree, self._kinds, 1)
        return tree, check


class _Check:
    def __init__(self, source: RuleText, depths: Mapping[str, int], builders: set[str], may_build: bool) -> None:
        self._source = source
        self._depths = depths
        self._builders = builders
        self._may_build = may_build
        self.depth = 0
        """The deepest nesting, with the names of `let` written out."""
        self.builds = False

    def expression(self, node: ast.expr, kinds: Kinds, depth: int) -> None:
        self.depth = max(self.depth, depth + (self._depths.get(node.id, 0) if isinstance(node, ast.Name) else 0))
        if self.depth > MAX_NESTING:
            raise self._source.too_deep()
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            self._comprehension(node, kinds, depth + len(node.generators))
        else:
            for child in self._children(node, kinds):
                self.expression(child, kinds, depth + 1)

    def _children(self, node: ast.expr, kinds: Kinds) -> list[ast.expr]:
        match node:
            case ast.Constant(None | int() | float() | str()):
                return []
            case ast.Name(name):
                self._name(node, name, kinds)
                return []
            case ast.List(items) | ast.Tuple(items):
                return _unstarred(items)
            case ast.BoolOp(_, operands):
                return operands
            case ast.UnaryOp(ast.Not(), operand):
                return [operand]
            case ast.UnaryOp(ast.USub(), operand):
                return self._data([operand], kinds)
            case ast.BinOp(left, operation, right) if type(operation) in OPERATIONS:
                return self._data([left, right], kinds)
            case ast.Compare(left, relations, others):
                of_numbers = any(isinstance(relation, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for relation in relations)
                of_numbers |= any(isinstance(term, ast.Constant) and term.value is not None for term in (left, *others))
                return self._data([left, *others], kinds) if of_numbers else [left, *others]
            case ast.IfExp(condition, chosen, otherwise):
                return [condition, chosen, otherwise]
            case ast.Subscript(owner, ast.Slice(lower, upper, step)):
                return [*self._data([owner], kinds), *(bound for bound in (lower, upper, step) if bound)]
            case ast.Subscript(owner, index):
                return self._data([owner, index], kinds)
            case ast.Call(_, arguments, keywords):
                self._call(node, kinds)
                return [*_unstarred(arguments), *(keyword.value for keyword in keywords)]
            case ast.Attribute():
                raise self._source.fault(node, "values have no attributes. Use a function, such as `shape(x)`.")
        hint = "Rules have arithmetic, comparisons, `and`, `or`, `not`, `if`, lists, comprehensions and calls."
        raise self._source.fault(node, f"this is not part of the rule language. {hint}")

    def _name(self, node: ast.expr, name: str, kinds: Kinds) -> None:
        if name not in kinds or name == "_":
            hint = suggest(name, [*kinds, "True", "False", "None"]) or f" The names are: {', '.join(kinds) or 'none'}."
            raise self._source.fault(node, f"{name!r} is not bound by the pattern.{hint} Text goes in quotes.")
        if name in self._builders:
            self._build(node)

    def _data(self, nodes: list[ast.expr], kinds: Kinds) -> list[ast.expr]:
        for node in nodes:
            if isinstance(node, ast.Name) and kinds.get(node.id) is Kind.TENSOR:
                hint = f"Use `value({node.id})` for a constant's contents, or an operator such as `Add`."
                raise self._source.fault(node, f"{node.id!r} is a tensor, not a number. {hint}")
        return nodes

    def _call(self, node: ast.Call, kinds: Kinds) -> None:
        name = dotted_name(node.func) or ""
        if kinds.get(name) is Kind.OPERATOR:
            self._operator_call(node, kinds)
        elif name in FUNCTIONS:
            self._function_call(node, name)
        elif name[:1].islower() and "." not in name:
            hint = suggest(name, FUNCTIONS) or f" The functions are: {', '.join(sorted(FUNCTIONS))}."
            raise self._source.fault(node, f"unknown function {name!r}.{hint} An operator starts with a capital.")
        elif name.partition(".")[0] in kinds and "." in name:
            raise self._source.fault(node, "values have no methods. Use a function, such as `index(p, a)`.")
        else:
            check_call(self._source, node, [read_operator(self._source, node.func)])
            self._operator_call(node, kinds)

    def _operator_call(self, node: ast.Call, kinds: Kinds) -> None:
        self._build(node)
        for argument in node.args:
            if isinstance(argument, ast.Name) and kinds.get(argument.id) is Kind.TENSORS:
                raise self._source.fault(argument, f"{argument.id!r} is a list of tensors: write `*{argument.id}`.")

    def _function_call(self, node: ast.Call, name: str) -> None:
        if name == "const":
            self._build(node)
        if _unstarred(node.args) != node.args or not all(keyword.arg for keyword in node.keywords):
            raise self._source.fault(node, f"the arguments of `{name}` take no star.")
        try:
            inspect.signature(FUNCTIONS[name]).bind(None, *node.args, **{str(key.arg): key for key in node.keywords})
        except TypeError as error:
            raise self._source.fault(node, f"`{name}`: {error}.") from None

    def _build(self, node: ast.expr) -> None:
        if not self._may_build:
            raise self._source.fault(node, f"{_BUILD_ONLY}. To test an inner value, name it: `(y := Relu(x))`.")
        self.builds = True

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp, kinds: Kinds, depth: int) -> None:
        for loop in node.generators:
            if loop.is_async:
                raise self._source.fault(node, "`async` is not part of the rule language.")
            self.expression(loop.iter, kinds, depth)
            kinds = {**kinds, **dict.fromkeys(self._targets(loop.target), Kind.COMPUTED)}
            for condition in loop.ifs:
                self.expression(condition, kinds, depth)
        self.expression(node.elt, kinds, depth)

    def _targets(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Name(name):
                return [check_name(self._source, node, name)]
            case ast.Tuple(items) | ast.List(items):
                return [name for item in items for name in self._targets(item)]
        raise self._source.fault(node, "`for` is followed by a name, or by names with commas between them.")


def _unstarred(nodes: Iterable[ast.expr]) -> list[ast.expr]:
    return [node.value if isinstance(node, ast.Starred) else node for node in nodes]
