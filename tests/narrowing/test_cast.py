import numpy as np
import onnx
import pytest

from tests.narrowing.support import cast, convolutional, images, model_of, perceptron, rows
from tests.support.models import floats, run_model

HALF, FLOAT = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT


def types_in(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    declared = {
        value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)
    }
    return declared | {tensor.name: tensor.data_type for tensor in graph.initializer}


def kept(report):
    return {each.name: each.reason for each in report.steps[0].kept}


def test_a_plain_model_needs_one_cast_at_each_end(mill):
    report = mill.run(convolutional(), cast())
    assert mill.operators().count("Cast") == report.steps[0].casts == 2
    assert {tensor.name: tensor.data_type for tensor in mill.result.graph.initializer}["w1"] == HALF
    assert (report.before.inputs, report.before.outputs) == (report.after.inputs, report.after.outputs)
    assert 0 < mill.error(images(50)) < 0.002
    assert (report.verification.fidelity, report.verification.caveats) == ("budget", [])


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
def test_the_interface_can_change_too_and_it_all_goes_back_up(mill, to):
    report = mill.run(perceptron(), cast(to, keep_io=False), samples=rows)
    assert [each.type for each in (*report.after.inputs, *report.after.outputs)] == [to, to]
    assert "Cast" not in mill.operators()
    mill.run(mill.result, cast("float32", keep_io=False), samples=rows)
    assert set(types_in(mill.result).values()) == {FLOAT}
    np.testing.assert_allclose(run_model(mill.output, rows(50)), run_model(perceptron(), rows(50)), atol=0.02)


def test_going_back_up_removes_the_casts(mill):
    mill.run(perceptron(), cast(), cast("float32"))
    assert mill.operators() == [node.op_type for node in perceptron().graph.node]
    assert not mill.run(perceptron(), cast("float32")).steps[0].changed


def test_a_normalization_that_is_written_out_keeps_its_squares_and_epsilon(mill):
    text = """g (float[n, 64] x) => (float[n, 64] y) <float two = {2}, float eps = {1e-12}, int64[1] last = {-1}> {
        a = MatMul(x, w1)  square = Pow(a, two)  mean = ReduceMean(square, last)  sum = Add(mean, eps)
        root = Sqrt(sum)  normed = Div(a, root)  y = MatMul(normed, w2)
    }"""
    report = mill.run(model_of(text, w1=(64, 64), w2=(64, 64)), cast())
    assert kept(report).keys() == {"square", "mean", "sum", "root", "normed"}
    assert mill.operators().count("Cast") == 4
    assert mill.error({"x": np.concatenate([floats(1, 64) * 3000, np.zeros((1, 64), np.float32)])}) < 0.002


MASKED = """g (float[n, 64] x, float[n, 64] mask) => (float[n, 64] y) <float one = {1}, float far = {-1e9}> {
    scores = MatMul(x, w)  hidden = Sub(one, mask)  bias = Mul(hidden, far)  sum = Add(scores, bias)  y = %s(sum)
}"""


def masked(seed):
    return rows(seed) | {"mask": np.float32(floats(24, 64, seed=seed) > 0)}


def test_a_mask_before_a_softmax_is_brought_within_range(mill):
    report = mill.run(model_of(MASKED % "Softmax", w=(64, 64)), cast(), samples=masked)
    assert (report.steps[0].clamped_masks, kept(report)) == (["far"], {})
    assert mill.error(masked(50)) < 0.002


def test_a_large_constant_that_shows_in_the_output_is_left_alone(mill):
    report = mill.run(model_of(MASKED % "Neg", w=(64, 64)), cast(), samples=masked)
    assert kept(report) == dict.fromkeys(["bias", "sum", "y"], "as it would overflow")
    assert mill.error(masked(50)) < 1e-6


