"""Steps that change a model's interface, in any order."""

import onnx
import pytest

import onnxmill
from onnxmill.core.verify_options import VerifyOptions
from onnxmill.verify.history import History
from onnxmill.verify.verifier import verify
from tests.support.models import DATA, case, write
from tests.support.zoo import zoo_path
from tests.verify.jobs import ADD_TO_SUB, EXACT_RELU, INFER, WRONG_RELU, rewrite

CHAIN = """g (float[b, s] x, float[b, s] bias) => (float[b, s] y) {
    e = Exp(x)  l = Log(e)  sum = Add(l, bias)  r = Relu(sum)  y = Neg(r)
}"""
STEPS = {
    "cut": {"type": "extract", "inputs": ["l", "bias"], "outputs": ["r"]},
    "fix": {"type": "fix_axes", "sizes": {"s": 6}},
    "swap": {"type": "rename_axes", "names": {"b": "s", "s": "b"}},
    "merge": {"type": "rename_axes", "names": {"b": "s"}, "merge": True},
    "rename": {"type": "rename_tensors", "names": {"x": "y", "y": "x"}},
    "convert": {"type": "convert_opset", "opset": 13},
    "simplify": {"type": "simplify"},
    "free": {"type": "free_axes", "axes": {"*": {1: "s"}}},
    "infer": INFER,
}


def extract(**options):
    return {"type": "extract", **options}


@pytest.mark.parametrize(
    "order",
    [
        "cut fix",
        "fix cut",
        "infer swap cut fix",
        "merge infer cut",
        "cut merge infer",
        "rename convert fix simplify",
        "fix free cut fix",
        "cut fix free",
    ],
)
def test_any_order_is_verified(jobs, order):
    steps = [STEPS[name] for name in order.split()]
    verification = jobs.run(CHAIN, EXACT_RELU, *steps)
    assert (verification.level, verification.warnings) == ("numeric", [])
    assert jobs.refused(CHAIN, *steps, WRONG_RELU).details["step_index"] == len(steps)
    assert jobs.refused(CHAIN, ADD_TO_SUB, *steps).step == "rewrite"


@pytest.mark.parametrize("name", sorted(path.stem for path in (DATA / "cases").glob("extract_*")))
def test_extracted_parts_are_numeric(jobs, name):
    model, options, _ = case(name)
    assert jobs.run(write(model, jobs.folder / "case.onnx"), extract(**options)).level == "numeric"


def test_a_part_is_fed_the_sources_real_values(jobs):
    model = "g (float[n] x) => (float[n] y) { e = Exp(x)  y = Relu(e) }"
    assert jobs.run(model, extract(inputs=["e"]), WRONG_RELU).level == "numeric"  # `e` is never negative
    jobs.refused(model, extract(inputs=["e"]), WRONG_RELU, inputs={"e": {"low": -1, "high": 1}})


def test_a_part_is_verified_though_the_rest_of_the_source_cannot_be_run(jobs):
    model = """g (float[n] x) => (float[n] y) <float[n] a, float[n] r> {
        a = local.Unknown(x)  r = Relu(a)  y = local.Unknown(r)
    }"""
    verification = jobs.run(model, extract(inputs=["a"], outputs=["r"]), EXACT_RELU)
    assert verification.level == "numeric"
    assert "made-up values" in verification.warnings[0]


def test_a_size_that_depends_on_data_can_be_fixed_at_the_cut(jobs):
    model = """g (float[n] x) => (float[?] y) <float least = {-0.5}> {
        keep = Greater(x, least)  kept = Compress(x, keep)  y = Relu(kept)
    }"""
    steps = extract(inputs=["kept"]), {"type": "fix_axes", "axes": {"kept": {0: 777}}}
    assert jobs.run(model, *steps, EXACT_RELU).level == "numeric"
    jobs.refused(model, *steps, WRONG_RELU)


def test_a_cut_at_a_value_that_an_earlier_step_made(jobs):
    rule = rewrite("Relu(x)", "Neg(Min(Neg(x), 0))")
    jobs.run(CHAIN, rule)
    new = next(node.output[0] for node in onnx.load(jobs.output).graph.node if node.op_type == "Min")
    assert jobs.run(CHAIN, rule, extract(inputs=[new])).level == "numeric"
    jobs.refused(CHAIN, rewrite("Relu(x)", "Neg(Min(Neg(x), 1))"), extract(inputs=[new]))


BATCH_OF = """g (float[{0}, 6] x) => (float[{0}, 6] y) <int64[2] shape = {{{1}, 6}}> {{
    r = Reshape(x, shape)  y = Softmax<axis = {2}>(r)
}}"""


def freed_by_hand(jobs, result):
    """Verify what a faulty `free_axes` might have made."""
    source, result = jobs.file(BATCH_OF.format(1, 1, 1)), jobs.file(result, "freed.onnx")
    model = onnxmill.load(source)
    history = History(model, VerifyOptions())
    history.record(model, "free_axes", onnxmill.Claim(domain=onnxmill.InputDomain(freed={"x": {0: 1}})))
    history.finish()
    return verify(source, result, VerifyOptions(), history)


def test_a_freed_batch_is_run_with_several_rows(jobs):
    verification = freed_by_hand(jobs, BATCH_OF.format("batch", -1, 1))
    assert (verification.level, verification.trials[-1].sizes) == ("numeric", {"batch": 3})


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (BATCH_OF.format("batch", 1, 1), "does not run at another size"),
        (BATCH_OF.format("batch", -1, 1).replace("(float[batch, 6] y)", "(float[1, 6] y)"), "declared"),
        (
            BATCH_OF.format("batch", -1, 1).replace("r = Reshape(x, shape)", "t = Transpose(x)  r = Reshape(t, shape)"),
            "what the rows give alone",
        ),
    ],
)
def test_a_badly_freed_batch_is_caught(jobs, result, words):
    with pytest.raises(onnxmill.Error, match=words) as caught:
        freed_by_hand(jobs, result)
    assert (caught.value.code, caught.value.step) == ("verification_failed", "free_axes")


def test_rows_may_act_on_each_other_along_an_axis_that_is_called_time(jobs):
    model = "g (float[1, 6] x) => (float[1, 6] y) <int64 down = {0}> { y = CumSum(x, down) }"
    verification = jobs.run(model, {"type": "free_axes", "axes": {"x": {0: "frames"}}})
    assert verification.level == "numeric"
    assert "not for a batch" in verification.warnings[0]
    jobs.refused(model, {"type": "free_axes", "axes": {"x": {0: "images"}}})


def test_a_freed_batch_can_be_fixed_at_another_size(jobs):
    steps = {"type": "free_axes", "axes": {"x": {0: "batch"}}}, {"type": "fix_axes", "sizes": {"batch": 8}}
    assert jobs.run(BATCH_OF.format(1, 1, 1), *steps).level == "numeric"


def test_a_decoder_with_external_data_goes_down_an_opset(jobs):
    onnx.save(
        onnx.load(zoo_path("llama_op18")), jobs.folder / "llama.onnx", save_as_external_data=True, size_threshold=0
    )
    verification = jobs.run(jobs.folder / "llama.onnx", {"type": "convert_opset", "opset": 17})
    assert verification.level == "numeric"
    assert all(t.sizes["total"] == t.sizes["past"] + t.sizes["seq"] for t in verification.trials)


def test_both_branches_of_a_voice_detector_are_judged(jobs):
    verification = jobs.run(zoo_path("silero_vad"), INFER, {"type": "convert_opset", "opset": 21})
    assert verification.level == "numeric", verification.reason
