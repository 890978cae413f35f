import numpy as np
import onnx
import pytest

from tests.verify.jobs import ADD_TO_SUB, EXACT_RELU, INFER, WRONG_RELU, rewrite

HIDDEN_BY_ARGMAX = "g (float[n, 50] x) => (int64[n, 1] y) { r = Relu(x)  y = ArgMax<axis = 1>(r) }"
EXACT_TANH = rewrite("Tanh(x)", "Sub(Mul(Sigmoid(Add(x, x)), 2), 1)")


def scaled_tanh(before=1, after=1, kind="float"):
    b = "b" + str(after).translate(str.maketrans(".+-", "___"))  # a step gives a new constant a new name
    return f"""g ({kind}[n, 16] x) => ({kind}[n, 16] y) {{
        a = Constant<value = float {{{before}}}>()  a2 = CastLike(a, x)  small = Mul(x, a2)
        t = Tanh(small)
        {b} = Constant<value = float {{{after}}}>()  b2 = CastLike({b}, x)  y = Mul(t, b2)
    }}"""


def test_a_fault_that_argmax_hides_is_caught(jobs):
    assert jobs.refused(HIDDEN_BY_ARGMAX, rewrite("Relu(x)", "Mul(Max(x, 0), 2)")).details["tensor"] == "r"
    assert jobs.run(HIDDEN_BY_ARGMAX, EXACT_RELU).level == "numeric"


def test_a_rule_that_only_removes_a_node_is_caught_and_named(jobs):
    error = jobs.refused(HIDDEN_BY_ARGMAX, rewrite("Relu(x)", "x"))
    assert (error.details["tensor"], error.details["origin"]) == ("r", "rule 'mine'")


def test_a_rule_may_drop_what_makes_no_difference_to_its_own_root(jobs):
    model = "g (float[n, 50] x) => (int64[n, 1] y) { p = Softmax(x)  y = ArgMax<axis = 1>(p) }"
    assert jobs.run(model, rewrite("ArgMax(Softmax(x), axis=1)", "ArgMax(x, axis=1)")).level == "numeric"


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_tolerance_follows_the_scale(jobs, scale):
    model = scaled_tanh(after=scale)
    assert jobs.run(model, EXACT_TANH).level == "numeric"
    assert jobs.told_apart(model, scaled_tanh(after=scale * 1.002)).details["tensor"] == "b2"


def test_the_tolerance_follows_the_element_type(jobs):
    assert jobs.run(scaled_tanh(kind="float16"), EXACT_TANH).level == "numeric"
    jobs.told_apart(scaled_tanh(kind="double"), scaled_tanh(after=1.00002, kind="double"))
    assert jobs.compare(scaled_tanh(), scaled_tanh(after=1.00002)).level == "numeric"


def test_cancellation_in_a_rule_is_not_excused_once_it_reaches_the_outputs(jobs):
    assert "The output 'y' differs" in jobs.refused(scaled_tanh(before=1e-5), EXACT_TANH).message


def test_a_mask_does_not_loosen_the_tolerance_for_the_scores_beside_it(jobs):
    model = """g (float[n, 9] x, bool[n, 9] keep) => (float[n, 9] y) {{
        low = Constant<value = float {{-3.4e38}}>()  zero = Constant<value = float {{0}}>()
        mask = Where(keep, zero, low)  y = {}(mask, x)
    }}"""
    jobs.told_apart(model.format("Add"), model.format("Sub"))


def test_a_wrong_rule_for_ties_is_not_excused_as_rounding(jobs):
    model = """g (int64[n, 9] x) => (float[n, 9] y) {
        f = Cast<to = 1>(x)  two = Constant<value = float {2}>()  half = Div(f, two)  y = Round(half)
    }"""
    jobs.refused(model, rewrite("Round(x)", "Floor(Add(x, 0.5))"))


def test_a_quantization_step_may_flip_on_an_edge(jobs):
    head = "g (float[n, 200000] x) => (int32[n, 200000] y) { s = Constant<value = float {0.0007}>() "
    source = head + "d = Div(x, s)  r = Round(d)  y = Cast<to = 6>(r) }"
    result = head + "i = Reciprocal(s)  m = Mul(x, i)  r2 = Round(m)  y = Cast<to = 6>(r2) }"
    assert jobs.compare(source, result).level == "regional"


def test_the_meaning_of_an_opset_counts_as_a_change(jobs):
    model = """<ir_version: 8, opset_import: ["": {}]>
    g (float[n, 3, 4] x) => (int64[n, 3, 1] y) {{ p = Softmax<axis = 1>(x)  y = ArgMax<axis = 2>(p) }}"""
    assert jobs.told_apart(model.format(12), model.format(13)).details["tensor"] == "p"


def test_a_changed_weight_is_caught_even_in_a_row_that_no_input_picks(jobs):
    model = onnx.load(jobs.file("g (int64[n] ids) => (float[n, 4] y) { y = Gather(table, ids) }"))
    table = np.random.default_rng(0).normal(size=(50_000, 4)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    source = jobs.file(model)
    table[123, 0] += 1
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(table, "table"))
    assert jobs.told_apart(source, model).details["tensor"] == "table"


MASKED = """g (float[n, 9] x, int64[n, 9] mask) => (float[n, 9] y) {
    kept = Cast<to = 1>(mask)  one = Constant<value = float {1}>()  dropped = Sub(one, kept)
    low = Constant<value = float {-3.4e38}>()  bias = Mul(dropped, low)
    scores = Add(x, bias)  y = Softmax(scores)
}"""


