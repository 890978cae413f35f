"""Reads one string of a rule into a syntax tree, and points at what is wrong in it."""

import ast
import re
from dataclasses import dataclass

from onnxmill.core.errors import InvalidPipeline, LimitExceeded
from onnxmill.rules.budget import MAX_INTEGER_BITS

MAX_CHARACTERS = 4000
MAX_NESTING = 40

# Python's parser warns of these on standard error, or would drop the rest of a folded line after `#`.
_STRAY = re.compile(r"[#\\\x00\ud800-\udfff]|(?<=[\d.])(?=(?:and|else|for|if|in|is|not|or)\b)")


@dataclass(frozen=True)
class RuleText:
    rule: str
    field: str
    text: str

    def parse(self) -> ast.expr:
        """Return the text's tree. Nothing in it has been checked against an allow-list yet."""
        if len(self.text) > MAX_CHARACTERS:
            raise self.too_large(f"it is longer than the limit of {MAX_CHARACTERS:,} characters.")
        if stray := _STRAY.search(self._line):
            problem = f"{stray[0]!r} cannot stand in a rule." if stray[0] else "put a space before this word."
            raise self._fault_at(stray.start(), problem)
        starred = self._line.startswith("*")  # Python allows this only inside brackets
        try:
            tree = ast.parse(f"({self._line[1:]})" if starred else self._line, mode="eval").body
        except SyntaxError as error:
            if "too many nested" in error.msg:
                raise self.too_deep() from None
            hint = "Write it as in Python, such as `Relu(Add(a, b))`."
            raise self._fault_at((error.offset or len(self._line) + 1) - 1, f"{error.msg}. {hint}") from None
        except (RecursionError, MemoryError):  # how the parser reports that its own stack is full
            raise self.too_deep() from None
        if starred and isinstance(tree, ast.Tuple):
            raise self._fault_at(0, "put several values in brackets, such as `[*xs, y]`.")
        self._check_size(tree, 1)
        return ast.copy_location(ast.Starred(tree, ast.Load()), tree) if starred else tree

    def fault(self, node: ast.expr | ast.keyword, problem: str) -> InvalidPipeline:
        return self._fault_at(len(self._line.encode()[: node.col_offset].decode()), problem)

    def too_large(self, problem: str) -> LimitExceeded:
        return LimitExceeded(f"rule {self.rule!r}, `{self.field}`: {problem}")

    def too_deep(self) -> LimitExceeded:
        return self.too_large(f"it is nested deeper than the limit of {MAX_NESTING} levels.")

    @property
    def _line(self) -> str:
        """The text on one line, however YAML wrapped it."""
        return re.sub(r"\s", " ", self.text.strip())

    def _fault_at(self, index: int, problem: str) -> InvalidPipeline:
        near = f" (at {excerpt!r})" if (excerpt := self._line[index : index + 24]) else ""
        return InvalidPipeline(f"rule {self.rule!r}, `{self.field}`, character {index + 1}{near}: {problem}")

    def _check_size(self, node: ast.AST, depth: int) -> None:
        if depth > MAX_NESTING:
            raise self.too_deep()
        if isinstance(node, ast.Constant) and isinstance(node.value, int) and node.value >> MAX_INTEGER_BITS:
            raise self.too_large(f"an integer passes the limit of {MAX_INTEGER_BITS} bits.")
        for child in alternatives(node) if is_choice(node) else ast.iter_child_nodes(node):
            self._check_size(child, depth + 1)


def is_choice(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)


def alternatives(node: ast.AST) -> list[ast.expr]:
    """Return the terms of `a | b | c`, which the parser nests one level for each."""
    terms = []
    while isinstance(node, ast.BinOp) and is_choice(node):
        terms.append(node.right)
        node = node.left
    return [node, *reversed(terms)] if isinstance(node, ast.expr) else []


def dotted_name(node: ast.expr) -> str | None:
    """Return `Relu` or `com.microsoft.FastGelu`; None for any other expression."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name) if prefix := dotted_name(owner):
            return f"{prefix}.{name}"
    return None
