"""Times one rule over a long graph, beside onnxscript's rewriter. Run as `python -m benchmarks.rules`."""

import gc
import time
from collections.abc import Callable
from typing import Any

import onnx.parser
import onnx_ir as ir
from onnxscript.rewriter import pattern

import onnxmill

NODES = 50_000
REPEATS = 3
MOST_GROWTH = 12

RULE = {"name": "neg-add", "match": "Add(a, Neg(b))", "replace": "Sub(a, b)"}


def chain(nodes: int) -> onnx.ModelProto:
    """Return blocks of four nodes, each with one match, and all reading one shared constant."""
    blocks = nodes // 4
    body = "\n".join(
        f"m{i} = Mul (v{i}, c) n{i} = Neg (m{i}) a{i} = Add (v{i}, n{i}) v{i + 1} = Relu (a{i})" for i in range(blocks)
    )
    graph = f"g (float[batch,8] v0) => (float[batch,8] v{blocks}) <float c = {{0.5}}> {{ {body} }}"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> {graph}')


def ours(model: ir.Model) -> int:
    return onnxmill.rewrite(model, rules=[RULE]).rules[0].matches


def peer(model: ir.Model) -> int:
    def match(op: Any, a: Any, b: Any) -> Any:
        return op.Add(a, op.Neg(b))

    def replace(op: Any, a: Any, b: Any) -> Any:
        return op.Sub(a, b)

    return pattern.RewriteRuleSet([pattern.RewriteRule(match, replace)]).apply_to_model(model)


def cpu_seconds(rewrite: Callable[[ir.Model], int], nodes: int) -> float:
    """Return the best of a few runs, each on a graph that is already loaded."""
    source, best = chain(nodes), float("inf")
    for _ in range(REPEATS):
        model = ir.from_proto(source)
        gc.collect()
        started = time.process_time()
        matches = rewrite(model)
        best = min(best, time.process_time() - started)
        if (matches, len(model.graph)) != (nodes // 4, nodes - nodes // 4):
            raise SystemExit(f"{rewrite.__name__} made {matches} rewrites, and left {len(model.graph)} nodes.")
    return best


def main() -> None:
    small, large = cpu_seconds(ours, NODES // 10), cpu_seconds(ours, NODES)
    peer_small, peer_large = cpu_seconds(peer, NODES // 10), cpu_seconds(peer, NODES)
    print(f"{'CPU seconds':12}{NODES // 10:>10,} nodes{NODES:>10,} nodes{'growth':>10}")
    print(f"{'onnxmill':12}{small:16.2f}{large:16.2f}{large / small:10.1f}")
    print(f"{'onnxscript':12}{peer_small:16.2f}{peer_large:16.2f}{peer_large / peer_small:10.1f}")
    print(f"Time over onnxscript's: {large / peer_large:.2f} (target: at most 1; growth at most {MOST_GROWTH})")
    raise SystemExit(large > peer_large or large > MOST_GROWTH * small)


if __name__ == "__main__":
    main()
