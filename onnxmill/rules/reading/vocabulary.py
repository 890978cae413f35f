"""What the names in a rule stand for, as far as its text can tell."""

import ast
import enum
from collections.abc import Sequence

from onnxmill.rules.reading.syntax import RuleText, dotted_name
from onnxmill.rules.schemas import Operator, arity_fault, keyword_fault, operator_fault


class Kind(enum.Enum):
    TENSOR = "a tensor"
    TENSORS = "a list of tensors"
    DATA = "an attribute's value"
    ATTRIBUTES = "a set of attributes"
    OPERATOR = "an operator"
    COMPUTED = "a computed value"


def check_name(source: RuleText, node: ast.expr, name: str) -> str:
    if name.startswith("_") and name != "_":
        raise source.fault(node, "a name cannot start with an underscore.")
    return name


def read_operator(source: RuleText, node: ast.expr) -> Operator:
    if not (name := dotted_name(node)) or any(part.startswith("_") for part in name.split(".")):
        raise source.fault(node, "expected an operator, such as `Relu` or `com.microsoft.FastGelu`.")
    operator = Operator.named(name)
    if fault := operator_fault(operator):
        raise source.fault(node, fault)
    return operator


def check_call(source: RuleText, call: ast.Call, operators: Sequence[Operator], *, open_ended: bool = False) -> None:
    """Refuse inputs and keywords that an operator takes at no opset."""
    named = [keyword.arg for keyword in call.keywords if keyword.arg]
    fixed = sum(not isinstance(argument, ast.Starred) for argument in call.args) - open_ended
    for keyword in call.keywords:
        if keyword.arg and named.count(keyword.arg) > 1:
            raise source.fault(keyword, f"{keyword.arg!r} is given twice.")
        faults = [keyword_fault(operator, keyword.arg) for operator in operators] if keyword.arg else []
        if faults and all(faults):
            raise source.fault(keyword, str(faults[0]))
    for operator in operators:
        if fault := arity_fault(operator, fixed, or_more=bool(named) or fixed < len(call.args)):
            raise source.fault(call, fault)
