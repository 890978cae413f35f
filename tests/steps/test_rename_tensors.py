import numpy as np
import pytest

import onnxmill
from tests.support.models import assert_valid, parse, run_model

TEXT = """
<ir_version: 8, opset_import: ["" : 18, "kit" : 1]>
g (bool flag, float[1] a, float[1] b) => (float[1] y) <float[1] v = {10}, float[1] w = {100}> {
  d = kit.Minus (a, b)
  y = If (flag) <then_branch = yes () => (float[1] out) { out = Add (d, v) },
                 else_branch = no () => (float[1] out) { out = Add (d, w) }>
}
<domain: "kit", opset_import: ["" : 18]> Minus (a, right) => (u) { u = Sub (a, right) }
"""


def test_swaps_work_in_every_scope_and_order_is_kept():
    model = parse(TEXT)
    names = {"a": "b", "b": "a", "v": "w", "w": "v", "y": "result", "out": "picked", "right": "second"}
    assert onnxmill.rename_tensors(model, names=names).renamed == names
    assert_valid(model)
    assert [value.name for value in (*model.graph.inputs, *model.graph.outputs)] == ["flag", "b", "a", "result"]
    assert list(model.graph.initializers) == ["w", "v"]
    assert [graph.outputs[0].name for graph in model.graph.subgraphs()] == ["picked", "picked"]
    assert [value.name for value in model.functions["kit", "Minus", ""].inputs] == ["a", "second"]
    feed = {"flag": np.array(True), "b": np.float32([5]), "a": np.float32([1])}
    assert run_model(model, feed)[0].tolist() == [14]


@pytest.mark.parametrize(
    ("names", "code"),
    [
        ({"a": "d"}, "name_conflict"),
        ({"a": "out"}, "name_conflict"),
        ({"a": "c", "b": "c"}, "name_conflict"),
        ({"flog": "c"}, "unknown_name"),
    ],
)
def test_refusals(names, code):
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.rename_tensors(parse(TEXT), names=names)
    assert caught.value.code == code


def test_a_missing_name_can_be_ignored():
    report = onnxmill.rename_tensors(parse(TEXT), names={"nowhere": "c"}, missing="ignore")
    assert not report.changed and "nowhere" in report.warnings[0]
