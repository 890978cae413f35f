"""What the calls of a local function supply."""

import itertools

import onnx_ir as ir

from onnxmill.graph.walk import all_nodes


def sometimes_absent_inputs(model: ir.Model) -> set[ir.Value]:
    """Return the functions' inputs that a call leaves out, or fills with such an input of its own function."""
    passed = [
        (formal, actual)
        for call in (all_nodes(model) if model.functions else ())
        if (function := model.functions.get(call.op_identifier())) is not None
        for formal, actual in zip(function.inputs, itertools.chain(call.inputs, itertools.repeat(None)), strict=False)
    ]
    absent: set[ir.Value] = set()
    while more := {formal for formal, actual in passed if actual is None or actual in absent} - absent:
        absent |= more
    return absent


def is_always_supplied(model: ir.Model, node: ir.Node, name: str) -> bool:
    """Say whether the function that holds `node` has a value for its attribute `name` at every call."""
    function = next(each for each in model.functions.values() if node in each.all_nodes())
    if name in function.attributes and function.attributes[name].value is not None:
        return True
    calls = [call for call in all_nodes(model) if call.op_identifier() == function.identifier()]
    given = [(call, call.attributes.get(name)) for call in calls]
    return all(
        attribute is not None
        and (not attribute.ref_attr_name or is_always_supplied(model, call, attribute.ref_attr_name))
        for call, attribute in given
    )
