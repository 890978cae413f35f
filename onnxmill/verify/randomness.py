"""Seeds random operators alike in source and result."""

import zlib
from collections.abc import Container, Iterable

import onnx

from onnxmill.graph.protos import attribute_of, first_output, nodes_within
from onnxmill.runtimes.evaluation import RANDOM_OPERATORS

_DISTINCT_FLOAT32_INTEGERS = 2**24


def _is_random(node: onnx.NodeProto) -> bool:
    has_training_mode = node.op_type == "Dropout" and len(node.input) > 2 and bool(node.input[2])
    return not node.domain and (node.op_type in RANDOM_OPERATORS or has_training_mode)


def draws_random(nodes: Iterable[onnx.NodeProto]) -> bool:
    return any(map(_is_random, nodes_within(nodes)))


def seed_random_nodes(graph: onnx.GraphProto, shared: Container[str]) -> None:
    """Seed each node that has no seed after the first value, from its own output on, that both models have."""
    nodes = list(nodes_within(graph.node))
    for index, node in enumerate(nodes):
        if not _is_random(node) or attribute_of(node, "seed").name:
            continue
        name = first_output(node)
        for later in nodes[index:]:
            if name in shared:
                break
            if name in later.input:
                name = first_output(later)
        seed = zlib.crc32(name.encode()) % _DISTINCT_FLOAT32_INTEGERS
        node.attribute.append(onnx.helper.make_attribute("seed", seed if node.op_type == "Dropout" else float(seed)))
