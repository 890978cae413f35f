"""The commands that edit, merge and split."""

from pathlib import Path

import onnx

from tests.support.layered import layered_model
from tests.support.models import parse, write

IMAGE = "g (float[1, 3, H, W] image, float gain) => (float[1, 3, H, W] y) { t = Mul(image, gain) y = Relu(t) }"


def test_the_interface_and_the_metadata_are_edited(cli):
    write(parse(IMAGE), "in.onnx")
    flags = "--dtype image=uint8 --layout image=nhwc --reverse-channels image --mean image=1,2,3 --freeze gain=0.5"
    assert "image takes uint8 [1, H, W, 3], channels reversed" in cli(f"edit-inputs in.onnx {flags} -o a.onnx").words
    flags = "--add t --append top=ArgMax(y,axis=1) --drop y --dtype t=float16 --json"
    outputs = cli(f"edit-outputs a.onnx {flags} -o b.onnx").json["after"]["outputs"]
    assert [(output["name"], output["type"]) for output in outputs] == [("t", "float16"), ("top", "int64")]
    cli("set-metadata b.onnx --set size=a=b --remove absent --model-version 2 -o c.onnx")
    model = onnx.load("c.onnx")
    assert (model.metadata_props[0].value, model.model_version) == ("a=b", 2)
    assert "inputs.image.dtype" in cli("edit-inputs in.onnx --dtype image=byte -o a.onnx", status=2).err


def test_parts_merge_into_the_model_again(cli):
    onnx.save(layered_model(2), "in.onnx")
    words = cli("split in.onnx --at h1 -o m.onnx").words
    assert "from part1: gate, h1" in words and "Wrote m.onnx Wrote m.part1.onnx Wrote m.part2.onnx" in words
    report = cli("merge m.part1.onnx m.part2.onnx --connect gate=gate --connect h1=h1 -o whole.onnx --json").json
    assert [value["name"] for value in report["after"]["outputs"]] == ["present_0", "logits", "present_1"]
    assert report["verification"]["level"] == "numeric"


def test_each_variant_is_shown(cli):
    onnx.save(layered_model(1), "in.onnx")
    Path("p.yaml").write_text("steps: []\nvariants: {one: [{type: fix_axes, sizes: {batch: 1}}]}")
    assert "Variant one, as m.one.onnx fix_axes" in cli("run p.yaml in.onnx -o m.onnx").words
