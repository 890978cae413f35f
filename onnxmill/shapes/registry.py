"""Finds the shape rule for an operator at an opset."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from onnxmill.shapes.values import AbstractValue

if TYPE_CHECKING:
    from onnxmill.shapes.context import InferenceContext

Rule = Callable[["InferenceContext"], AbstractValue | list[AbstractValue]]
"""Returns a fact for the first output, or a list for the first few."""

_RULES: dict[tuple[str, str], dict[int, Rule]] = {}
_FAMILIES = "arithmetic control indexing layout linear microsoft ml reductions sequences sources windows"


@functools.cache
def load_built_in_rules() -> None:
    for family in _FAMILIES.split():
        importlib.import_module(f"onnxmill.shapes.operators.{family}")


def rule(op_types: str, *, domain: str = "", since: int = 1) -> Callable[[Rule], Rule]:
    """Register a rule for the operators in a space-separated list, from opset `since` until a later rule's."""

    def register(function: Rule) -> Rule:
        for op_type in op_types.split():
            _RULES.setdefault((domain, op_type), {})[since] = function
        return function

    return register


def find_rule(domain: str, op_type: str, opset: int) -> Rule | None:
    versions = _RULES.get((domain, op_type), {})
    return versions.get(max((since for since in versions if since <= opset), default=0))
