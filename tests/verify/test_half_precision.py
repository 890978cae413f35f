"""Sessions round float16 and bfloat16 after each node, as numpy does."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from onnxmill.verify.runtime import RunFailed, Session
from onnxmill.verify.snapshot import Snapshot
from tests.verify.jobs import rewrite

DTYPES = {"float16": onnx.TensorProto.FLOAT16, "bfloat16": onnx.TensorProto.BFLOAT16}
SQUARE_LESS = "s = Mul(x, x)  y = Sub(s, x)"
BODIES = {
    "plain": SQUARE_LESS,
    "moved": "s = Mul(x, x)  t = Transpose(s)  y = Sub(t, x)",
    "cast": "w = Cast <to = 1> (x)  p = Mul(w, w)  s = Cast <to = NUMBER> (p)  y = Sub(s, x)",
    "cast like": "w = Cast <to = 1> (x)  p = Mul(w, w)  s = CastLike(p, x)  y = Sub(s, x)",
    "branch": """c = Constant <value = bool {1}> ()
        y = If(c) <then_branch = a () => (HALF[n] t) { s = Mul(x, x)  t = Sub(s, x) },
                   else_branch = b () => (HALF[n] e) { e = Neg(x) }>""",
    "loop": """m = Constant <value = int64 {1}> ()
        r = Loop(m, , x) <body = b (int64 i, bool c, HALF[n] v) => (bool d, HALF[n] t) {
            d = Identity(c)  t = Identity(v) }>
        s = Mul(r, r)  y = Sub(s, r)""",
    "sequence": "q = SequenceConstruct(x)  k = Constant <value = int64 {0}> ()  r = SequenceAt(q, k)"
    "  s = Mul(r, r)  y = Sub(s, r)",
    "function": "y = local.f(x)",
    "onnxruntime's own": "r = com.microsoft.Gelu(x)  s = Mul(r, r)  y = Sub(s, r)",
    "compared": "s = Mul(x, x)  g = Greater(s, x)  w = Where(g, s, x)  y = Sub(w, x)",
}


def session(graph, **options):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "local": 1]>'
    function = f'<domain: "local", opset_import: ["": 21]> f (x) => (y) {{ {SQUARE_LESS} }}'
    return Session(Snapshot(onnx.parser.parse_model(header + graph + function), Path(), 0), **options)


CASES = [(name, half) for name in BODIES for half in DTYPES if (name, half) != ("sequence", "bfloat16")]  # no such type


@pytest.mark.parametrize(("name", "half"), CASES)
def test_each_value_is_rounded(name, half):
    graph = f"g (HALF[n] x) => (HALF[n] y) {{ {BODIES[name]} }}"
    model = session(graph.replace("HALF", half).replace("NUMBER", str(DTYPES[half])))
    x = np.linspace(10, 256.2, 300).astype(onnx.helper.tensor_dtype_to_np_dtype(DTYPES[half]))
    with np.errstate(over="ignore"):
        rounded_once = (x.astype(np.float32) ** 2 - x.astype(np.float32)).astype(x.dtype)
        assert not np.array_equal(x * x - x, rounded_once)
        np.testing.assert_array_equal(model.run({"x": x})["y"], x * x - x, strict=True)


def test_default_options_run_half_precision_as_onnxruntime_does():
    graph = "g (float16[1] x) => (float16[1] y) { s = Mul(x, x)  y = Div(s, x) }"
    feed = {"x": np.float16([500])}
    assert (session(graph).run(feed)["y"], session(graph, default_options=True).run(feed)["y"]) == (np.inf, 500)
    with pytest.raises(RunFailed, match="Could not find an implementation"):
        session(graph.replace("float16", "bfloat16"), default_options=True)


def test_emulation_does_not_excuse_mixed_types():
    with pytest.raises(RunFailed, match="Type"):
        session("g (bfloat16[1] x, float[1] z) => (float[1] y) { y = Add(z, x) }")


def test_a_rule_that_overflows_in_float16_is_refused(jobs):
    step = rewrite("Abs(x)", "Sqrt(Div(Mul(Mul(x, 250.0), Mul(x, 250.0)), 62500.0))")
    assert "not finite" in jobs.refused("g (float16[n, 64] x) => (float16[n, 64] y) { y = Abs(x) }", step).message
