"""The steps that edit the interface, run through verification, and lies about them that it must catch."""

import dataclasses

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.core.claims import Claim, Frozen, Recoding
from onnxmill.steps.edit_inputs import EditInputs
from onnxmill.steps.edit_outputs import EditOutputs
from tests.support.models import floats, run_model
from tests.verify.jobs import EXACT_RELU, WRONG_RELU

WEIGHTS = ", ".join(f"{number:.3f}" for number in floats(54))
IMAGE = f"""g (float[N, 3, H, W] image) => (float[N, 2, H, W] heat) <float[2, 3, 3, 3] w = {{{WEIGHTS}}}> {{
    features = Conv<pads = [1, 1, 1, 1]>(image, w)
    heat = Relu(features)
}}"""
TEXT = """g (int64[B, S] input_ids, int64[B, S] type_ids, float[B, S] weight) => (float[B, S, 2] hidden)
    <float[4, 2] table = {1, 2, 3, 4, 5, 6, 7, 9}, int64[1] last = {2}> {
    words = Gather(table, input_ids)
    types = Gather(table, type_ids)
    both = Add(words, types)
    scale = Unsqueeze(weight, last)
    hidden = Mul(both, scale)
}"""
MEAN, STD = np.float32([124, 116, 104]), np.float32([58, 57, 56])
CAMERA = {"dtype": "uint8", "layout": "NHWC", "reverse_channels": True, "mean": MEAN.tolist(), "std": STD.tolist()}
FRAME = np.random.default_rng(0).integers(0, 256, (1, 5, 6, 3), np.uint8)
NORMALIZED = ((FRAME[..., ::-1] - MEAN) / STD).transpose(0, 3, 1, 2).copy()


def inputs(**edits):
    return {"type": "edit_inputs", "inputs": edits}


def outputs(**options):
    return {"type": "edit_outputs", **options}


def interface(path):
    graph = onnx.load(path).graph
    return [[f"{v.name}: {onnx.helper.printable_type(v.type)}" for v in side] for side in (graph.input, graph.output)]


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_an_image_input_takes_a_cameras_bytes(jobs):
    verification = jobs.run(IMAGE, inputs(image=CAMERA))
    assert (verification.level, verification.caveats) == ("numeric", [])
    assert interface(jobs.output)[0] == ["image: UINT8, NxHxWx3"]
    (want,) = run_model(jobs.file(IMAGE), {"image": NORMALIZED})
    np.testing.assert_allclose(run_model(jobs.output, {"image": FRAME})[0], want, atol=1e-5)


def test_a_model_with_its_channels_last_is_seen_to_be_one(jobs):
    model = IMAGE.replace("[N, 3, H, W] image", "[N, 3, 3, 3] x").replace("[N, 2, H, W]", "[N, 2, 3, 3]")
    model = model.replace("features =", "image = Transpose<perm = [0, 3, 1, 2]>(x) features =")
    report = onnxmill.run({"steps": [inputs(x={"layout": "NHWC"})]}, jobs.file(model), jobs.output)
    assert (report.steps[0].changed, report.steps[0].warnings[0][:31]) == (False, "'x' has the layout NHWC already")
    jobs.run(model, inputs(x={"layout": "NCHW", "mean": [1, 2, 3]}))
    x = floats(1, 3, 3, 3)
    (want,) = run_model(jobs.file(model), {"x": x - np.float32([1, 2, 3])})
    np.testing.assert_allclose(run_model(jobs.output, {"x": x.transpose(0, 3, 1, 2)})[0], want, atol=1e-5)


def test_a_glob_spares_the_floats_and_a_frozen_input_follows_the_others_shape(jobs):
    assert jobs.run(TEXT, inputs(**{"*": {"dtype": "int32"}, "type_ids": {"freeze": 1}})).level == "numeric"
    assert interface(jobs.output)[0] == ["input_ids: INT32, BxS", "weight: FLOAT, BxS"]
    feed = {"input_ids": np.int32([[0, 3, 2]]), "weight": np.float32([[1, 1, 2]])}
    assert run_model(jobs.output, feed)[0].tolist() == [[[4, 6], [10, 13], [16, 20]]]