def test_only_the_outputs_judge_an_approximate_rule(jobs):
    rule = {"match": "Mul(x, c)", "where": "is_const(c) and value(c) < -1e30"}
    jobs.refused(MASKED, rewrite(replace="Mul(x, -1e4)", **rule))
    assert jobs.run(MASKED, rewrite(replace="Mul(x, -1e4)", approximate=True, **rule)).level == "numeric"
    error = jobs.refused(MASKED, rewrite(replace="Mul(x, -1.0)", approximate=True, **rule))
    assert (error.details["tensor"], error.details["origin"]) == ("y", "rule 'mine'")


def test_an_approximate_rule_may_remove_a_node(jobs):
    assert jobs.run(HIDDEN_BY_ARGMAX, rewrite("Relu(x)", "x", approximate=True)).level == "numeric"


def test_random_operators_draw_alike_on_both_sides_but_not_like_each_other(jobs):
    model = """g (float[n, 9] x) => (float[n, 9] y) {
        a = RandomNormalLike(x)  b = RandomNormalLike(x)  noise = Sub(a, b)  s = Add(noise, x)  y = Relu(s)
    }"""
    assert jobs.run(model, EXACT_RELU).level == "numeric"
    jobs.told_apart(model, model.replace("Sub(a, b)", "Sub(a, a)"))


NEVER_TAKEN = """g (float[n] x) => (float[n] y) {
    sum = ReduceSum<keepdims = 0>(x)  limit = Constant<value = float {1e20}>()  rare = Greater(sum, limit)
    y = If(rare) <
        then_branch = t () => (float[n] a) { BODY },
        else_branch = e () => (float[n] b) { b = Neg(x) }>
}"""


def test_a_branch_that_no_input_takes_is_run_alone(jobs):
    model = NEVER_TAKEN.replace("BODY", "a = Relu(x)")
    assert "did not reach" in jobs.refused(model, WRONG_RELU).message
    assert jobs.run(model, EXACT_RELU).level == "numeric"


def test_a_changed_branch_that_cannot_be_run_is_not_numeric(jobs):
    body = "far = Constant<value = int64[1] {999999}>()  picked = Gather(x, far)  r = Relu(picked)  a = Mul(r, x)"
    model = NEVER_TAKEN.replace("BODY", body)
    assert "out of reach" in jobs.refused(model, WRONG_RELU, code="not_verifiable").message
    verification = jobs.run(model.replace("Relu", "Gelu"), {"type": "convert_opset", "opset": 18}, opset=20)
    assert verification.level == "structure"
    assert "'r'" in verification.reason


LOOP = """g (float[n, 20] x) => (int64[n, 1] y) {
    trips = Constant<value = int64 {TRIPS}>()
    last = Loop(trips, "", x) <body = b (int64 i, bool go, float[n, 20] state) => (bool again, float[n, 20] next) {
        again = Identity(go)
        late = Constant<value = int64 {LATE}>()  capped = Min(i, late)  f = Cast<to = 1>(capped)
        r = Relu(state)  next = Add(r, f)
    }>
    y = ArgMax<axis = 1>(last)
}"""


@pytest.mark.parametrize(("trips", "late"), [(8, 5), (100, 90)])
def test_a_fault_in_a_late_iteration_is_caught_behind_an_argmax(jobs, trips, late):
    model = LOOP.replace("TRIPS", str(trips)).replace("LATE", str(late))
    jobs.refused(model, rewrite("Min(i, c)", "i"))
    assert jobs.run(model, INFER, EXACT_RELU).level == "numeric"


def test_a_scan_body_is_judged(jobs):
    model = """g (float[20] start, float[20, t] xs) => (int64[1] y) {
        last = Scan<num_scan_inputs = 1, scan_input_axes = [1],
                    body = b (float[20] s, float[20] x) => (float[20] next) {
            r = Relu(x)  next = Add(s, r)
        }>(start, xs)
        y = ArgMax(last)
    }"""
    assert jobs.refused(model, WRONG_RELU).details["tensor"] == "r"
    assert jobs.run(model, INFER, EXACT_RELU).regions == 1


def test_each_call_of_a_function_is_judged(jobs):
    model = """g (float[n, 50] x) => (int64[n, 1] y) {
        p = Abs(x)  a = local.F<slope = 0.5>(p)  b = local.F(x)  s = Mul(a, b)  y = ArgMax<axis = 1>(s)
    }
    <domain: "local", opset_import: ["": 18]>
    F <slope: float = 0.1> (v) => (w) { r = Relu(v)  w = LeakyRelu<alpha: float = @slope>(r) }"""
    error = jobs.refused(model, WRONG_RELU)
    assert (error.details["tensor"], error.details["origin"]) == ("b/F::r", "rule 'mine'")
    assert jobs.run(model, INFER, EXACT_RELU).regions == 2


def test_a_long_chain_is_judged_over_many_stages(jobs):
    chain = " ".join(f"v{i + 1} = {'Relu' if i % 2 else 'Sin'}(v{i})" for i in range(600))
    model = f"g (float[n] v0) => (float[n] y) {{ {chain}  y = Add(v600, v0) }}"
    assert jobs.run(model, EXACT_RELU).regions == 300
    assert jobs.refused(model, EXACT_RELU, ADD_TO_SUB).details["step_index"] == 1
