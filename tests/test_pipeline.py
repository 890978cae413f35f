import json
import subprocess
import sys

import pytest

import onnxmill
from onnxmill import Pipeline

CLEAN = """\
steps:
  - type: rename_axes
    axes: {x: {0: "N", 1: "y", 2: "no"}, "12": {0: "on"}}
  - type: convert_opset
    opset: 17
verify: {rtol: 0.001}
"""
AS_TYPED = CLEAN.replace('"', "").replace("0.001", "1e-3")
AS_JSON = json.dumps(Pipeline.from_text(CLEAN).model_dump(exclude_unset=True), indent="\t")


@pytest.mark.parametrize(
    "content",
    [
        AS_TYPED.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "  # für später\n\n").encode(),
        CLEAN.replace("17", '"17"').replace("0: ", '"0": ').encode(),
        f"---\n{CLEAN}".encode(),
        AS_JSON.encode(),
        AS_JSON.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_a_file_as_people_save_it_is_the_clean_one(tmp_path, content):
    (tmp_path / "p.yaml").write_bytes(content)
    assert Pipeline.from_file(tmp_path / "p.yaml") == Pipeline.from_text(CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "starts with `steps:`"),
        ("- type: simplify", "starts with `steps:`"),
        ("step: []", "unknown key 'step'. Did you mean 'steps'?"),
        ("steps: [simplify]", "a step is a mapping with a `type`"),
        ("steps: [{type: infer_shape}]", "Did you mean 'infer_shapes'"),
        (
            "steps: [{type: convert_opset, opst: 3}]",
            "steps[0].convert_opset: unknown key 'opst'. Did you mean 'opset'?",
        ),
        ("steps: [{type: convert_opset}]", "give opset or assume"),
        ("steps: [{type: convert_opset, opset: true}]", "expected a number"),
        ("steps: [{type: convert_opset, opset: {min: 17, max: 13}}]", "above max"),
        ("steps: [{type: convert_opset, opset: 13, opset: 17}]", "duplicate key"),
        ("steps: [{type: rename_axes}]", "give axes or names"),
        ("steps:\n\t- type: simplify", "line 2"),
        ("steps: []\nsave: {weights_name: ../w}", "no folder"),
        ("steps: [] # caf\xe9".encode("cp1252"), "UTF-8"),
        ("steps: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(onnxmill.Error) as caught:
        Pipeline.from_text(text)
    assert caught.value.code == "invalid_pipeline"
    assert cause in caught.value.message


def test_a_tensor_name_that_looks_like_a_number_stays_as_typed():
    step = Pipeline.from_text("steps: [{type: extract, inputs: [007, 1.10, 1e3, 0x1F, 2024-01-01, 1_0]}]").steps[0]
    assert step.inputs == ["007", "1.10", "1e3", "0x1F", "2024-01-01", "1_0"]


@pytest.mark.parametrize(
    "text",
    [
        "steps: " + "[" * 5000,
        "steps: [" + "{type: simplify}," * 101 + "]",
        "steps: []" + " " * 2**20,
        "steps: &self [*self]",
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
    ],
    ids=["nesting", "steps", "bytes", "endless alias", "doubling aliases"],
)
def test_limits(text):
    with pytest.raises(onnxmill.Error) as caught:
        Pipeline.from_text(text)
    assert caught.value.code == "limit_exceeded"


def test_samples_are_found_from_the_pipelines_folder(tmp_path):
    (tmp_path / "p.yaml").write_text("steps: []\nverify: {samples: [a.npz, 's3://b/c.npz']}")
    assert Pipeline.from_file(tmp_path / "p.yaml").verify.samples == [str(tmp_path / "a.npz"), "s3://b/c.npz"]


def test_a_pipeline_survives_being_stored_as_json():
    pipeline = Pipeline.from_text(CLEAN)
    assert Pipeline.parse(json.loads(pipeline.model_dump_json())) == pipeline


def test_json_may_escape_a_character_as_two_halves():
    document = {"steps": [{"type": "extract", "outputs": ["\N{ROCKET}"]}]}
    assert Pipeline.from_text(json.dumps(document)) == Pipeline.parse(document)


def test_reading_any_step_loads_no_engine():
    program = "import sys, onnxmill; onnxmill.Pipeline.model_json_schema(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxmill.steps.simplify" in loaded and not {"numpy", "onnx", "onnx_ir", "onnxruntime"} & set(loaded)
