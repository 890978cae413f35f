"""`run`, the one-step commands and `inspect`."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxmill
from onnxmill.files.summary import summarize
from tests.support.job_models import with_weights
from tests.support.models import assert_same_outputs, op_types, parse, run_model, shape_of, write

FEED = {name: np.arange(-15, 15, dtype=np.int16).reshape(2, 5, 3) * k for k, name in enumerate(["accel", "gyro"], 1)}
DIVIDE = "{name: divide, match: 'Div(x, c)', replace: 'Mul(x, const(1 / value(c), like=x))'}"

pytestmark = pytest.mark.usefixtures("example")


def result():
    return onnxmill.load("out.onnx")


def test_run_shows_what_changed(cli):
    ended = cli("run pipeline.yaml activity.onnx -o out.onnx")
    for fact in [
        "13 of 13 values",
        "unk__0 -> batch, unk__1 -> time",
        "opset 11 -> 17",
        "cast-once: 1 match",
        "-1 Div",
        "- activity float32 [unk__0, 3] + embedding float32 [batch, 4]",
        "Verified numeric",
        "Wrote out.onnx",
    ]:
        assert fact in ended.words
    assert ended.err == ""
    assert run_model("out.onnx", FEED)[0].shape == (2, 4)


def test_run_shows_the_findings_of_the_other_steps(cli):
    Path("other.yaml").write_text("""
        steps:
          - {type: fix_axes, axes: {accel: {0: 1, 1: 5}}}
          - {type: require, static_shapes: true}
          - {type: free_axes, axes: {"*": {0: batch}}}
          - {type: simplify}
          - {type: rename_tensors, names: {absent: other}, missing: ignore}
        verify: {level: none}""")
    words = cli("run other.yaml activity.onnx -o out.onnx").words
    for fact in [
        "gyro[1] = 5",
        "requirement is met",
        "accel[0] (was 1)",
        "nothing to change",
        "warning:",
        "Verified none",
    ]:
        assert fact in words


def test_what_a_plug_in_prints_stays_out_of_the_json(cli, monkeypatch):
    monkeypatch.setattr("onnxmill.pipeline.runner.summarize", lambda *given: print("chatter") or summarize(*given))
    ended = cli("infer activity.onnx -o out.onnx --json")
    assert ended.json["verification"]["level"] == "numeric" and "chatter" in ended.err


def test_run_prints_the_report_as_json(cli):
    report = onnxmill.Report.model_validate(cli("run pipeline.yaml activity.onnx -o out.onnx --json").json)
    assert [step.type for step in report.steps] == [
        "infer_shapes",
        "rename_axes",
        "convert_opset",
        "rewrite",
        "extract",
    ]
    assert report.steps[2].opset == 17 and report.verification.level == "numeric"


@pytest.mark.parametrize(
    ("flags", "opset"), [("--opset 13", 13), ("--min-opset 9 --max-opset 12", 11), ("--min-opset 14", 14)]
)
def test_convert(cli, flags, opset):
    cli(f"convert activity.onnx {flags} -o out.onnx")
    assert result().opset_imports[""] == opset
    assert_same_outputs("activity.onnx", "out.onnx", FEED)


def test_the_flags_for_saving_and_verifying(cli, tmp_path):
    source = with_weights(tmp_path / "source")
    report = cli("convert --opset 17 --ir-version 9 --weights inline --verify none --json -o out.onnx", source).json
    saved = onnx.load("out.onnx", load_external_data=False)
    assert saved.ir_version == 9 and saved.graph.initializer[0].raw_data
    assert report["verification"]["level"] == "none"


def test_infer(cli):
    cli("infer activity.onnx -o out.onnx")
    assert shape_of(result(), "frames") == ["unk__0", "unk__1", 4]
    write(parse("g (float[2] x) => (float[2] y) <float[3] t> { t = Neg(x) y = Abs(t) }"), "stale.onnx")
    assert "replaced stale shapes on t" in cli("infer stale.onnx -o out.onnx").words
    assert "shape_conflict" in cli("infer stale.onnx --policy strict -o out.onnx", status=1).err


def test_rename(cli):
    cli("rename activity.onnx --axis unk__0=batch --axis gyro:-2=time --tensor gyro=spin:0 -o out.onnx")
    assert shape_of(result(), "spin:0") == ["batch", "time", 3]
    cli("rename out.onnx --axis spin:0:0=time --merge -o out.onnx")
    assert shape_of(result(), "accel") == ["time", "time", 3]


def test_extract(cli):
    cli("extract activity.onnx --inputs frames --outputs energy,attention --outputs weighted -o out.onnx")
    assert op_types(result()) == ["ReduceSum", "Softmax", "Mul"]
    assert [value.name for value in result().graph.outputs] == ["energy", "attention", "weighted"]


def test_extract_takes_what_cannot_be_inferred(cli):
    header = '<ir_version: 8, opset_import: ["" : 18, "own" : 1]>'
    write(parse(header + "g (float[n] x) => (float[1, m] y) { t = own.Op(x) y = Relu(t) }"), "own.onnx")
    cli("extract own.onnx --inputs t --shape t=[1,m] --type t=float32 -o out.onnx")
    assert shape_of(result(), "t") == [1, "m"]


@pytest.mark.parametrize("document", [f"- {DIVIDE}", f"rules: [{DIVIDE}]", DIVIDE])
def test_rewrite_with_a_file_of_rules(cli, document):
    Path("rules.yaml").write_text(document)
    assert "divide: 1 match" in cli("rewrite activity.onnx --rules rules.yaml -o out.onnx").words
    assert "Div" not in op_types(result())


def test_rewrite_says_why_a_rule_did_not_fire(cli):
    line = "rewrite activity.onnx --match Tanh(x) --where rank(x)==2 --replace x -o out.onnx"
    assert "no match; at" in cli(line).words and "rank(x) is 3" in cli(line).words
    assert "no_match" in cli(line, "--require-match", status=1).err


@pytest.mark.parametrize("command", ["rewrite --pack cleanup", "simplify"])
def test_cleaning_up(cli, command):
    write(parse("g (float[2, 3] x) => (float[2, 3] y) { a = Identity(x) b = Identity(a) y = Abs(b) }"), "in.onnx")
    assert "Nodes 3 -> 1" in cli(f"{command} in.onnx -o out.onnx").words
    assert op_types(result()) == ["Abs"]


def test_inspect_describes_a_model(cli, tmp_path):
    words = cli("inspect activity.onnx").words
    for fact in ["11 (IR version 6)", "44 parameters", "accel int16 [unk__0, unk__1, 3]", "2 Cast", "onnxmill demo"]:
        assert fact in words
    source = with_weights(tmp_path / "source")
    facts = cli("inspect --json", source).json
    assert (facts["weights_files"], facts["parameters"], facts["tensors"]) == (["w.bin"], 64 * 64, None)
    assert facts["bytes"] == source.stat().st_size + 64 * 64 * 4


@pytest.mark.parametrize(
    ("search", "names"),
    [("WEIGHT", ["frame_weights", "head_weights", "weighted"]), ("*_float", ["accel_float", "gyro_float"])],
)
def test_inspect_finds_names(cli, search, names):
    assert [found["name"] for found in cli("inspect activity.onnx --json --search", search).json["tensors"]] == names


def test_inspect_finds_an_operator_s_outputs_with_inferred_shapes(cli):
    assert "attention float32 [unk__0, unk__1, 1] Softmax" in cli("inspect activity.onnx -s softmax").words
    assert "No tensor matches" in cli("inspect activity.onnx -s nothing").out


def test_inspect_looks_into_branches(cli):
    text = """g (bool c, float[n] x) => (float[n] y) {
        y = If (c) <then_branch = a () => (inner) { inner = Neg(x) }, else_branch = b () => (e) { e = Abs(x) }> }"""
    assert "inner float32 [n] Neg, in a sub-graph" in cli("inspect -s inner", write(parse(text), "if.onnx")).words


def test_diff(cli):
    cli("run pipeline.yaml activity.onnx -o out.onnx")
    words = cli("diff activity.onnx out.onnx").words
    for fact in [
        "~ opset ai.onnx 11 -> 17",
        "~ accel int16 [unk__0, unk__1, 3] -> int16 [batch, time, 3]",
        "+ embedding float32 [batch, 4]",
        "- logits Gemm(embedding, head_weights, head_bias)",
        "~ energy ReduceSum(frames, axes=[2]) -> ReduceSum(frames, ",
        "- head_weights float32 [4, 3]",
        "~ frames undeclared -> float32 [batch, time, 4]",
    ]:
        assert fact in words
    assert "and 7 more" in cli("diff activity.onnx out.onnx --limit 1").words
    assert cli("diff activity.onnx out.onnx --json").json["same"] is False
    assert cli("diff out.onnx out.onnx").out == "The models are the same.\n"


def test_diff_of_weights(cli):
    text = "g (float[2] x) => (float[2] y) <float[2] {0} = {{1, 2}}, float[2] b = {{3, {1}}}> {{ y = Sum(x, {0}, b) }}"
    words = cli(
        "diff", write(parse(text.format("a", 4)), "a.onnx"), write(parse(text.format("c", 4.5)), "b.onnx")
    ).words
    assert "the same values: a -> c" in words and "~ b float32 [2], values differ by at most 0.5" in words
