"""DFT and STFT. Without them, a transform is a product with its basis."""

import math

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.decompose.moves import at_least_float32, swap_axes
from onnxmill.opsets.crossings import down, up
from onnxmill.runtimes.evaluation import Array, evaluate

MAX_TRANSFORM_LENGTH = 4096
"""A basis holds the square of this many numbers."""
_MIXING = frozenset({"Conv", "ConvInteger", "ConvTranspose", "Gemm", "MatMul", "MatMulInteger", "Shape"})


@up(20, "DFT")
def dft_axis_as_input(node: NodeView, op: Ops) -> None:
    node.set_input(2, op.constant(node["axis"]))
    node.drop("axis")


@down(20, "DFT")
def dft_axis_as_attribute(node: NodeView, op: Ops) -> None:
    given = node.optional(2)
    axis = op.numbers(given, "axis")[0] if given else -2
    node.set(axis=axis if op.facts.rank(node.input()) is None else op.axis(axis, node.input()))
    node.set_input(2, None)


@down(17, "DFT")
def dft_by_matmul(node: NodeView, op: Ops) -> Replacement:
    signal = swap_axes(op, at_least_float32(op, node.input()), node["axis"], -2)
    is_inverse, from_half = node["inverse"], node["inverse"] and node["onesided"]
    given, samples = node.optional(1), op.length(signal, -2)
    length = op.Reshape(op.cast(given, DataType.INT64), op.vector()) if given else samples
    length = op.Mul(op.Sub(samples, 1), 2) if from_half and not given else length
    _check_length(op, length)
    half = op.Add(op.Div(length, 2), 1)
    used = op.Min(samples, half if from_half else length)
    signal = op.Slice(signal, [0], op.Unsqueeze(used, [0]), [-2])
    rows = op.Unsqueeze(op.Range(0, used, 1), [1])
    turns = op.Mod(op.Mul(rows, op.Range(0, half if node["onesided"] and not is_inverse else length, 1)), length)
    factor = op.constant(1, op.dtype(signal))
    if from_half:  # each frequency stands for its mirror image too, unless it is its own
        factor = op.Where(op.Equal(op.Mod(op.Mul(rows, 2), length), 0), factor, 2)
    factor = op.Div(factor, op.cast_like(length, signal)) if is_inverse else factor
    cos, sin = (op.Mul(part, factor) for part in _unit_circle(op, turns, length, op.dtype(signal)))
    parts = _complex_product(op, signal, cos, sin if is_inverse else op.Neg(sin))
    result = op.Concat(*(op.Unsqueeze(part, [-1]) for part in parts[: 1 if from_half else 2]), axis=-1)
    return op.cast_like(swap_axes(op, result, node["axis"], -2), node.input())


def _check_length(op: Ops, length: ir.Value) -> None:
    known = op.contents(length)
    if known is None:
        op.warn("its length is not fixed, and its memory now grows with the square of that length")
    elif known.item() > MAX_TRANSFORM_LENGTH:
        raise Refusal(f"its length, {known.item():,}, is past the limit of {MAX_TRANSFORM_LENGTH:,} for a basis")


def _unit_circle(op: Ops, turns: ir.Value, length: ir.Value, dtype: DataType) -> tuple[ir.Value, ir.Value]:
    """Return the cosine and sine of 2 pi turns / length. The sine of pi is exactly 0, as a phase relies on."""
    angle = op.Mul(op.Div(op.cast(turns, dtype), op.cast(length, dtype)), 2 * math.pi)
    return op.Cos(angle), op.Where(op.Equal(op.Mul(turns, 2), length), 0, op.Sin(angle))


