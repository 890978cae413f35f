"""What the names in a rule stand for, as far as its text can tell."""

import ast
import enum
import functools
from collections.abc import Sequence

from onnx.defs import OpSchema

from onnxmill.core.errors import suggest
from onnxmill.graph.foreign import FOREIGN, foreign_schema
from onnxmill.graph.schemas import Operator, history
from onnxmill.rules.syntax import RuleText, dotted_name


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
    if fault := _operator_fault(operator):
        raise source.fault(node, fault)
    return operator


def check_call(source: RuleText, call: ast.Call, operators: Sequence[Operator], *, open_ended: bool = False) -> None:
    """Refuse inputs and keywords that an operator takes at no opset."""
    named = [keyword.arg for keyword in call.keywords if keyword.arg]
    fixed = sum(not isinstance(argument, ast.Starred) for argument in call.args) - open_ended
    for keyword in call.keywords:
        if keyword.arg and named.count(keyword.arg) > 1:
            raise source.fault(keyword, f"{keyword.arg!r} is given twice.")
        faults = [_keyword_fault(operator, keyword.arg) for operator in operators] if keyword.arg else []
        if faults and all(faults):
            raise source.fault(keyword, str(faults[0]))
    for operator in operators:
        if fault := _arity_fault(operator, fixed, or_more=bool(named) or fixed < len(call.args)):
            raise source.fault(call, fault)


@functools.cache
def _standard_domains() -> frozenset[str]:
    return frozenset(operator.domain for operator in history())


def _versions(operator: Operator) -> list[OpSchema]:
    foreign = None if operator.domain else foreign_schema(operator.name, 1)
    return [*([foreign.onnx] if foreign else []), *history().get(operator, [])]


def _operator_fault(operator: Operator) -> str | None:
    """Say what is wrong with the name, if its domain is one whose operators are all known."""
    if operator.domain not in _standard_domains() or _versions(operator):
        return None
    hint = suggest(str(operator), sorted({*map(str, history()), *FOREIGN}))
    return f"unknown operator {str(operator)!r}.{hint} Another domain's is written like `com.microsoft.FastGelu`."


def _keyword_fault(operator: Operator, keyword: str) -> str | None:
    """Say what is wrong with the keyword, if the operator has it at no opset."""
    versions = _versions(operator)
    known = {name for schema in versions for name in schema.attributes}
    known |= {formal.name for schema in versions for formal in schema.inputs[1:] if formal.name.islower()}
    if not versions or keyword in known:
        return None
    hint = suggest(keyword, sorted(known)) or (f" It has: {', '.join(sorted(known))}." if known else "")
    return f"{operator} has no attribute {keyword!r}.{hint}"


def _arity_fault(operator: Operator, inputs: int, *, or_more: bool) -> str | None:
    """Say what is wrong with the number of inputs, if it fits at no opset."""
    if not (versions := _versions(operator)):
        return None
    least, most = min(schema.min_input for schema in versions), max(schema.max_input for schema in versions)
    if inputs > most:
        return f"{operator} takes at most {most} input(s), not {inputs}. Attributes are written `name=value`."
    return f"{operator} takes at least {least} input(s), not {inputs}." if inputs < least and not or_more else None
