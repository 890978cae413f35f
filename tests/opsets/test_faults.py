"""Kinds of fault that only show beside other nodes, in annotations or in how a result is stored."""

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
import pytest

import onnxmill
from tests.support.conversions import assert_converts, converted, model_at, refusal
from tests.support.models import assert_same_outputs, assert_valid, floats, op_types, parse, run_model, shape_of


def run_as_users_do(model, feed):
    """With onnxruntime's optimizations and buffer reuse."""
    session = ort.InferenceSession(ir.to_proto(model).SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, feed)


def with_unique(nodes, outputs, annotations):
    """The engine has no rule for this Unique, and the annotations held only for the input that was traced."""
    return parse(f"""<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (float[4] x) => ({outputs}) <{annotations}> {{ u, i, c = com.microsoft.Unique (x) {nodes} }}""")


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("r = Relu (u) k = ArgMax <select_last_index = 1> (r)", [1]),
        ("r = Relu (u) k = Shape <start = -1> (r)", [2]),
    ],
)
def test_an_annotated_size_is_not_folded_here_or_by_the_runtime(nodes, expected):
    model = with_unique(nodes, "int64[1] k", "float[4] u, float[4] r")
    onnxmill.convert_opset(model, opset=11)
    assert run_as_users_do(model, {"x": np.float32([1, 1, 2, 2])})[0].tolist() == expected


def test_an_annotated_rank_still_counts_axes_from_the_front():
    model = with_unique("y = Concat <axis = -1> (u, u)", "float[?] y", "float[4] u")
    onnxmill.convert_opset(model, opset=10)
    assert model.graph[-1].attributes["axis"].value == 0


def test_a_rule_does_not_rely_on_an_annotated_size():
    model = with_unique(
        "s = Slice (u, a, b) y = Abs (s)", "float[?] y", "float[2] u, int64[1] a = {0}, int64[1] b = {2}"
    )
    assert not onnxmill.rewrite(model, packs=["cleanup"]).changed


@pytest.mark.parametrize("change", [{"opset": 11}, {"packs": ["cleanup"]}])
def test_an_input_with_a_default_can_still_be_fed(change):
    text = """g (float[2,2] x, int64[4] p, float c) => (float[?,?] y) <int64[4] p = {0,0,0,0}, float c = {1}> {
        t = Trilu (x) m = Mul (t, c) w = Pad <mode = "wrap"> (m, p) y = Abs (w) }"""
    model = model_at(text, 19)
    (onnxmill.convert_opset if "opset" in change else onnxmill.rewrite)(model, **change)
    feed = {"x": floats(2, 2), "p": np.array([0, 1, 0, 1]), "c": np.array(3, np.float32)}
    assert_same_outputs(model_at(text, 19), model, feed)


