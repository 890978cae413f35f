"""Visits the parts of a ModelProto."""

from collections.abc import Iterator

import onnx

Scope = onnx.GraphProto | onnx.FunctionProto


def scopes(model: onnx.ModelProto) -> Iterator[tuple[Scope, int]]:
    """Yield every graph and function, with the number of graphs around it."""
    pending: list[tuple[Scope, int]] = [(scope, 0) for scope in (*model.functions, model.graph)]  # type: ignore[misc]
    while pending:
        scope, depth = pending.pop()
        yield scope, depth
        for attribute in attributes(scope):
            if attribute.HasField("g"):
                pending.append((attribute.g, depth + 1))
            pending += [(graph, depth + 1) for graph in attribute.graphs]


def attributes(scope: Scope) -> Iterator[onnx.AttributeProto]:
    for node in scope.node:
        yield from node.attribute
    if isinstance(scope, onnx.FunctionProto):
        yield from scope.attribute_proto


def value_infos(scope: Scope) -> Iterator[onnx.ValueInfoProto]:
    yield from scope.value_info
    if isinstance(scope, onnx.GraphProto):
        yield from (*scope.input, *scope.output)


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yield every dense tensor, and the two that make up each sparse one."""
    for scope, _ in scopes(model):
        sparse: list[onnx.SparseTensorProto] = []
        if isinstance(scope, onnx.GraphProto):
            yield from scope.initializer
            sparse += scope.sparse_initializer
        for attribute in attributes(scope):
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
            if attribute.HasField("sparse_tensor"):
                sparse.append(attribute.sparse_tensor)
        for tensor in sparse:
            yield from (tensor.values, tensor.indices)
