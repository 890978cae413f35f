"""Times one rule over a long graph, beside onnxscript's rewriter. Run as `python -m benchmarks.rules`."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx.parser
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass
from onnxscript import rewriter

import onnxmill

NODES = 50_000
REPEATS = 3
MOST_GROWTH = 12


@dataclass(frozen=True)
class Case:
    title: str
    block: int
    """One match stands in each block of this many nodes."""
    needs_shapes: bool = False


CASES = [
    Case("a match in every 20 nodes", 20),
    Case("a match in every 4 nodes", 4),
    Case("20, with a condition on shapes", 20, needs_shapes=True),
]


def chain(nodes: int, block: int) -> onnx.ModelProto:
    lines = []
    for i in range(nodes):
        kinds = {1: f"Neg (v{i})", 2: f"Add (v{i - 1}, v{i})"}
        lines.append(f"v{i + 1} = {kinds.get(i % block, f'Relu (v{i})' if i % 2 else f'Mul (v{i}, c)')}")
    graph = f"g (float[batch,8] v0) => (float[batch,8] v{nodes}) <float c = {{0.5}}> {{ {' '.join(lines)} }}"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> {graph}')


def ours(model: ir.Model, case: Case) -> None:
    where = "shape(b)[1] == 8" if case.needs_shapes else None
    onnxmill.rewrite(model, rules=[{"name": "sub", "match": "Add(a, Neg(b))", "where": where, "replace": "Sub(a, b)"}])


def peer(model: ir.Model, case: Case) -> None:
    def match(op: Any, a: Any, b: Any) -> Any:
        return op.Add(a, op.Neg(b))

    def replace(op: Any, a: Any, b: Any) -> Any:
        return op.Sub(a, b)

    def condition(context: Any, a: Any, b: Any) -> bool:
        return bool(b.shape[1] == 8)

    if case.needs_shapes:
        ShapeInferencePass()(model)
    rule = rewriter.pattern.RewriteRule(match, replace, condition if case.needs_shapes else None)
    rewriter.pattern.RewriteRuleSet([rule]).apply_to_model(model)


def cpu_seconds(rewrite: Callable[[ir.Model, Case], None], case: Case, source: onnx.ModelProto) -> float:
    model, nodes = ir.from_proto(source), len(source.graph.node)
    gc.collect()
    started = time.process_time()
    rewrite(model, case)
    seconds = time.process_time() - started
    if len(model.graph) != nodes - nodes // case.block:
        raise SystemExit(f"{rewrite.__name__} left {len(model.graph):,} of {nodes:,} nodes.")
    return seconds


def meets_targets(case: Case) -> bool:
    small, large = chain(NODES // 10, case.block), chain(NODES, case.block)
    # The runs take turns, so that a busy moment slows them alike.
    rounds = [
        (cpu_seconds(ours, case, small), cpu_seconds(ours, case, large), cpu_seconds(peer, case, large))
        for _ in range(REPEATS)
    ]
    tenth, whole, peers = map(min, zip(*rounds, strict=True))
    print(f"{case.title:32}{whole:10.2f}{peers:12.2f}{whole / peers:8.2f}{whole / tenth:8.1f}", flush=True)
    return whole <= peers and whole <= MOST_GROWTH * tenth


def main() -> None:
    print(f"{f'CPU seconds for {NODES:,} nodes':32}{'onnxmill':>10}{'onnxscript':>12}{'ratio':>8}{'growth':>8}")
    results = [meets_targets(case) for case in CASES]
    print(f"Targets: a ratio of at most 1, and a growth of at most {MOST_GROWTH} from a tenth of the nodes.")
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