@pytest.mark.parametrize("ir_version", [3, 8])
def test_weights_come_off_the_inputs(jobs, ir_version):
    model = f"""<ir_version: {ir_version}, opset_import: ["": 9]>
    g (float[2] x, float[2] w = {{1, 2}}, float[2] b = {{3, 4}}) => (float[2] y) {{ m = Mul(x, w) y = Add(m, b) }}"""
    assert jobs.run(model, inputs(**{"*": {"freeze": "default"}, "b": {"freeze": [5, 6]}})).level == "numeric"
    assert interface(jobs.output)[0] == ["x: FLOAT, 2"]
    assert run_model(jobs.output, {"x": np.float32([1, 1])})[0].tolist() == [6, 8]


def test_a_frozen_flag_takes_its_dead_branch_with_it(jobs):
    model = """g (float[N] x, bool flag) => (float[N] y) {
        y = If(flag) <then_branch = a () => (float[N] p) { p = Neg(x) },
                      else_branch = b () => (float[N] q) { q = Abs(x) }>
    }"""
    assert jobs.run(model, inputs(flag={"freeze": False}), {"type": "simplify"}).level == "numeric"
    assert operators(jobs.output) == ["Abs"]


@pytest.mark.parametrize(("pads", "left"), [("1, 1, 1, 1", ["Sub"]), ("0, 0, 0, 0", [])])
def test_simplify_folds_the_preparation_into_the_first_layer_as_far_as_padding_allows(jobs, pads, left):
    model = IMAGE.replace("1, 1, 1, 1", pads).replace("[N, 2, H, W]", "[N, 2, ?, ?]")
    assert jobs.run(model, inputs(image=CAMERA), {"type": "simplify"}).level == "numeric"
    assert operators(jobs.output) == ["Cast", "Transpose", *left, "Conv", "Relu"]


def test_simplify_removes_the_casts_of_narrowed_indices(jobs):
    assert jobs.run(TEXT, inputs(**{"*": {"dtype": "int32"}}), {"type": "simplify"}).level == "numeric"
    assert "Cast" not in operators(jobs.output)


def test_weights_that_are_listed_as_inputs_are_named_with_the_way_out(jobs):
    model = "g (float[N, 1] x, int64[1] axes = {1}) => (float[N] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
    down = {"type": "convert_opset", "opset": 11}
    assert "edit_inputs" in jobs.refused(model, down, code="unsupported_conversion").message
    report = onnxmill.run({"steps": [{"type": "simplify"}], "verify": {"level": "none"}}, jobs.file(model), jobs.output)
    assert "listed as inputs ('axes')" in report.steps[0].warnings[0]
    assert jobs.run(model, inputs(**{"*": {"freeze": "default"}}), down).level == "numeric"


@pytest.mark.parametrize(
    ("model", "edits", "code", "words"),
    [
        (TEXT, {"input_id": {"dtype": "int32"}}, "unknown_name", "Did you mean 'input_ids'"),
        (TEXT, {"input_ids": {"mean": 1}}, "invalid_pipeline", "int64, which cannot be scaled"),
        (TEXT, {"input_ids": {"freeze": 0.5}}, "invalid_pipeline", "cannot hold '0.5'"),
        (TEXT, {"input_ids": {"freeze": "default"}}, "invalid_pipeline", "has no default"),
        (TEXT, {"input_ids": {"freeze": [[1, 2]]}}, "shape_conflict", "would also fix axis 0 of 'type_ids'"),
        (TEXT, {"input_ids": {"freeze": 9}}, "invalid_pipeline", "not with 'input_ids' frozen so"),
        (TEXT, {"weight": {"layout": "NHWC"}}, "invalid_pipeline", "has 2 axes"),
        (IMAGE, {"image": {"freeze": 0}}, "shape_conflict", "No other input gives a size to axis 0"),
        (IMAGE, {"image": {"mean": [1, 2]}}, "shape_conflict", "for 2 channels, but axis 1 of 'image' has 3"),
        (IMAGE, {"image": {"std": 0}}, "invalid_pipeline", "std cannot be 0"),
    ],
    ids=range(10),
)
def test_an_edit_that_makes_no_sense_is_refused_with_its_cause(jobs, model, edits, code, words):
    assert words in jobs.refused(model, inputs(**edits), code=code).message


