"""Brings the user's samples, values and sizes to the inputs that the model has at some point of the pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from onnxmill.core.claims import Claim, Frozen, Recoding
from onnxmill.core.verify_options import InputOptions
from onnxmill.graph.protos import declared_dims, required_inputs
from onnxmill.verify.comparison import Array, is_float
from onnxmill.verify.edits.arrays import fits, has_new_form, in_new_form, in_old_form, is_scaled, nearest
from onnxmill.verify.history import Segment
from onnxmill.verify.inputs.user_inputs import Sample, UserInputs
from onnxmill.verify.snapshot import Snapshot


def given_for(
    segment: Segment, source: Snapshot, result: Snapshot, given: UserInputs, claims: Sequence[Claim]
) -> UserInputs:
    """Return what the user gave, for the model on which the segment's trials are found."""
    steps, model = segment.stop, source
    if segment.edit and segment.is_interface_only:
        steps, model = segment.edit.position, result if segment.edit.claim.wiring else source
    given = given_at(given, claims, steps)
    if segment.is_variant:
        given = _within(given, source, result)
    if any(claim.wiring and not claim.wiring.is_split for claim in claims):
        # The two sides of a merge take different inputs, and a sample may be for only one of them.
        needed = {value.name for value in required_inputs(model.proto.graph)} - given.inputs.keys()
        samples = [sample for sample in given.samples if needed <= sample.arrays.keys() and _fits(sample, model)]
        given = replace(given, samples=samples)
    return given


def _within(given: UserInputs, source: Snapshot, result: Snapshot) -> UserInputs:
    """Leave out the sizes and samples that a variant no longer takes, since it has fixed their axes."""
    later = {value.name: declared_dims(value.type) or [] for value in result.proto.graph.input}
    fixed = {
        dim or f"{value.name}[{axis}]"
        for value in source.proto.graph.input
        for axis, (dim, size) in enumerate(
            zip(declared_dims(value.type) or [], later.get(value.name, []), strict=False)
        )
        if isinstance(size, int) and not isinstance(dim, int)
    }
    return replace(
        given,
        axis_sizes={axis: sizes for axis, sizes in given.axis_sizes.items() if axis not in fixed},
        samples=[sample for sample in given.samples if _fits(sample, source) and (not fixed or _fits(sample, result))],
    )


def _fits(sample: Sample, model: Snapshot) -> bool:
    shapes = {value.name: declared_dims(value.type) for value in model.proto.graph.input}
    return all(fits(array, shape) for name, array in sample.arrays.items() if (shape := shapes.get(name)) is not None)


def arrays_at(arrays: Mapping[str, Array], claims: Sequence[Claim], steps: int) -> dict[str, Array]:
    """Return one sample as the model takes it after so many of the steps."""
    return given_at(UserInputs({}, {}, [Sample("", dict(arrays))]), claims, steps).samples[0].arrays


def given_at(given: UserInputs, claims: Sequence[Claim], steps: int) -> UserInputs:
    given = given.named_as_after([claim.renames for claim in claims], steps)
    for position in range(steps):
        for name, edit in _edits(claims, position, steps):
            given = _after(given, name, edit)
    for position in reversed(range(steps, len(claims))):
        for name, edit in _edits(claims, position, steps):
            if isinstance(edit, Recoding):
                given = replace(given, samples=[_as_before(sample, name, edit) for sample in given.samples])
    return given


def _edits(claims: Sequence[Claim], position: int, steps: int) -> Iterator[tuple[str, Recoding | Frozen]]:
    """Yield the edits of one step, each with the name that its input has after so many steps."""
    for edited, edit in claims[position].encode.items():
        name = edited
        for claim in claims[position + 1 : steps]:
            name = claim.renames.tensors.get(name, name)
        for claim in reversed(claims[steps:position]):
            name = next((old for old, new in claim.renames.tensors.items() if new == name), name)
        yield name, edit


def _after(given: UserInputs, name: str, edit: Recoding | Frozen) -> UserInputs:
    inputs = {other: options for other, options in given.inputs.items() if other != name}
    samples = [_as_after(sample, name, edit) for sample in given.samples]
    if isinstance(edit, Frozen):
        return replace(given, inputs=inputs, samples=samples)
    if name in given.inputs and (options := _options_after(given.inputs[name], edit)):
        inputs[name] = options
    moved = {f"{name}[{old}]": f"{name}[{new}]" for new, old in enumerate(edit.perm or ())}
    axis_sizes = {moved.get(axis, axis): sizes for axis, sizes in given.axis_sizes.items()}
    return replace(given, axis_sizes=axis_sizes, inputs=inputs, samples=samples)


def _as_after(sample: Sample, name: str, edit: Recoding | Frozen) -> Sample:
    arrays = dict(sample.arrays)
    if isinstance(edit, Frozen):
        arrays.pop(name, None)
    elif name in arrays and not has_new_form(arrays[name], edit) and _can_take(arrays[name], edit):
        arrays[name] = in_new_form(arrays[name], edit)
    return replace(sample, arrays=arrays)


def _as_before(sample: Sample, name: str, edit: Recoding) -> Sample:
    array = sample.arrays.get(name)
    if array is None or not has_new_form(array, edit):
        return sample
    return replace(sample, arrays=sample.arrays | {name: in_old_form(array, edit)})


def _can_take(array: Array, edit: Recoding) -> bool:
    """An array that fits neither form is left as it is, for the search to say what is wrong with it."""
    shape = edit.old_shape
    if array.dtype.kind in "OSU" or (shape is not None and len(shape) != array.ndim):
        return False
    channels = max(len(edit.mean), len(edit.std))
    return channels == 1 or edit.channel_axis is None or array.shape[edit.channel_axis] == channels


def _options_after(options: InputOptions, edit: Recoding) -> InputOptions | None:
    mean, std = np.array(edit.mean), np.array(edit.std)
    if isinstance(options.value, list):
        array = np.array(options.value)
        return InputOptions(value=in_new_form(array, edit).tolist()) if _can_take(array, edit) else options
    if options.value is not None:
        if not is_scaled(edit):
            return options
        return InputOptions(value=nearest(np.array(np.mean(np.array(options.value) * std + mean)), edit.new).item())
    ends = np.sort([np.array(bound) * std + mean for bound in (options.low, options.high)], axis=0)
    low, high = ends[0].max(), ends[1].min()  # one range must serve every channel
    if edit.new.kind in "iu":
        low, high = np.ceil(max(low, np.iinfo(edit.new).min)), min(high, np.iinfo(edit.new).max + 1)
    elif not is_float(edit.new):
        return None
    return InputOptions(low=float(low), high=float(high)) if low < high else None
