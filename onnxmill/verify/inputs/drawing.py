"""Draws seeded values that suit an input's type and role."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx

from onnxmill.verify.comparison import Array, is_float
from onnxmill.verify.inputs.roles import Role

_WORDS = ("1", "2", "3", "0")  # these also survive a Cast to a number
_SEQUENCE_ITEMS = 3
_MOST_KNOBS = 4
_GENTLE_SCALE = 0.25
_MOST_MAP_KEYS = 64

Style = Literal["varied", "plain", "zeros"]
"""`plain` is for a model that refuses varied values: positive numbers, full masks, ones. `zeros` is the last resort."""


@dataclass
class Draw:
    """The values of one trial."""

    random: np.random.Generator
    trial: int
    style: Style
    scale: float
    length: int
    """The size of the shortest axis that a length or an index is likely to be about."""

    def value(self, kind: onnx.TypeProto, shape: tuple[int, ...], role: Role) -> Any:
        if kind.HasField("optional_type"):
            return self.value(kind.optional_type.elem_type, shape, role)
        if kind.HasField("sequence_type"):
            return [self.value(kind.sequence_type.elem_type, shape, role) for _ in range(_SEQUENCE_ITEMS)]
        if kind.HasField("map_type"):
            known = _WORDS if kind.map_type.key_type == onnx.TensorProto.STRING else range(len(_WORDS))
            keys = role.vocabulary[:_MOST_MAP_KEYS] or known
            return {key: self.value(kind.map_type.value_type, (), Role()).item() for key in keys}
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)
        return np.asarray(self._elements(dtype, shape, role)).astype(dtype)

    def _elements(self, dtype: np.dtype[Any], shape: tuple[int, ...], role: Role) -> Array:
        is_single = math.prod(shape) == 1 and len(shape) < 2
        if dtype.kind == "O":
            words = [word for word in (*role.vocabulary, *role.tested) if isinstance(word, str)]
            strangers = _WORDS[:1] if self.style == "varied" else ()
            return self._pick([*words, *strangers] if words else list(_WORDS), shape)
        if dtype.kind == "b":
            return np.full(shape, self.trial % 2 == 0 or self.style == "zeros") if is_single else self._flags(shape)
        if is_single and role.tested and not role.tables:
            return np.full(shape, self._switch(role.tested))
        return self._floats(shape, role) if is_float(dtype) else self._integers(dtype, shape, role)

    def _switch(self, tested: list[Any]) -> Any:
        """Take each value that the graph tests for in turn, and then one for the `else`."""
        other = next(value for value in (tested[0] // 2, tested[0] + 1, max(tested) + 1) if value not in tested)
        return [*tested, other][self.trial % (len(tested) + 1) if self.style == "varied" else 0]

    def _flags(self, shape: tuple[int, ...]) -> Array:
        if self.style != "varied":
            return np.full(shape, self.style == "plain")
        flags = self.random.random(shape) < 0.6
        if len(shape) > 1:
            flags[..., :1] = True  # attention over nothing is NaN
        return flags

    def _floats(self, shape: tuple[int, ...], role: Role) -> Array:
        if role.is_fraction:
            return self.random.uniform(0.05, 0.6, shape)
        if role.decides_sizes and len(shape) < 2 and math.prod(shape) <= _MOST_KNOBS:
            return self.random.uniform(0.9, 1.4, shape)  # a speed or a scale
        if role.tables or role.vocabulary:
            return self._integers(np.dtype(np.int64), shape, role)
        if role.is_positive or self.style != "varied":
            return self.random.uniform(0.05, 0.95, shape) * self.scale
        return self.random.standard_normal(shape) * self.scale * (_GENTLE_SCALE if role.decides_sizes else 1)

    def _integers(self, dtype: np.dtype[Any], shape: tuple[int, ...], role: Role) -> Array:
        if self.style == "zeros":
            return np.zeros(shape)
        if role.is_axes:
            return np.arange(math.prod(shape)).reshape(shape)
        if role.tables:
            rows = min(self.length if rows is None else rows for rows in role.tables)
            most = min(rows, np.iinfo(dtype).max if dtype.kind in "iu" else 2)
            return self.random.integers(0, max(1, most if self.style == "varied" else min(most, 2)), shape)
        if role.is_length and len(shape) < 2:
            return self._lengths(shape, self.length)
        if self.style == "plain":
            return np.ones(shape)
        if codes := [code for code in role.vocabulary if isinstance(code, int)]:
            return self._pick(codes, shape)
        if (role.is_mask or role.tested in ([0], [1])) and len(shape) > 1:
            return np.arange(shape[-1]) < self._lengths(shape[:-1], shape[-1])[..., None]
        return self._plain_numbers(dtype, shape, role)

    def _plain_numbers(self, dtype: np.dtype[Any], shape: tuple[int, ...], role: Role) -> Array:
        if dtype.kind not in "iu":
            return self.random.integers(0, 2, shape)
        if dtype.itemsize == 1:
            return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
        if role.decides_sizes:
            return self.random.integers(2, 6, shape)
        most = min(max(2, int(20 * self.scale)), np.iinfo(dtype).max)
        numbers = self.random.integers(1, most, shape)  # never 0, which may be a divisor
        if dtype.kind == "i" and self.trial % 2:
            numbers = numbers * self._pick([-1, 1], shape)
        return (
            np.where(self.random.random(shape) < 0.25, self._pick(role.tested, shape), numbers)
            if role.tested
            else numbers
        )

    def _lengths(self, shape: tuple[int, ...], full: int) -> Array:
        """The first row is full, and the others are padded."""
        lengths = np.asarray(self.random.integers(min(full, 1), max(full, 2), shape))
        lengths.flat[: 1 if self.style == "varied" else None] = full
        return lengths

    def _pick(self, choices: list[Any], shape: tuple[int, ...]) -> Array:
        picks = self.random.integers(0, len(choices), math.prod(shape))
        return np.array(choices, object if isinstance(choices[0], str) else None)[picks].reshape(shape)
