"""Brings two models to one version of each domain, and keeps their local functions apart."""

import onnx_ir as ir

from onnxmill.core.errors import UnsupportedConversion
from onnxmill.graph.constants import FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS, set_ir_version
from onnxmill.graph.names import Names
from onnxmill.graph.schemas import find_schema
from onnxmill.graph.walk import all_nodes, default_opset, describe_node, graph_owners
from onnxmill.opsets.conversion import convert
from onnxmill.steps.merge.connections import Side


def bring_to_opset(side: Side, opset: int | None, warnings: list[str]) -> bool:
    """Say whether the model had to be converted."""
    if opset is None or default_opset(side.model) in (None, opset):
        return False
    try:
        warnings += convert(side.model, opset, None).warnings
    except UnsupportedConversion as error:
        message = f"To be joined, {side.label} must be at opset {opset}. {error.message}"
        raise UnsupportedConversion(
            f"{message}\nThe step's `opset` can choose another.", details=error.details
        ) from None
    return True


def settle_domains(ours: Side, theirs: Side) -> None:
    """Each other domain gets the higher of its versions, if the nodes of the lower can stay as they are."""
    for domain, version in theirs.model.opset_imports.items():
        own = ours.model.opset_imports.setdefault(domain, version)
        if own != version:
            lower, higher = (ours, theirs) if own < version else (theirs, ours)
            is_used = any(node.domain == domain for node in all_nodes(higher.model))
            target = max(own, version) if is_used else min(own, version)
            for side in (lower, higher):
                _relabel(side, domain, target)


def _relabel(side: Side, domain: str, target: int) -> None:
    version = side.model.opset_imports[domain]
    for node in all_nodes(side.model) if version != target else ():
        if node.domain != domain or node.op_identifier() in side.model.functions:
            continue
        old, new = (find_schema(domain, node.op_type, opset) for opset in (version, target))
        if old is None or new is None or new.deprecated or not node.attributes.keys() <= new.attributes.keys():
            raise UnsupportedConversion(
                f"The models import {domain} at versions {version} and {target}, and the {describe_node(node)} of "
                f"{side.label} is not known to mean the same at both. Export them at one version."
            )
    for owner in graph_owners(side.model):
        if domain in owner.opset_imports:
            owner.opset_imports[domain] = target


def settle_ir_version(ours: ir.Model, theirs: ir.Model) -> None:
    version = max(ours.ir_version, theirs.ir_version, FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS)
    for model in (ours, theirs):
        set_ir_version(model, version)


def move_functions(ours: ir.Model, theirs: ir.Model, prefix: str) -> dict[str, str]:
    """Returns the new names of those that clashed."""
    taken = {*ours.functions, *(node.op_identifier() for node in all_nodes(ours))}
    names = Names(name for _, name, _ in (*taken, *theirs.functions))
    renamed = {key: names.fresh(prefix + key[1]) for key in theirs.functions if key in taken}
    for node in all_nodes(theirs):
        node.op_type = renamed.get(node.op_identifier(), node.op_type)
    for key, function in theirs.functions.items():
        function.name = renamed.get(key, function.name)
        ours.functions[function.identifier()] = function
    return {name: new for (_, name, _), new in renamed.items()}