def test_a_layer_that_overflows_on_the_samples_computes_wide_but_is_stored_narrow(mill):
    def large(seed):
        return {"x": rows(seed)["x"] * 3000}

    text = "g (float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w1)  b = Softsign(a)  y = MatMul(b, w2) }"
    report = mill.run(model_of(text, w1=floats(64, 64) * 4, w2=(64, 64)), cast(), samples=large)
    assert kept(report) == dict.fromkeys("ab", "as it would overflow")
    assert mill.stored_types() == {"w1": "float16", "w2": "float16"}


def test_long_sums_and_positions_stay_wide_without_samples(mill):
    text = """g (float[n, 64] x, int64[n, 1] at) => (float[n, 64] y, float[n, 64] wave) <int64 zero = {0}> {
        a = MatMul(x, w)  y = CumSum(a, zero)  place = Cast<to=1>(at)  angle = Mul(place, rates)  wave = Sin(angle)
    }"""
    mill.run(model_of(text, w=(64, 64), rates=floats(64)), cast())
    types = types_in(mill.result)
    assert [types[name] for name in ("a", "place", "angle", "rates")] == [HALF, FLOAT, FLOAT, FLOAT]
    assert types[next(node for node in mill.result.graph.node if node.op_type == "CumSum").input[0]] == FLOAT


def test_light_nodes_between_wide_ones_stay_wide_to_save_casts(mill):
    text = """g (float[n, 64] x) => (float[n, 64] y) {
        a = MatMul(x, w)  [one] b = Tanh(a)  c = Neg(b)  d = Relu(c)  [two] y = Tanh(d)
    }"""
    mill.run(model_of(text, w=(64, 64)), cast(keep_float=["one", "two"]))
    assert mill.operators() == ["Cast", "MatMul", "Cast", "Tanh", "Neg", "Relu", "Tanh"]


def test_what_no_rule_foresees_is_found_by_the_search(mill):
    """Adding 500 and taking it away again leaves a float16 with two bits."""
    text = """g (float[n, 64] x) => (float[n, 64] y) <float far = {500}> {
        a = MatMul(x, w1)  b = MatMul(a, w2)  c = Add(b, far)  d = Sub(c, far)  e = MatMul(d, w3)  y = Relu(e)
    }"""
    report = mill.run(model_of(text, w1=(64, 64), w2=(64, 64), w3=(64, 64)), cast(), samples=rows)
    assert kept(report) == {"b to d": "for the budget"}
    assert mill.stored_types() == {"w1": "float16", "w2": "float", "w3": "float16"}


def test_branches_loops_sequences_and_resizing(mill):
    text = """g (float[1, 3, 12, 12] x, bool flag) => (float[1, 3, h, w] y)
        <float[4] scales = {1, 1, 1.5, 1.5}, int64 three = {3}, int64 zero = {0}> {
        a = Conv(x, k)  b = Resize(a, , scales)  list = SequenceConstruct(b, b)  c = SequenceAt(list, zero)
        d = Loop(three, , c) <body = body (int64 i, bool go, float[1, 3, h, w] u) => (bool on, float[1, 3, h, w] v) {
            on = Identity(go)  v = Conv(u, k) }>
        y = If(flag) <then_branch = yes () => (float[1, 3, h, w] p) { p = Conv(d, k) },
                      else_branch = no () => (float[1, 3, h, w] q) { q = Add(d, b) }>
    }"""
    mill.run(model_of(text, k=(3, 3, 1, 1)), cast())
    assert (types_in(mill.result)["k"], types_in(mill.result)["scales"]) == (HALF, FLOAT)
    assert max(mill.error({"x": floats(1, 3, 12, 12), "flag": np.array(flag)}) for flag in (True, False)) < 0.005


def test_a_source_that_cannot_run_is_cast_by_rule_unless_a_budget_was_given(mill):
    model = model_of("g (float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w)  y = local.Unknown(a) }", w=(64, 64))
    report = mill.run(model, cast())
    assert (report.verification.level, report.verification.fidelity) == ("structure", None)
    assert kept(report) == {"y": "as local.Unknown is not known to take float16"}
    mill.refused("not_verifiable", model, cast(budget={"cosine": 0.99}))
