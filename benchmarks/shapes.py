"""Times shape inference over the zoo beside two peers, and checks that it scales linearly."""

import functools
import gc
import logging
import time
from collections.abc import Callable
from typing import Any

import onnx
import onnx.parser
import onnx_ir as ir
from onnx_shape_inference import infer_symbolic_shapes

import onnxmill
from tests.support.zoo import ZOO, zoo_path

REPEATS = 3
BLOCK = """
    s{i} = Shape <end = 2> (v{i})
    t{i} = Concat <axis = 0> (s{i}, heads)
    r{i} = Reshape (v{i}, t{i})
    p{i} = Transpose <perm = [0, 2, 1, 3]> (r{i})
    k{i} = Transpose <perm = [0, 2, 3, 1]> (r{i})
    a{i} = MatMul (p{i}, k{i})
    m{i} = ReduceMax (a{i}, across)
    q{i} = Squeeze (m{i}, last)
    c{i} = Transpose <perm = [0, 2, 1]> (q{i})
    v{j} = Add (v{i}, c{i})
"""


def cpu_seconds(prepare: Callable[[], Any], infer: Callable[[Any], object], repeats: int = REPEATS) -> float:
    """Return the best of several runs, each on a model of its own."""
    times = []
    for _ in range(repeats):
        model = prepare()
        gc.collect()
        started = time.process_time()
        infer(model)
        times.append(time.process_time() - started)
    return min(times)


def bare(name: str) -> onnx.ModelProto:
    proto = onnx.load(zoo_path(name))
    del proto.graph.value_info[:]
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    return proto


def compare_over_zoo() -> None:
    ours, theirs = 0.0, 0.0
    print(f"{'model':22}{'onnxmill':>10}{'onnx-shape-inference':>22}")
    for name in ZOO:
        prepare = functools.partial(ir.from_proto, bare(name))
        own = cpu_seconds(prepare, onnxmill.infer_shapes)
        try:
            peer = cpu_seconds(prepare, functools.partial(infer_symbolic_shapes, warn_on_missing=False))
        except (ValueError, RuntimeError) as error:
            print(f"{name:22}{own:9.3f}s  the peer raised {type(error).__name__}; left out of the total")
            continue
        print(f"{name:22}{own:9.3f}s{peer:21.3f}s")
        ours, theirs = ours + own, theirs + peer
    print(f"zoo: {ours:.2f}s against {theirs:.2f}s, ratio {ours / theirs:.2f} (target: at most 1)")


def compare_on_piper() -> None:
    # Imported here, after onnxmill has turned off onnxruntime's telemetry.
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    proto = bare("piper")
    ours = cpu_seconds(lambda: ir.from_proto(proto), onnxmill.infer_shapes)
    theirs = cpu_seconds(lambda: proto, functools.partial(SymbolicShapeInference.infer_shapes, auto_merge=True), 1)
    print(f"piper: {ours:.2f}s against {theirs:.2f}s for onnxruntime, ratio {ours / theirs:.2f} (target: at most 0.33)")


def attention_stack(blocks: int) -> onnx.ModelProto:
    nodes = "".join(BLOCK.format(i=index, j=index + 1) for index in range(blocks))
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
        g (float[batch,tokens,8] v0) => (float[] v{blocks})
        <int64[2] heads = {{2, -1}}, int64[2] across = {{1, 3}}, int64[1] last = {{3}}> {{ {nodes} }}""")


def measure_scaling() -> None:
    small, large = (
        cpu_seconds(functools.partial(ir.from_proto, attention_stack(blocks)), onnxmill.infer_shapes)
        for blocks in (500, 5000)
    )
    print(f"5,000 nodes {small:.2f}s, 50,000 nodes {large:.2f}s, ratio {large / small:.1f} (target: at most 12)")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    compare_over_zoo()
    compare_on_piper()
    measure_scaling()
