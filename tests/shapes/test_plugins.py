"""Users' rules for their own operators."""

import os
import subprocess
import sys

import onnx_ir as ir
import pytest

import onnxmill
from tests.support.models import parse, shape_of, write


def model_with(operator, version=1):
    return parse(f"""<ir_version: 8, opset_import: ["" : 18, "com.example" : {version}]>
        g (float[n,2] x) => (float[] y) {{
            s = Shape (x)
            h, i = com.example.{operator} <times = 3> (x, "", s)
            y = Neg (h)
        }}""")


@onnxmill.shape_rule("com.example", "Repeat")
def repeat(inputs, attributes):
    data, absent, sizes = inputs
    assert absent is None
    return [(data.dtype, [data.shape[0] * attributes["times"], sizes.values[1]]), (ir.DataType.INT64, [None])]


@onnxmill.shape_rule("com.example", "Repeat", since=3)
def repeat_3(inputs, attributes):
    return inputs[0].dtype, [inputs[0].shape[0] // 2]


@pytest.mark.parametrize(("version", "y", "i"), [(2, ["3*n", 2], ["unk_1"]), (3, ["n//2"], None)])
def test_the_rule_for_the_models_version_applies(version, y, i):
    model = model_with("Repeat", version)
    onnxmill.infer_shapes(model)
    assert (shape_of(model, "y"), shape_of(model, "i")) == (y, i)


@pytest.mark.parametrize("faulty", [lambda *_: 1 / 0, lambda *_: None, lambda *_: (ir.DataType.FLOAT, ["n"])])
def test_a_faulty_rule_fails_the_step(faulty):
    onnxmill.shape_rule("com.example", "Faulty")(faulty)
    with pytest.raises(onnxmill.Error, match=r"com\.example\.Faulty node") as caught:
        onnxmill.infer_shapes(model_with("Faulty"))
    assert caught.value.code == "shape_rule_failed"


def test_an_installed_package_is_found_by_its_entry_point(tmp_path):
    (tmp_path / "acme_rules.py").write_text(
        "import onnxmill\n"
        "onnxmill.shape_rule('com.example', 'Acme')(lambda inputs, _: (inputs[0].dtype, inputs[0].shape[::-1]))\n"
    )
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[onnxmill.shape_rules]\nacme = acme_rules\n")
    script = "import sys, onnxmill as o; m = o.load(sys.argv[1]); o.infer_shapes(m); print(m.graph.outputs[0].shape)"
    command = [sys.executable, "-c", script, write(model_with("Acme"), tmp_path / "model.onnx")]
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True).strip() == "[2,n]"
