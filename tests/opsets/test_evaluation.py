import numpy as np
import pytest

from onnxmill.runtimes.evaluation import ConstantEvaluator
from tests.support.models import parse


def fold(nodes, opset=18, constants="", inputs="", max_bytes=1024):
    model = parse(f"g ({inputs}) => (y) <{constants}> {{ {nodes} }}", opset)
    return ConstantEvaluator(model, lambda node: opset, max_bytes=max_bytes).contents(model.graph.outputs[0])


@pytest.mark.parametrize(("opset", "share"), [(11, 0.25), (13, 0.5), (29, 0.5)])
def test_a_node_has_the_meaning_of_its_own_opset(opset, share):
    result = fold("y = Softmax <axis = 1> (x)", opset, "float[1,2,2] x = {0,0,0,0}")
    np.testing.assert_array_equal(result, np.full((1, 2, 2), share, np.float32), strict=True)


def test_a_long_chain_folds():
    chain = "\n".join(f"v{index + 1} = Add (v{index}, one)" for index in range(1100))
    assert fold(f"{chain} y = Neg (v1100)", constants="int64 v0 = {0}, int64 one = {1}") == -1100


@pytest.mark.parametrize(
    ("nodes", "opset", "expected"),
    [
        ("y = NonZero (x)", 18, [[0, 2]]),
        ("y = GreaterOrEqual (x, x)", 13, [True, True, True]),
        ("a, y, c = Split <num_outputs = 3> (x)", 18, [0]),
        ('y = Clip (x, "", one)', 18, [1, 0, 1]),
    ],
)
def test_operators_fold(nodes, opset, expected):
    assert fold(nodes, opset, "float[3] x = {4,0,5}, float one = {1}").tolist() == expected


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("y = RandomUniformLike (x)", "float[2] x = {1,2}"),
        ("y = Dropout (x, ratio, train)", "float[2] x = {1,2}, float ratio = {0.5}, bool train = {1}"),
        ("y = ConstantOfShape (s)", "int64[2] s = {1000000,1000000}"),
        ("y = Range (a, b, a)", "int64 a = {1}, int64 b = {1000000000000}"),
        ("y = Div (a, b)", "int64 a = {1}, int64 b = {0}"),
        ("y = Mod (a, b)", "int32 a = {-2147483648}, int32 b = {-1}"),
        ("y = Gather (a, b)", "int64[1] a = {1}, int64 b = {5}"),
        ("y = Add (a, b)", "int64[2] a = {1,2}, int64[3] b = {1,2,3}"),
        ("y = SequenceConstruct (a)", "int64 a = {1}"),
        ("y = Cast <to = 16> (a)", "float a = {1}"),
        ("y = kit.Neg (a)", "float a = {1}"),
    ],
)
def test_what_is_random_huge_or_failing_does_not_fold(nodes, constants):
    assert fold(nodes, constants=constants) is None


def test_an_initializer_that_a_caller_may_override_does_not_fold():
    assert fold("y = Neg (x)", inputs="float x = {1}") is None


def test_a_constant_past_the_limit_is_not_read():
    assert fold("y = ReduceSum (x)", constants="float[3] x = {1,2,3}", max_bytes=8) is None
    assert fold("y = ReduceSum (x)", constants="float[3] x = {1,2,3}", max_bytes=12) == 6
