"""No claim about a random graph is false, at any size on which it runs."""

import onnx
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.shapes.analysis import analyze
from onnxmill.shapes.sizes import evaluate
from tests.shapes.claims import all_values, exposing_all, false_claims, open_session
from tests.shapes.random_graphs import REFUSALS, RandomGraph


def false_elements(facts, actual):
    sizes = {name: actual[place.value.name].shape[place.position] for name, (place, *_) in facts.input_axes.items()}
    for value in (value for node in facts.model.graph for value in node.outputs):
        if (elements := facts.elements(value)) is not None:
            for element, real in zip(elements.flat, actual[value.name].flat, strict=True):
                if evaluate(element, sizes) not in (None, real):
                    yield f"{value.name} holds {real}, not {element}, where {sizes}"


def passes_shape_check(proto):
    try:
        onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def check(seed):
    """Return on how many feeds the graph ran."""
    graph = RandomGraph(seed)
    source, ran = graph.proto(), 0
    model = ir.from_proto(source)
    facts = analyze(model)
    onnxmill.infer_shapes(model)
    result = ir.to_proto(model)
    assert passes_shape_check(result) or not passes_shape_check(source)
    truth, annotated = exposing_all(source), open_session(result)
    for feed in graph.feeds():
        try:
            actual = all_values(truth, feed)
            if any(node.op_type == "Loop" and not len(actual[node.outputs[1].name]) for node in model.graph):
                # After no turn, the shape of a loop's stacked output is whatever its body declares.
                actual = all_values(exposing_all(result), feed)
        except REFUSALS:
            continue
        assert not facts.contradictions
        assert [*false_claims(model, actual), *false_elements(facts, actual)] == []
        for value, array in zip(model.graph.outputs, annotated.run(None, feed), strict=True):
            assert array.shape == actual[value.name].shape or not array.size
        ran += 1
    return ran


@pytest.mark.parametrize("first", range(0, 160, 20))
def test_random_graphs_get_no_false_claim(first):
    assert sum(map(check, range(first, first + 20))) > 60
