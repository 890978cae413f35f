"""Runs the simplifier's passes until they find nothing more."""

from collections.abc import Iterable

import onnx_ir as ir

from onnxmill.graph.walk import subgraphs
from onnxmill.rules.rewriter import apply_rules
from onnxmill.simplifier.branches import fragile_values, inline_if, trim_outputs
from onnxmill.simplifier.constants import lift_constants, merge_constants
from onnxmill.simplifier.dead import sweep_dead
from onnxmill.simplifier.folding import Folding
from onnxmill.simplifier.gains import gainful_rules
from onnxmill.simplifier.operands import settle_operands
from onnxmill.simplifier.reuse import Reuse
from onnxmill.simplifier.spilling import Spill
from onnxmill.simplifier.tidying import drop_false_annotations, rename_shadowing_values
from onnxmill.simplifier.workbench import Tally, Workbench

MAX_ROUNDS = 12


def simplify_model(model: ir.Model, tally: Tally) -> bool:
    """Simplify in place, and say whether nothing is left to do."""
    spill = Spill()
    tally.edits["removed_dead"] += sweep_dead(model)
    for _ in range(MAX_ROUNDS):
        bench, before = Workbench(model, tally, spill), tally.total()
        _run_round(bench)
        # Large weights come last, since a Conv that shares its weights cannot take in a BatchNormalization.
        if tally.total() == before:
            merge_constants(bench, large=True)
        if is_settled := tally.total() == before:
            break
    if tally.total():
        sweep_dead(model)
        rename_shadowing_values(bench)
        drop_false_annotations(bench)
    return is_settled


def _run_round(bench: Workbench) -> None:
    lift_constants(bench)
    merge_constants(bench, large=False)
    sweep = _Sweep(bench)
    for root in bench.roots:
        sweep.visit_graph(root)
    outcomes = apply_rules(gainful_rules(), bench.facts, bench.editor)
    bench.tally.rules.update({outcome.name: outcome.matches for outcome in outcomes if outcome.matches})


class _Sweep:
    """One visit to each node, after all that it reads."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._folding = Folding(bench)
        self._reuse = Reuse(bench)
        self._fragile = fragile_values(bench)

    def visit_graph(self, graph: ir.Graph) -> None:
        with self._reuse.scope():
            self._visit_nodes(list(graph))

    def _visit_nodes(self, nodes: Iterable[ir.Node]) -> None:
        for node in nodes:
            if node.graph is not None and self._fragile.isdisjoint(node.outputs):
                self._visit(node)

    def _visit(self, node: ir.Node) -> None:
        if (inlined := inline_if(self._bench, node)) is not None:
            self._visit_nodes(inlined)
        elif not self._folding.fold(node):
            for subgraph in subgraphs(node):
                self.visit_graph(subgraph)
            settle_operands(self._bench, node)
            self._reuse.visit(node)
            trim_outputs(self._bench, node)
