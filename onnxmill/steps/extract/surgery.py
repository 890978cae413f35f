"""Makes a planned cut the whole of its model."""

import onnx_ir as ir

from onnxmill.graph.constants import FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS, is_overridable
from onnxmill.graph.lookup import values_by_name
from onnxmill.graph.names import Names
from onnxmill.graph.pruning import detach, remove_unused_functions
from onnxmill.steps.extract.cut import Cut


def carry_out(model: ir.Model, cut: Cut) -> list[ir.Value]:
    """Returns the graph's inputs that stand for `cut.inputs`."""
    names = Names.of_values(model)
    initializers = [*(value for value in cut.inputs if is_overridable(value, model)), *cut.initializers]
    all_are_inputs = model.ir_version < FIRST_IR_WITH_OVERRIDABLE_INITIALIZERS
    defaulted_inputs = [value for value in cut.initializers if all_are_inputs or value in model.graph.inputs]
    _empty_scopes(cut)
    new_inputs = {value: value if value in initializers else _as_input(value) for value in cut.inputs}
    graph = model.graph
    graph.inputs.extend([*new_inputs.values(), *defaulted_inputs])
    for value in initializers:
        graph.register_initializer(value)
    graph.extend(cut.nodes)
    graph.outputs.extend(new_inputs.get(value, value) for value in cut.outputs)
    _rename_shadowing_values(graph, names)
    remove_unused_functions(model)
    return list(new_inputs.values())


def _empty_scopes(cut: Cut) -> None:
    kept = set(cut.nodes)
    # Innermost first: removing the node that holds a sub-graph unhooks whatever is still in it.
    for scope in reversed(cut.scopes):
        scope.inputs.clear()
        scope.outputs.clear()
        scope.initializers.clear()
        for node in list(scope):
            if node in kept:
                scope.remove(node)
            else:
                detach(node)


def _as_input(old: ir.Value) -> ir.Value:
    new = ir.Value(name=old.name, type=old.type, shape=old.shape, doc_string=old.doc_string)
    new.metadata_props.update(old.metadata_props)
    new.meta.update(old.meta)
    old.replace_all_uses_with(new)
    return new


def _rename_shadowing_values(graph: ir.Graph, names: Names) -> None:
    """Rename what now shares a name with a value of the main graph, such as a cut output of a Split that stays."""
    for name, values in values_by_name(graph).items():
        if len(values) > 1 and values[0].graph is graph:
            keeper = next((value for value in values if value in graph.inputs or value in graph.outputs), values[0])
            for value in values:
                if value is not keeper:
                    value.name = names.fresh(name)
