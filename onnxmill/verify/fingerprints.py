"""Digests of what nodes and constants mean, equal in source and result exactly where nothing has changed."""

import hashlib
from collections.abc import Hashable
from pathlib import Path

import onnx
from onnx.external_data_helper import ExternalDataInfo

from onnxmill.files.stored import DataFile
from onnxmill.graph.protos import bodies, constant_of, opsets_of
from onnxmill.graph.schemas import find_schema
from onnxmill.verify.scope import Scope, Stored

Digests = dict[Hashable, bytes]
"""Digests of spans of files. A weights file that was passed on as a link is read once."""


class Fingerprints:
    def __init__(self, scope: Scope, digests: Digests) -> None:
        self._scope = scope
        self._digests = digests
        self._opsets = opsets_of(scope.model.proto)
        self._static: dict[str, bytes] = {}

    def value(self, name: str) -> str | bytes:
        """A value that varies is known by its name, and a static one by its contents or by how it is computed."""
        scope = self._scope
        if not name or name not in scope.static:
            return name
        if name not in self._static and name in scope.stored:
            self._static[name] = self._tensor(scope.stored[name])
        for index in scope.needed_for([name], self._static):
            node = scope.nodes[index]
            if (tensor := constant_of(node)) is not None:
                self._static[node.output[0]] = self._tensor(tensor)
            else:
                whole = self.node(node)
                self._static |= {output: _digest(whole, place) for place, output in enumerate(node.output)}
        return self._static[name]

    def outline(self, name: str) -> Hashable:
        """A small constant is known by its contents, and weights only by their type and rank."""
        tensor = self._scope.constant(name)
        return (
            self.value(name) if tensor is None or self._scope.is_small(name) else (tensor.data_type, len(tensor.dims))
        )

    def node(self, node: onnx.NodeProto) -> Hashable:
        inner = [(name, self._body(body)) for name, body in sorted(bodies(node).items())]
        return self.version(node), self.operation(node), self.inputs(node), tuple(inner)

    def version(self, node: onnx.NodeProto) -> int | None:
        """The opset that last revised the operator. One that onnx does not know may change with any."""
        opset = self._opsets.get(node.domain)
        schema = find_schema(node.domain, node.op_type, opset or 0)
        return opset if schema is None else schema.version

    def operation(self, node: onnx.NodeProto) -> Hashable:
        """The operator and its attributes, but for sub-graphs."""
        attributes = sorted((a.name, self._attribute(a)) for a in node.attribute if a.type != a.GRAPH)
        return node.domain, node.op_type, len(node.output), tuple(attributes)

    def inputs(self, node: onnx.NodeProto) -> tuple[str | bytes, ...]:
        return tuple(map(self.value, node.input))

    def _body(self, body: onnx.GraphProto) -> bytes:
        scope = self._scope.enter(body, self._scope.varying)
        inner = Fingerprints(scope, self._digests)
        nodes = [
            (list(node.output), inner.node(node)) for node in scope.nodes if not scope.static.issuperset(node.output)
        ]
        return _digest([value.name for value in body.input], nodes, list(map(inner.value, scope.outputs)))

    def _attribute(self, attribute: onnx.AttributeProto) -> bytes:
        return self._tensor(attribute.t) if attribute.type == attribute.TENSOR else attribute.SerializeToString()

    def _tensor(self, tensor: Stored) -> bytes:
        if isinstance(tensor, onnx.SparseTensorProto):
            return _digest(list(tensor.dims), self._tensor(tensor.values), self._tensor(tensor.indices))
        if tensor.external_data:
            place = ExternalDataInfo(tensor)
            contents = self._span(self._scope.model.folder / place.location, place.offset or 0, place.length or 0)
        elif tensor.data_type == tensor.STRING:
            contents = _digest(list(tensor.string_data))
        else:
            raw = tensor.raw_data or onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor)).raw_data
            contents = hashlib.sha256(raw).digest()
        return _digest(tensor.data_type, list(tensor.dims), contents)

    def _span(self, path: Path, offset: int, length: int) -> bytes:
        status = path.stat()
        key = (status.st_dev, status.st_ino, offset, length)
        if key not in self._digests:
            digest = hashlib.sha256()
            for chunk in DataFile(path.name, path, is_graph_file=False).chunks(offset, length):
                digest.update(chunk)
            self._digests[key] = digest.digest()
        return self._digests[key]


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()
