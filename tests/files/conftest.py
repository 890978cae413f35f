import numpy as np
import onnx
import onnx_ir as ir
import pytest

from tests.support.models import floats, parse

EVERYWHERE = """
<ir_version: 10, opset_import: ["" : 18, "kit" : 1]>
g (bool flag, float[n,64] x) => (float[n,64] y) <float[1] first = {0}, float[1] second = {0}, int64[2] same = {0,64}> {
  held = Constant <value = float[1] {0}> ()
  a = MatMul (x, first)
  b = MatMul (a, held)
  c = If (flag) <then_branch = yes () => (float[n,64] p) <float[1] inner = {0}> {
    p = MatMul (b, inner)
  }, else_branch = no () => (float[n,64] q) {
    q = MatMul (b, second)
  }>
  d = kit.Project (c)
  y = Reshape (d, same)
}
<domain: "kit", opset_import: ["" : 18]>
Project (t) => (u) {
  w = Constant <value = float[1] {0}> ()
  u = MatMul (t, w)
}
"""


@pytest.fixture
def weighty():
    """A ModelProto with five 16 kB weights: in initializers, a Constant, a branch and a function."""
    proto = ir.to_proto(parse(EVERYWHERE))
    del proto.graph.value_info[:]
    branch = proto.graph.node[3].attribute[0].g
    del branch.value_info[:]
    constants = [proto.graph.node[0].attribute[0].t, proto.functions[0].node[0].attribute[0].t]
    for seed, tensor in enumerate([*proto.graph.initializer[:2], branch.initializer[0], *constants]):
        tensor.CopyFrom(onnx.numpy_helper.from_array(floats(64, 64, seed=seed), tensor.name or f"constant{seed}"))
    return proto


@pytest.fixture
def feed():
    return {"flag": np.array(True), "x": floats(3, 64)}