@pytest.mark.parametrize("more_outputs", ["", ", float[b,?] s"])
def test_a_slice_at_opset_10_does_not_share_the_name_of_the_axis_that_it_cuts(more_outputs):
    text = f"""g (float[b,t] x) => (float[b,t] y {more_outputs})
        <int64[1] z = {{0}}, int64[1] e = {{2}}, int64[1] a = {{1}}> {{
        s = Slice (x, z, e, a) m = ReduceMean <axes = [1]> (s) p = Sub (x, m) y = Abs (p) }}"""
    model, feed = converted(text, 13, 10), {"x": floats(2, 5)}
    assert shape_of(model, "s") == ["b", "min(2, t)"]
    np.testing.assert_allclose(run_as_users_do(model, feed)[0], run_model(model_at(text, 13), feed)[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("nodes", "pairs"),
    [
        ("y = Transpose (d)", 2),
        ("t = Transpose (d) u = MaxPool <kernel_shape = [1]> (t) y = Relu (u)", 2),
        ("t = Transpose (d) p = QuantizeLinear (t, s, z) y = DequantizeLinear (p, s, z)", 2),
        ("y = Relu (d)", 1),
    ],
)
def test_int8_quantization_loads_with_the_optimizer_from_opset_21(nodes, pairs):
    text = f"""g (float[1,n,3] x) => (float[?,?,?] y) <float s = {{0.1}}, int8 z = {{3}}> {{
        q = QuantizeLinear (x, s, z) d = DequantizeLinear (q, s, z) {nodes} }}"""
    model, feed = converted(text, 13, 21), {"x": floats(1, 2, 3) * 9}
    assert op_types(model).count("QuantizeLinear") == pairs
    np.testing.assert_array_equal(run_as_users_do(model, feed)[0], run_model(model_at(text, 13), feed)[0])


@pytest.mark.parametrize("target", [12, 9])
def test_weights_with_a_scale_for_each_channel_stay_integers(target):
    text = """g (float[n,2] x) => (float[n,2] y) <int8[2,2] w = {1,-2,3,4}, float[2] s = {0.5,2}, int8[2] z = {1,0}> {
        a = DequantizeLinear (w, s, z) b = DequantizeLinear <axis = 0> (w, s) h = MatMul (x, a) y = MatMul (h, b) }"""
    model = model_at(text, 13)
    (warning,) = onnxmill.convert_opset(model, opset=target).warnings
    assert "and 1 more" in warning
    assert "compute with them as floats" in warning
    assert [value.dtype for value in model.graph.initializers.values() if value.const_value.size == 4] == [
        ir.DataType.INT8
    ]
    assert_same_outputs(model_at(text, 13), model, {"x": floats(3, 2)})


@pytest.mark.parametrize(("source", "target"), [(9, 13), (19, 13), (19, 18), (13, 17)])
@pytest.mark.parametrize("kind", ["float", "float16"])
def test_mean_variance_normalization_passes_the_full_check(source, target, kind):
    model = converted(
        f"g ({kind}[2,1,1,1] x) => ({kind}[2,1,1,1] y) {{ y = MeanVarianceNormalization (x) }}", source, target
    )
    x = np.array([1, 3], "float32" if kind == "float" else kind).reshape(2, 1, 1, 1)
    assert run_model(model, {"x": x})[0].ravel().tolist() == [-1, 1]


def test_an_experimental_operator_stays_where_the_target_has_it():
    text = "g (float[n] x) => (float[n] y) { y = Affine <alpha = 2.0, beta = 1.0> (x) }"
    kept, rebuilt = model_at(text, 7), model_at(text, 7)
    assert "left as it is" in onnxmill.convert_opset(kept, opset=9).warnings[0]
    report = onnxmill.convert_opset(rebuilt, opset=10)
    assert (op_types(kept), op_types(rebuilt)) == (["Affine"], ["Mul", "Add"])
    assert (report.operators["Affine"].rebuilt, report.warnings) == (1, [])
    assert_valid(rebuilt)


def test_same_padding_with_dilations_is_refused_because_runtimes_differ():
    text = """g (float[1,1,9] x) => (float[1,1,?] y) {
        y = AveragePool <kernel_shape = [3], dilations = [2], auto_pad = "SAME_UPPER"> (x) }"""
    assert "both dilations and SAME padding" in refusal(text, 19, 17).message


def test_a_row_that_the_lowest_number_masks_attends_to_nothing():
    lowest = float(np.finfo(np.float32).min)
    text = "g (float[1,1,2,2] q, float[2,2] m) => (float[1,1,2,2] y) { y = Attention <is_causal = 1> (q, q, q, m) }"
    assert_converts(text, 23, 25, 18, given={"m": [[lowest, 0], [lowest, 0]]})


def test_a_node_that_cannot_run_is_no_internal_error():
    text = "g (float[2] x) => (float[?] y) <int64 a = {3}> { y = CumSum (x, a) }"
    with pytest.raises(onnxmill.Error, match="CumSum"):
        onnxmill.convert_opset(model_at(text, 11), opset=10)


@pytest.mark.parametrize(("source", "target"), [(9, 18), (11, 13), (11, 21)])
def test_a_model_that_is_converted_in_place_comes_out_as_from_the_whole_converter(source, target):
    text = """g (float[n,4] x, bool c) => (float[?,?] y) { a, b = Split <axis = 1> (x)
        p, q = Split <split = [1,3], axis = 1> (x)
        m = ReduceMean <axes = [1]> (q) s = Add (a, m) u = Unsqueeze <axes = [0]> (s) r = ReduceSum (u)
        y = If (c) <then_branch = t () => (float[?,?] d) { d = Squeeze <axes = [0]> (u) },
                    else_branch = e () => (float[?,?] f) { f = Squeeze <axes = [0]> (r) }> }"""
    in_place, copied = model_at(text, source), model_at(text, source)
    graph = in_place.graph
    report = onnxmill.convert_opset(in_place, opset=target)
    other = onnxmill.convert_opset(copied, opset=target, ir_version=in_place.ir_version)
    assert in_place.graph is graph
    assert (ir.to_proto(in_place), report.operators) == (ir.to_proto(copied), other.operators)
