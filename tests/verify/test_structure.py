import pytest

from tests.verify.jobs import EXACT_RELU, INFER


def graph(inner="", extra="", body="r = Relu(x)", inputs="float[n, m] x", outputs="float[n, m] y"):
    return f"g ({inputs}) => ({outputs}) <{inner}> {{ {extra} {body}  y = Neg(r) }}"


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (graph(body="r = Relu<oops = 1>(x)"), "oops"),
        (graph(body="r = Relu(late)  late = Abs(x)"), "'late'"),
        (graph(inner="int64[n, m] r"), "'r'"),
        (graph(inputs="float[n, m] x, float[1] more"), "inputs were"),
        (graph(outputs="float[n, m] y, float[n, m] r"), "outputs were"),
        (graph(inputs="double[n, m] x"), "element type"),
    ],
)
def test_structure_refuses_a_new_error(jobs, result, words):
    assert words in jobs.told_apart(graph(), result, level="structure").message


@pytest.mark.parametrize("old_error", ["dead = Abs<oops = 1>(x)", "dead = Transpose<perm = [5, 0]>(x)"])
def test_an_error_of_the_source_is_let_through_and_hides_no_new_one(jobs, old_error):
    source = graph(extra=old_error)
    assert jobs.run(source, EXACT_RELU).level == "numeric"
    for new_error in ("r = Relu<oops = 1>(x)", "r = Transpose<perm = [0, 0, 1]>(x)"):
        error = jobs.told_apart(source, graph(extra=old_error, body=new_error), level="structure")
        assert error.details["tensor"] == "r"


def test_an_old_error_is_followed_through_a_rename(jobs):
    rename = {"type": "rename_tensors", "names": {"dead": "gone"}}
    assert jobs.run(graph(extra="dead = Abs<oops = 1>(x)"), rename, level="structure").level == "structure"


@pytest.mark.parametrize("shape", ["n, n", "n, 5", '"n", "m + 1"', "k, k"])
def test_a_false_declared_shape_is_caught(jobs, shape):
    error = jobs.told_apart(graph(), graph(inner=f"float[{shape}] r"))
    assert "declared" in error.message
    assert error.details["tensor"] == "r"


def test_a_false_declared_shape_in_a_branch_is_caught(jobs):
    model = """g (float[n, m] x, bool c) => (float[n, m] y) {{
        y = If(c) <then_branch = t () => (float[n, m] a) <float[{}] r> {{ r = Relu(x)  a = Neg(r) }},
                   else_branch = e () => (float[n, m] b) {{ b = Abs(x) }}>
    }}"""
    assert jobs.told_apart(model.format("n, m"), model.format("m, n")).details["tensor"] == "r"


@pytest.mark.parametrize("step", [EXACT_RELU, INFER, {"type": "rename_axes", "names": {"n": "rows"}}])
def test_a_declaration_that_was_false_in_the_source_is_not_the_pipelines_fault(jobs, step):
    assert jobs.run(graph(inner="float[1, 7] r", outputs="float[n, n] y"), step).level == "numeric"
