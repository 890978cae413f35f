"""The sizes, values and samples that the pipeline gives, checked against a model's inputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from onnxmill.core.claims import Renames
from onnxmill.core.errors import InvalidPipeline, UnknownName, listing, suggest
from onnxmill.core.sample_files import find_samples, spread
from onnxmill.core.verify_options import InputOptions, VerifyOptions
from onnxmill.graph.protos import declared_dims, required_inputs
from onnxmill.verify.comparison import Array, is_float
from onnxmill.verify.inputs.layout import Layout
from onnxmill.verify.inputs.sample_reading import MAX_SAMPLE_BYTES, read_sample
from onnxmill.verify.inputs.sample_reading import Sample as Sample
from onnxmill.verify.snapshot import Snapshot

MOST_SAMPLES_TRIED = 64


@dataclass(frozen=True)
class UserInputs:
    axis_sizes: dict[str, list[int]]
    inputs: dict[str, InputOptions]
    samples: list[Sample]

    @staticmethod
    def of(
        options: VerifyOptions,
        models: Sequence[Snapshot],
        renames: Sequence[Renames],
        fixed: list[str],
        others: Collection[str] = (),
    ) -> "UserInputs":
        """Read the samples, and refuse a name that no input or axis has had."""
        first = [value.name for value in required_inputs(models[0].proto.graph)]
        given = UserInputs(options.axis_sizes, options.inputs, _read_samples(options.samples, first))
        inputs = [value for model in models for value in model.proto.graph.input]
        names = [value.name for value in inputs] + [name for renamed in renames for name in renamed.tensors]
        axes = fixed + [name for renamed in renames for names in renamed.axes.items() for name in names]
        for value in (value for model in models for value in required_inputs(model.proto.graph)):
            dims = enumerate(declared_dims(value.type) or ())
            axes += [dim or f"{value.name}[{axis}]" for axis, dim in dims if not isinstance(dim, int)]
        names, axes = [*names, *others], [*axes, *others]
        _require_known(given.axis_sizes, axes, "verify.axis_sizes", "dynamic axis")
        _require_known(given.inputs, names, "verify.inputs", "input")
        for sample in given.samples:
            _require_known(sample.arrays, names, f"The sample {sample.name!r}", "input")
        return given

    def __bool__(self) -> bool:
        return bool(self.axis_sizes or self.inputs or self.samples)

    @property
    def names(self) -> set[str]:
        return {*self.inputs, *(name for sample in self.samples for name in sample.arrays)}

    def named_as_after(self, renames: Sequence[Renames], steps: int) -> "UserInputs":
        """A name may be from before or after any rename, so follow them all, and undo those that are still to come."""
        given = self
        for renamed in renames:
            given = given._renamed(renamed.tensors, renamed.axes)
        for renamed in reversed(renames[steps:]):
            given = given._renamed(*({new: old for old, new in by.items()} for by in (renamed.tensors, renamed.axes)))
        return given

    def _renamed(self, tensors: Mapping[str, str], axes: Mapping[str, str]) -> "UserInputs":
        return UserInputs(
            {axes.get(name, name): sizes for name, sizes in self.axis_sizes.items()},
            {tensors.get(name, name): options for name, options in self.inputs.items()},
            [
                Sample(s.name, {tensors.get(name, name): array for name, array in s.arrays.items()})
                for s in self.samples
            ],
        )


def _require_known(names: Collection[str], known: list[str], place: str, kind: str) -> None:
    for name in names:
        if name not in known:
            hint = suggest(name, set(known)) or f" It has: {listing(map(repr, dict.fromkeys(known))) or 'none'}."
            raise UnknownName(f"{place} names {name!r}, but the model has no such {kind}.{hint}")


def _read_samples(entries: list[str], inputs: list[str]) -> list[Sample]:
    """An exact change is wrong on most inputs or on very few, so of many samples only some are tried."""
    samples: list[Sample] = []
    room = MAX_SAMPLE_BYTES
    for file in spread(find_samples(entries), MOST_SAMPLES_TRIED):
        sample = read_sample(file, inputs)
        if (room := room - sum(array.nbytes for array in sample.arrays.values())) < 0 and samples:
            break
        samples.append(sample)
    return samples


def literal(name: str, options: InputOptions, layout: Layout) -> Array:
    """Return an input's `value` in its type."""
    try:
        array = np.array(options.value)
    except ValueError:
        raise InvalidPipeline(f"verify.inputs gives {name!r} lists of unequal lengths.") from None
    return converted(array, name, layout, "verify.inputs")


def between(name: str, options: InputOptions, layout: Layout, shape: tuple[int, ...], random: Any) -> Array:
    """Draw an input's values from its `low` to its `high`."""
    bounds = np.array([options.low, options.high])
    if is_float(_dtype(name, layout, "verify.inputs")):
        return converted(np.asarray(random.uniform(*bounds, shape)), name, layout, "verify.inputs")
    low, high = map(int, np.ceil(bounds))
    if not -(2**63) <= low < high <= 2**63:
        raise InvalidPipeline(f"verify.inputs gives {name!r} a range with no integer that it can take.")
    converted(np.array([low, high - 1]), name, layout, "verify.inputs")
    return converted(np.asarray(random.integers(low, high, shape)), name, layout, "verify.inputs")


def converted(array: Array, name: str, layout: Layout, place: str) -> Array:
    """Give the array the input's type, if that loses no more than a float's last digits."""
    dtype = _dtype(name, layout, place)
    if dtype.kind == "O" and array.dtype.kind in "SU":
        return (np.strings.decode(array, errors="replace") if array.dtype.kind == "S" else array).astype(object)
    if dtype.kind != "O" and array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
        if is_float(dtype) or np.array_equal(cast, array):
            return cast
    wanted = "strings" if dtype.kind == "O" else dtype.name
    raise InvalidPipeline(f"{place} gives {name!r} values that do not fit its type: it takes {wanted}.")


def _dtype(name: str, layout: Layout, place: str) -> np.dtype[Any]:
    kind = layout.types[name]
    element = kind.tensor_type.elem_type or kind.optional_type.elem_type.tensor_type.elem_type
    if not element:
        raise InvalidPipeline(f"{place} gives values to {name!r}, which is not a tensor. Leave it out.")
    return onnx.helper.tensor_dtype_to_np_dtype(element)


def sizes_given(arrays: Mapping[str, Array], layout: Layout, place: str) -> dict[str, int]:
    """Return the sizes that these arrays give to the axes."""
    sizes: dict[str, int] = {}
    for name, array in arrays.items():
        own = layout.sizes_of(name, array.shape)
        if own is None:
            raise InvalidPipeline(
                f"{place} gives {name!r} the shape {list(array.shape)}, but it takes {layout.describe(name)}."
            )
        sizes |= own
    return sizes
