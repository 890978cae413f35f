"""Plans, declares and words the new type and layout of an input or an output."""

from collections.abc import Sequence

import onnx_ir as ir

from onnxmill.core.claims import Recoding
from onnxmill.core.errors import InvalidPipeline
from onnxmill.core.tensor_options import TensorForm
from onnxmill.graph.channels import find_channels
from onnxmill.graph.dtypes import DTYPES_BY_NAME, dtype_name
from onnxmill.graph.editor import Editor
from onnxmill.graph.walk import default_opset

_FIRST_OPSET_WITH_BROADCASTING = 7
_FIRST_OPSET_WITH_BFLOAT16 = 13


def plan_form(
    editor: Editor,
    value: ir.Value,
    form: TensorForm,
    warnings: list[str],
    *,
    needs_channels: bool = False,
    channels: int | None = None,
) -> Recoding:
    name = value.name or ""
    if not isinstance(value.type, ir.TensorType) or not _is_plain(value.type.dtype):
        raise InvalidPipeline(f"{name!r} is not a tensor of plain numbers, so its form cannot be changed.")
    if value.is_graph_input() and value.is_graph_output():
        raise InvalidPipeline(f"{name!r} is both an input and an output, and one name cannot stand for two forms.")
    old, new = value.type.dtype, DTYPES_BY_NAME[form.dtype] if form.dtype else value.type.dtype
    is_bfloat = ir.DataType.BFLOAT16 in (old, new)
    need_opset(editor.model, _FIRST_OPSET_WITH_BFLOAT16 if is_bfloat else _FIRST_OPSET_WITH_BROADCASTING, name)
    shape = None if value.shape is None else [_size(size) for size in value.shape]
    axis = perm = None
    if form.layout or needs_channels:
        if shape is None:
            raise InvalidPipeline(f"The rank of {name!r} is not known, so neither is the axis of its channels.")
        axis, perm = find_channels(value, shape, form.layout, form.model_layout, channels)
        if form.layout and perm is None:
            warnings.append(f"{name!r} has the layout {form.layout} already. If it has not, give its model_layout.")
    inner = editor.value_names.fresh(f"{name}/as_{dtype_name(old)}")
    return Recoding(old=old.numpy(), new=new.numpy(), old_shape=shape, perm=perm, channel_axis=axis, inner=inner)


def need_opset(model: ir.Model, least: int, name: str) -> None:
    """A model of scikit-learn's may not import the default domain yet."""
    if (opset := default_opset(model)) is None:
        model.opset_imports[""] = least
    elif opset < least:
        raise InvalidPipeline(
            f"This edit of {name!r} needs opset {least}, and the model is at {opset}. Put a `convert_opset` step first."
        )


def declare_form(new: ir.Value, old: ir.Value, recoding: Recoding) -> None:
    denotation = None if old.type is None else old.type.denotation
    new.type, new.shape = ir.TensorType(ir.DataType.from_numpy(recoding.new), denotation=denotation), old.shape
    if old.shape is not None and recoding.perm:
        denotations = [old.shape.get_denotation(axis) for axis in recoding.perm]
        new.shape = ir.Shape([old.shape[axis] for axis in recoding.perm], denotations=denotations)


def describe_form(value: ir.Value) -> str:
    sizes: Sequence[object] = (
        [] if value.shape is None else ["?" if _size(s) is None else _size(s) for s in value.shape]
    )
    shape = "" if value.shape is None else f" [{', '.join(map(str, sizes))}]"
    return f"{dtype_name(value.dtype) if value.dtype else 'an unknown type'}{shape}"


def _size(size: int | ir.SymbolicDim) -> int | str | None:
    return (size if size >= 0 else None) if isinstance(size, int) else size.value


def _is_plain(dtype: ir.DataType) -> bool:
    return dtype is ir.DataType.BFLOAT16 or (dtype.numpy().isbuiltin == 1 and dtype.numpy().kind in "biuf")