def _complex_product(op: Ops, signal: ir.Value, cos: ir.Value, sin: ir.Value) -> list[ir.Value]:
    real = op.Gather(signal, 0, axis=-1)
    if op.size(signal, -1) == 1:
        return [op.MatMul(real, cos), op.MatMul(real, sin)]
    imaginary = op.Gather(signal, 1, axis=-1)
    return [
        op.Sub(op.MatMul(real, cos), op.MatMul(imaginary, sin)),
        op.Add(op.MatMul(real, sin), op.MatMul(imaginary, cos)),
    ]


@down(17, "STFT")
def stft(node: NodeView, op: Ops) -> Replacement:
    signal, step, window, given = node.input(0), node.input(1), node.optional(2), node.optional(3)
    if op.rank(signal) == 2:  # PyTorch leaves out the last axis of a real signal, and onnxruntime allows that
        signal = op.Unsqueeze(signal, [2])
    length = op.cast(given, DataType.INT64) if given else op.length(window, 0) if window else op.length(signal, 1)
    length, step = (op.Reshape(op.cast(value, DataType.INT64), op.vector()) for value in (length, step))
    known_length, known_step = op.contents(length), op.contents(step)
    is_real_float = op.static(signal, 2) == 1 and op.dtype(signal) is not DataType.DOUBLE
    if is_real_float and known_length is not None and known_step is not None:
        _check_length(op, length)
        return _stft_by_conv(node, op, signal, int(known_length), int(known_step))
    starts = op.Range(0, op.Add(op.Sub(op.length(signal, 1), length), 1), step)
    frames = op.Gather(signal, op.Add(op.Unsqueeze(starts, [1]), op.Range(0, length, 1)), axis=1)
    frames = at_least_float32(op, frames)
    frames = op.Mul(frames, op.Unsqueeze(op.cast_like(window, frames), [1])) if window else frames
    return op.cast_like(op.DFT(frames, None, 2, onesided=node["onesided"]), signal)


def _stft_by_conv(node: NodeView, op: Ops, signal: ir.Value, length: int, step: int) -> ir.Value:
    make_basis = _impulse_responses if _is_read_as_phase(node.output) else _exact_basis
    window, basis = node.optional(2), make_basis(length, node["onesided"])
    kernel = basis.reshape(length, -1).T[:, np.newaxis, :]
    known = op.contents(window) if window else np.ones(1)
    weights = op.constant(kernel if known is None else kernel * known.astype(np.float64), op.dtype(signal))
    weights = op.Mul(weights, window) if known is None else weights
    spectra = op.Conv(op.Transpose(signal, perm=[0, 2, 1]), weights, kernel_shape=[length], strides=[step])
    return op.Reshape(op.Transpose(spectra, perm=[0, 2, 1]), [0, 0, *basis.shape[1:]])


def _is_read_as_phase(spectrum: ir.Value) -> bool:
    """Tell whether the spectrum reaches an arc tangent before any layer mixes it."""
    waiting, seen = [spectrum], set[ir.Node]()
    while waiting:
        for reader in waiting.pop().consumers():
            if reader.op_type == "Atan":
                return True
            if reader not in seen and reader.op_type not in _MIXING:
                seen.add(reader)
                waiting += reader.outputs
    return False


def _exact_basis(length: int, onesided: int) -> Array:
    """Return the transform of each unit impulse, as [sample, frequency, 2]."""
    spectra = (np.fft.rfft if onesided else np.fft.fft)(np.eye(length))
    return np.stack([spectra.real, spectra.imag], axis=-1)


def _impulse_responses(length: int, onesided: int) -> Array:
    """Return the basis with the runtime's own rounding.

    On the negative real axis or in an empty band that rounding decides a phase, so a vocoder's output depends on it.
    """
    impulses = np.eye(length, dtype=np.float32)[:, :, np.newaxis]
    transform = ir.node("DFT", [None], {"onesided": onesided})
    responses = evaluate(transform, [impulses], 17, max_bytes=2 * impulses.nbytes)
    if responses is None:
        raise Refusal(f"onnxruntime cannot take a transform of length {length}")
    return responses[0]
