"""The step: its policies, its report, and real models."""

import onnx
import pytest

import onnxmill
from onnxmill.core.errors import ShapeConflict
from onnxmill.files.serde import to_proto
from tests.shapes.claims import all_values, exposing_all, false_claims
from tests.support.models import assert_valid, parse, shape_of
from tests.support.zoo import TINY, zoo_feeds, zoo_path

CUSTOM = '<ir_version: 8, opset_import: ["" : 18, "custom" : 1]>'
ANNOTATED = """g (float[past,3] a, float[seq,3] b) => (float[total,?] y) <float[1,3] h> {
    h = Relu (a)
    k = Neg (b)
    y = Concat <axis = 0> (h, k)
}"""


@pytest.mark.parametrize(
    ("policy", "h", "y", "replaced"),
    [
        ("refine", ["past", 3], ["total", 3], ["h"]),
        ("override", ["past", 3], ["past + seq", 3], ["h"]),
        ("skip", [1, 3], ["total", None], []),
    ],
)
def test_policies(policy, h, y, replaced):
    model = parse(ANNOTATED)
    report = onnxmill.infer_shapes(model, policy=policy)
    assert [shape_of(model, name) for name in "hky"] == [h, ["seq", 3], y]
    assert [item.value for item in report.replaced] == replaced
    assert report.changed
    assert not onnxmill.infer_shapes(model, policy=policy).changed


def test_strict_names_the_node_and_both_shapes_and_changes_nothing():
    model = parse(ANNOTATED)
    with pytest.raises(ShapeConflict, match=r"float\[1,3\].*Relu node.*float\[past,3\]"):
        onnxmill.infer_shapes(model, policy="strict")
    assert shape_of(model, "k") is None


@pytest.mark.parametrize("declared", ["int64[h,w]", "float[h]", "float[w,h]", 'float["h + 1",w]', "float[h,7]"])
def test_stale_annotations_of_every_kind(declared):
    model = parse(f"g (float[h,w] x) => (float[?,?] y) <{declared} r> {{ r = Relu (x) y = Neg (r) }}")
    assert [item.inferred for item in onnxmill.infer_shapes(model).replaced] == ["float[h,w]"]
    assert_valid(model)


def test_an_output_may_be_named_after_an_input_axis_that_the_graph_does_not_tie_to_it():
    model = parse(
        "g (float[past] a, float[seq] b, float[total] mask) => (float[total] y) { y = Concat <axis = 0> (a, b) }"
    )
    assert not onnxmill.infer_shapes(model, policy="strict").changed


def test_an_annotation_that_a_skip_connection_makes_true_is_not_stale():
    model = parse("""g (float[1,1,h] x) => (float[?,?,?] y)
        <float[3] twice = {1,1,2}, float["ceiling(h/2)*ceiling(h/2)"] square> {
        down = MaxPool <kernel_shape = [1], strides = [2]> (x)
        half = MaxPool <kernel_shape = [1], strides = [2]> (down)
        up = Resize (half, "", twice)
        y = Concat <axis = 1> (up, down)
        side = Shape <start = 2> (up)
        area = Mul (side, side)
        square = ConstantOfShape (area)
    }""")
    assert not onnxmill.infer_shapes(model, policy="strict").replaced


def test_a_graph_that_cannot_run_is_a_warning_or_under_strict_an_error():
    text = "g (float[n,3] x, float[4,2] w) => (float[?,?] y) { y = MatMul (x, w) }"
    assert "3 and 4" in onnxmill.infer_shapes(parse(text)).warnings[0]
    with pytest.raises(ShapeConflict, match=r"MatMul.*float\[n,3\], float\[4,2\]"):
        onnxmill.infer_shapes(parse(text), policy="strict")


def test_the_authors_name_for_an_unknown_size_is_used_throughout():
    model = parse("""g (float[n] x) => (int64[1,found] y, int64[?,?] z) <int64[1,5] i> {
        i = NonZero (x) y = Neg (i) z = Concat <axis = 1> (i, i)
    }""")
    onnxmill.infer_shapes(model)
    assert [shape_of(model, name) for name in "iyz"] == [[1, "found"], [1, "found"], [1, "2*found"]]


def test_question_marks_are_not_one_axis():
    model = parse('g (float["?","?"] x) => (float[?,?] y) { y = Transpose (x) }')
    onnxmill.infer_shapes(model)
    assert [shape_of(model, name) for name in "xy"] == [["x_dim_0", "x_dim_1"], ["x_dim_1", "x_dim_0"]]


def test_unknown_operators_are_reported_worst_first():
    model = parse(f"""{CUSTOM} g (float[n] x) => (float[] a, float[] d, float[] e) {{
        [small] a = custom.Odd (x)
        [large] b = custom.Odd (x)
        c = Relu (b) d = Neg (c) e = Neg (x)
    }}""")
    report = onnxmill.infer_shapes(model)
    assert (report.values, report.resolved, report.share_resolved) == (5, 1, 0.2)
    assert [(loss.node, loss.operator, loss.values) for loss in report.lost_at] == [
        ("large", "custom.Odd", 3),
        ("small", "custom.Odd", 1),
    ]


@pytest.mark.parametrize(("policy", "expected"), [("refine", ["n", "2*frames"]), ("override", None)])
def test_an_unknown_operators_annotation_is_built_on(policy, expected):
    model = parse(f"""{CUSTOM} g (float[n] x) => (float[] y) <float[n,frames] h> {{
        h = custom.Odd (x) y = Concat <axis = 1> (h, h)
    }}""")
    onnxmill.infer_shapes(model, policy=policy)
    assert shape_of(model, "y") == expected


@pytest.mark.parametrize(
    "node", ["Transpose <perm = [0, 5]> (x)", "Flatten <axis = 1.5> (x)", "Gather <axis = 9> (x, x)"]
)
def test_a_malformed_node_is_reported_and_stops_nothing(node):
    model = parse(f"g (float[n,2] x) => (float[] y, float[] z) {{ y = {node} z = Neg (x) }}")
    assert "malformed" in onnxmill.infer_shapes(model).warnings[0]
    assert shape_of(model, "z") == ["n", 2]


@pytest.mark.parametrize("values", ["float", "float[]"])
def test_a_map_output_keeps_its_type(tmp_path, values):
    proto = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
        g (float[n,2] x) => (seq(map(int64, {values})) y) {{
            y = ai.onnx.ml.ZipMap <classlabels_int64s = [0,1]> (x) }}""")
    onnx.save(proto, tmp_path / "model.onnx")
    model = onnxmill.load(tmp_path / "model.onnx")
    assert not onnxmill.infer_shapes(model, policy="strict").changed
    assert to_proto(model).graph.output == proto.graph.output


@pytest.mark.parametrize("name", [*TINY, "minilm"])
def test_real_models_are_wholly_and_truly_resolved(name):
    model = onnxmill.load(zoo_path(name))
    report = onnxmill.infer_shapes(model, policy="strict")
    assert (report.share_resolved, report.warnings) == (1, [])
    session = exposing_all(onnx.load(zoo_path(name)))
    for feed in zoo_feeds(name):
        assert false_claims(model, all_values(session, feed)) == []
