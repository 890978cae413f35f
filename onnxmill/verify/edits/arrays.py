"""What a `Recoding` means, in numpy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxmill.core.claims import Recoding
from onnxmill.verify.comparison import Array, is_float


def in_old_form(array: Array, recoding: Recoding) -> Array:
    array = cast(array, recoding.old)
    if recoding.perm:
        array = array.transpose(np.argsort(recoding.perm))
    if recoding.reverse_channels:
        array = np.flip(array, recoding.channel_axis)
    if is_scaled(recoding):
        mean, std = _by_channel(recoding, array.ndim)
        array = (array.astype(np.float64) - mean) / std
    return cast(array, recoding.old)


def in_new_form(array: Array, recoding: Recoding) -> Array:
    """Return the new input that comes nearest to an old one."""
    if is_scaled(recoding):
        mean, std = _by_channel(recoding, array.ndim)
        array = array.astype(np.float64) * std + mean
    if recoding.reverse_channels:
        array = np.flip(array, recoding.channel_axis)
    return nearest(array.transpose(recoding.perm) if recoding.perm else array, recoding.new)


def has_new_form(array: Array, recoding: Recoding) -> bool:
    """Say whether the array's type or shape shows that it was made for the new input. If both fit, it was not."""
    if recoding.perm and recoding.old_shape is not None:
        if not fits(array, permuted(recoding.old_shape, recoding)):
            return False
        if not fits(array, recoding.old_shape):
            return True
    return bool(array.dtype == recoding.new != recoding.old)


def permuted(shape: Sequence[int | str | None], recoding: Recoding) -> list[int | str | None]:
    return [shape[axis] for axis in recoding.perm or range(len(shape))]


def is_scaled(recoding: Recoding) -> bool:
    return any(recoding.mean) or any(deviation != 1 for deviation in recoding.std)


def cast(array: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(array).astype(dtype, order="C")


def nearest(array: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind in "iu" and array.dtype.kind != "b":
        limits = np.iinfo(dtype)
        array = np.clip(np.rint(array.astype(np.float64)) if is_float(array.dtype) else array, limits.min, limits.max)
    return cast(array, dtype)


def overflows(array: Array, dtype: np.dtype[Any]) -> Array:
    """Mark the elements that the type has no room for."""
    if dtype.kind not in "iu":
        return np.asarray(np.isfinite(array) & ~np.isfinite(cast(array, dtype)))
    whole = np.trunc(array.astype(np.float64)) if is_float(array.dtype) else array + 0
    return np.asarray(~((whole >= np.iinfo(dtype).min) & (whole <= np.iinfo(dtype).max)))


def _by_channel(recoding: Recoding, rank: int) -> tuple[Array, Array]:
    shape = [-1 if axis == recoding.channel_axis else 1 for axis in range(rank)]
    return np.reshape(recoding.mean, shape), np.reshape(recoding.std, shape)


def fits(array: Array, shape: Sequence[int | str | None]) -> bool:
    sizes = zip(shape, array.shape, strict=False)
    return len(shape) == array.ndim and all(dim == size for dim, size in sizes if isinstance(dim, int))
