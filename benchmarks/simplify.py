"""Times `simplify` over the zoo beside onnxslim, and on a growing graph. Run as `python -m benchmarks.simplify`."""

import gc
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx.parser
import onnx_ir as ir

import onnxmill  # before onnxslim, since it turns off onnxruntime's telemetry
from onnxmill.graph.walk import all_nodes
from tests.support.zoo import LIGHT, ZOO, zoo_path

NODES = 50_000
REPEATS = 3
MOST_GROWTH = 12

_BLOCK = """
    k{i} = Constant <value_float = 2.0> () m{i} = Mul (v{i}, k{i}) n{i} = Mul (v{i}, k{i}) a{i} = Add (m{i}, n{i})
    shape{i} = Shape (a{i}) batch{i} = Gather (shape{i}, zero) target{i} = Concat <axis = 0> (batch{i}, rest)
    r{i} = Reshape (a{i}, target{i}) same{i} = Identity (r{i}) v{next} = Flatten (same{i})
"""
_BLOCK_NODES, _NODES_LEFT = 10, 2


def ours(source: Path, result: Path) -> None:
    onnxmill.run({"steps": [{"type": "simplify"}], "verify": {"level": "none"}}, source, result)


def peer(source: Path, result: Path) -> None:
    import onnxslim

    onnx.save(onnxslim.slim(onnx.load(source)), result)


def measure(tool: Callable[[Path, Path], None], source: Path) -> tuple[float, int]:
    """Return the CPU seconds from file to file, and the nodes that are left besides Constants."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch) / "result.onnx"
        gc.collect()
        started = time.process_time()
        tool(source, result)
        seconds = time.process_time() - started
        return seconds, sum(node.op_type != "Constant" for node in all_nodes(onnxmill.load(result)))


def over_the_zoo() -> float:
    """Return our time over the peer's. The light models are left out: the peer spends its time inflating them."""
    names = [name for name in ZOO if name not in LIGHT]
    for tool in (ours, peer):  # so that imports are not timed
        measure(tool, zoo_path("convnext_op18"))
    print(f"{'':16}{'onnxmill':>20}{'onnxslim':>20}\n{'':16}{'CPU s     nodes':>20}{'CPU s     nodes':>20}")
    rows = {name: (*measure(ours, zoo_path(name)), *measure(peer, zoo_path(name))) for name in names}
    rows["total"] = total = tuple(map(sum, zip(*rows.values(), strict=True)))
    for name, row in rows.items():
        print("{:16}{:10.2f}{:10}{:10.2f}{:10}".format(name, *row))
    return total[0] / total[2]


def chain_seconds(nodes: int) -> float:
    """Return the best of a few runs on a chain whose every block gives each pass some work."""
    blocks, best = nodes // _BLOCK_NODES, float("inf")
    body = "".join(_BLOCK.format(i=index, next=index + 1) for index in range(blocks))
    source = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
        g (float[n,8] v0) => (float[n,8] v{blocks}) <int64[1] zero = {{0}}, int64[2] rest = {{2, 4}}> {{ {body} }}""")
    for _ in range(REPEATS):
        model = ir.from_proto(source)
        gc.collect()
        started = time.process_time()
        report = onnxmill.simplify(model)
        best = min(best, time.process_time() - started)
        if report.nodes_after != blocks * _NODES_LEFT:
            raise SystemExit(f"{report.nodes_after} of {nodes} nodes were left.")
    return best


def main() -> None:
    ratio = over_the_zoo()
    print(f"Time over onnxslim's: {ratio:.2f} (target: at most 1)")
    small, large = chain_seconds(NODES // 10), chain_seconds(NODES)
    print(f"{NODES // 10:,} nodes take {small:.2f} s, and {NODES:,} take {large:.2f} s.")
    print(f"Growth: {large / small:.1f} (target: at most {MOST_GROWTH})")
    raise SystemExit(ratio > 1 or large > MOST_GROWTH * small)


if __name__ == "__main__":
    main()
