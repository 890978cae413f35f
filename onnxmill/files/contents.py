"""Reads and compares the contents of tensors a piece at a time, since one may be larger than memory."""

import hashlib
from collections.abc import Hashable, Iterator

import onnx_ir as ir

from onnxmill.files.sparse import SparseTensor
from onnxmill.files.stored import StoredTensor

_PIECE_BYTES = 2**20
_PREFIX_BYTES = 4096


def pieces(tensor: ir.TensorProtocol) -> Iterator[bytes]:
    """Yield the bytes of a tensor of numbers. Tensors of one size are cut at the same places."""
    if isinstance(tensor, StoredTensor):
        offset, length = tensor.span
        for start in range(0, length, _PIECE_BYTES):
            yield b"".join(tensor.file.chunks(offset + start, min(_PIECE_BYTES, length - start)))
    else:
        data = tensor.tobytes()
        yield from (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))


def is_dense_numbers(tensor: ir.TensorProtocol) -> bool:
    return tensor.dtype is not ir.DataType.STRING and not isinstance(tensor, SparseTensor)


def digest(tensor: ir.TensorProtocol) -> bytes:
    """Return a hash of the type, the shape and the bits: 0.0 differs from -0.0, and a NaN equals itself."""
    whole = hashlib.sha256(repr((tensor.dtype, tensor.shape.numpy())).encode())
    if isinstance(tensor, SparseTensor):
        for part in (tensor.proto.values, tensor.proto.indices):
            whole.update(digest(ir.serde.deserialize_tensor(part)))
    elif tensor.dtype is ir.DataType.STRING:
        whole.update(repr(list(ir.serde.serialize_tensor(tensor).string_data)).encode())
    else:
        for piece in pieces(tensor):
            whole.update(piece)
    return whole.digest()


def prefix_key(tensor: ir.TensorProtocol) -> tuple[object, ...]:
    """Return a key that equal tensors share, and that tells most others apart without reading them."""
    start = b""
    if isinstance(tensor, StoredTensor):
        start = b"".join(tensor.file.chunks(tensor.span.offset, min(tensor.nbytes, _PREFIX_BYTES)))
    elif is_dense_numbers(tensor):
        start = tensor.tobytes()[:_PREFIX_BYTES]
    return tensor.dtype, tensor.shape.numpy(), hash(start)


def attribute_key(attribute: ir.Attr) -> tuple[object, ...]:
    """Return a key that is equal exactly for attributes that say the same. Sub-graphs are not looked into."""
    said: object
    if attribute.is_ref():
        said = ("reference", attribute.ref_attr_name)
    elif attribute.type is ir.AttributeType.TENSOR:
        said = digest(attribute.value)
    elif attribute.type is ir.AttributeType.TENSORS:
        said = tuple(map(digest, attribute.value))
    elif attribute.type in (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS):
        said = None
    else:
        said = repr(attribute.value)
    return attribute.name, attribute.type, said


def computation_key(node: ir.Node) -> Hashable:
    """Return a key that is equal for nodes which apply one operator to the same inputs. It ignores sub-graphs."""
    attributes = frozenset(map(attribute_key, node.attributes.values()))
    return node.op_identifier(), tuple(node.inputs), attributes, tuple(bool(value.name) for value in node.outputs)
