"""Holds values in place while a model is edited, and finds those that quantization annotations name."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import onnx_ir as ir

from onnxmill.graph.internals import has_meta
from onnxmill.graph.lookup import values_by_name

QUANTIZATION_ANNOTATION = "quant_parameter_tensor_names"
"""Where onnx_ir keeps it in `Value.meta`."""
_HELD = "onnxmill.held"


@contextlib.contextmanager
def held(values: Iterable[ir.Value]) -> Iterator[None]:
    """Make each value an output of its graph for a while. Every edit keeps an output's name and contents."""
    added: Counter[ir.Graph] = Counter()
    for value in values:
        if isinstance(graph := value.graph, ir.Graph):
            graph.outputs.append(value)
            added[graph] += 1
    for graph, count in added.items():
        graph.meta[_HELD] = graph.meta.get(_HELD, 0) + count
    try:
        yield
    finally:
        for graph, count in added.items():
            graph.meta[_HELD] -= count
            for _ in range(count):
                graph.outputs.pop()


def own_outputs(graph: ir.Graph) -> Sequence[ir.Value]:
    """Return the graph's outputs, without the values that are only `held`."""
    return graph.outputs[: len(graph.outputs) - graph.meta.get(_HELD, 0)]


def parameter_names(value: ir.Value) -> list[str]:
    """Return the names of the scale and the zero point that the value's quantization annotation gives."""
    return list(value.meta.get(QUANTIZATION_ANNOTATION, {}).values()) if has_meta(value) else []


def quantized_values(graph: ir.Graph) -> tuple[list[ir.Value], list[ir.Value]]:
    """Return the values that have a quantization annotation, in sub-graphs too, and the parameters that those name."""
    index = values_by_name(graph)
    annotated = [value for values in index.values() for value in values if parameter_names(value)]
    names = dict.fromkeys(name for value in annotated for name in parameter_names(value))
    return annotated, [value for name in names for value in index.get(name, ())]