def test_outputs_are_added_appended_dropped_and_given_a_new_form(jobs):
    append = {"pooled": "ReduceMean(`heat`, axes=[2, 3], keepdims=0)", "best": "ArgMax(Mul(pooled, 2), axis=1)"}
    forms = {"feat*": {"dtype": "float16", "layout": "NHWC"}, "best": {"dtype": "int32"}}
    verification = jobs.run(IMAGE, outputs(add=["f*"], append=append, drop=["*"], outputs=forms))
    assert (verification.level, verification.caveats) == ("numeric", [])
    assert interface(jobs.output)[1] == ["features: FLOAT16, NxHxWx2", "pooled: FLOAT, Nx2", "best: INT32, Nx1"]
    (heat,) = run_model(jobs.file(IMAGE), {"image": NORMALIZED})
    features, pooled, best = run_model(jobs.output, {"image": NORMALIZED})
    np.testing.assert_allclose(np.maximum(features, 0), heat.transpose(0, 2, 3, 1), atol=1e-2)
    np.testing.assert_allclose(pooled, heat.mean((2, 3)), atol=1e-5)
    assert best.item() == pooled.argmax()


def test_dropping_a_zipmap_gives_the_plain_tensor(jobs):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]>
    g (float[N, 2] x) => (float[N] named) {
        scores = Softmax(x)
        named = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(scores)
    }""")
    entry = onnx.helper.make_map_type_proto(onnx.TensorProto.STRING, onnx.helper.make_tensor_type_proto(1, None))
    model.graph.output[0].type.CopyFrom(onnx.helper.make_sequence_type_proto(entry))
    report = onnxmill.run({"steps": [outputs(drop=["named"])]}, jobs.file(model), jobs.output)
    assert (report.verification.level, report.steps[0].class_labels) == ("numeric", {"scores": ["cat", "dog"]})
    assert (interface(jobs.output)[1], operators(jobs.output)) == (["scores: FLOAT, Nx2"], ["Softmax"])


def test_an_output_type_that_is_too_small_is_a_caveat(jobs):
    (caveat,) = jobs.run(IMAGE, outputs(add=["features"], outputs={"features": {"dtype": "uint8"}})).caveats
    assert (caveat.kind, "values that uint8 cannot hold" in caveat.message) == ("range", True)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"drop": ["heat"]}, "invalid_pipeline", "would drop every output"),
        ({"add": ["feature"]}, "unknown_name", "Did you mean 'features'"),
        ({"append": {"y": "Relu(feature)"}}, "unknown_name", "Did you mean 'features'"),
        ({"append": {"features": "Relu(heat)"}}, "name_conflict", "already"),
        ({"append": {"y": "Rellu(heat)"}}, "invalid_pipeline", "Did you mean 'Relu'"),
        ({"append": {"y": "Gelu(heat)"}}, "invalid_pipeline", "arrives at opset 20"),
    ],
)
def test_a_wrong_edit_of_outputs_is_refused_with_its_cause(jobs, options, code, words):
    assert words in jobs.refused(IMAGE, outputs(**options), code=code).message


def test_extract_takes_globs(jobs):
    jobs.run(TEXT, {"type": "extract", "inputs": ["*_ids"], "outputs": ["both", "*s"]})
    assert [[line.partition(":")[0] for line in side] for side in interface(jobs.output)] == [
        ["input_ids", "type_ids"],
        ["both", "words", "types"],
    ]


def test_metadata_is_set_and_removed(jobs):
    source = onnx.load(jobs.file(TEXT))
    onnx.helper.set_model_props(source, {"stale": "x", "kept": "y"})
    metadata = {"stale": None, "size": 224, "labels": ["é", "b"], "absent": None}
    jobs.run(source, {"type": "set_metadata", "metadata": metadata, "doc_string": "Embeds.", "model_version": 3})
    result = onnx.load(jobs.output)
    assert {entry.key: entry.value for entry in result.metadata_props} == {
        "kept": "y",
        "size": "224",
        "labels": '["é", "b"]',
    }
    assert (result.doc_string, result.model_version) == ("Embeds.", 3)


@pytest.mark.parametrize("place", [0, 1])
def test_the_steps_around_an_edit_keep_their_strict_check(jobs, place):
    steps = [inputs(image=CAMERA), outputs(append={"total": "ReduceSum(heat)"})]
    assert jobs.refused(IMAGE, *steps[: 2 * place], WRONG_RELU, *steps[2 * place :]).step == "rewrite"
    assert jobs.run(IMAGE, *steps[: 2 * place], EXACT_RELU, *steps[2 * place :], level="structure").level == "structure"


@pytest.mark.parametrize("array", [NORMALIZED, FRAME], ids=["old form", "new form"])
def test_samples_sizes_and_values_follow_the_edit(jobs, array):
    np.savez(jobs.folder / "frame.npz", image=array)
    rename = {"type": "rename_tensors", "names": {"image": "frame"}}
    steps = [{"type": "infer_shapes"}, inputs(image=CAMERA), rename, EXACT_RELU]
    given = {"axis_sizes": {"H": [7]}, "inputs": {"image": {"low": -1, "high": 1}}}
    verification = jobs.run(IMAGE, *steps, samples=[str(jobs.folder / "frame.npz")], **given)
    assert (verification.level, verification.caveats) == ("numeric", [])
    assert [trial.sizes for trial in verification.trials if trial.sample] == [{"N": 1, "H": 5, "W": 6}] * 3
    assert {trial.sizes["H"] for trial in verification.trials if not trial.sample} == {7}


def lying(step_class, lie):
    class Liar(step_class):
        def apply(self, model, context):
            report, claim = super().apply(model, context)
            return report, lie(model, claim) or claim

    return Liar


def recoded_as(**fields):
    return lambda model, claim: Claim(
        encode={"image": dataclasses.replace(claim.encode["image"], **fields)}, edits="interface"
    )


def swap_relu(model, claim):
    next(node for node in model.graph if node.op_type == "Relu").op_type = "Abs"


def swap_mean(model, claim):
    next(node for node in model.graph if node.op_type == "ReduceMean").op_type = "ReduceMax"


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        (recoded_as(reverse_channels=False), "The input 'image' differs"),
        (recoded_as(mean=[124, 116, 105]), "The input 'image' differs"),
        (recoded_as(perm=[0, 3, 2, 1]), "against the claim"),
        (swap_relu, "'heat' is no longer made as the source made it"),
    ],
)
def test_an_edit_of_inputs_that_is_not_as_claimed_fails(jobs, lie, words):
    assert words in jobs.refused(IMAGE, lying(EditInputs, lie)(inputs={"image": CAMERA})).message


def test_another_frozen_value_or_formula_than_claimed_fails(jobs):
    other = lying(EditInputs, lambda *_: Claim(encode={"type_ids": Frozen(np.array(2))}, edits="interface"))
    assert "The input 'type_ids' differs" in jobs.refused(TEXT, other(inputs={"type_ids": {"freeze": 1}})).message
    wrong = lying(EditOutputs, swap_mean)(append={"pooled": "ReduceMean(heat, axes=[1])"})
    assert "The output 'pooled' differs" in jobs.refused(IMAGE, wrong).message


class Narrow(onnxmill.Step):
    """Changes the interface's types together with the nodes."""

    type: str = "narrow"
    operator: str

    def apply(self, model, context):
        model.graph[0].op_type = self.operator
        for value in (*model.graph.inputs, *model.graph.outputs):
            value.dtype = ir.DataType.INT32
        narrowed = Recoding(old=np.dtype("int64"), new=np.dtype("int32"))
        return onnxmill.StepReport(type=self.type, changed=True), Claim(encode={"x": narrowed}, decode={"y": narrowed})


def test_a_step_may_change_types_along_with_nodes(jobs):
    model = "g (int64[N] x) => (int64[N] y) { y = Abs(x) }"
    assert jobs.run(model, Narrow(operator="Abs")).level == "numeric"
    assert jobs.refused(model, Narrow(operator="Neg")).step == "narrow"
