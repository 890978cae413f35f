"""Resize and Upsample. A form that the target lacks is spelled out by `resampling`."""

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from onnxmill.decompose.building import NodeView, Ops, Refusal, Replacement
from onnxmill.opsets.crossings import down, up
from onnxmill.opsets.resampling import resample, scales_and_sizes

_MAPPING = "coordinate_transformation_mode"
_ADDED_AT_11 = (_MAPPING, "cubic_coeff_a", "exclude_outside", "extrapolation_value", "nearest_mode")


@up(7, "Upsample")
def upsample_scales_as_list(node: NodeView, op: Ops) -> None:
    node.set(scales=[1.0, 1.0, node["height_scale"], node["width_scale"]], mode=node["mode"].removeprefix("bi"))
    node.drop("height_scale", "width_scale")


@up(9, "Upsample")
def upsample_scales_as_input(node: NodeView, op: Ops) -> None:
    node.set_input(1, op.constant(node["scales"], DataType.FLOAT))
    node.drop("scales")


@up(10, "Upsample")
def upsample_as_resize(node: NodeView, op: Ops) -> Replacement:
    attributes = {"mode": node["mode"].removeprefix("bi"), "nearest_mode": "floor", _MAPPING: "asymmetric"}
    if node.target == 10:
        return op.node("Resize", node.inputs, {"mode": attributes["mode"]}, opset=10)
    return op.Resize(node.input(0), None, node.input(1), **attributes)


@down(10, "Resize")
def resize_as_upsample(node: NodeView, op: Ops) -> Replacement:
    scales = op.contents(node.input(1))
    if scales is not None and scales.min() >= 1:
        return op.node("Upsample", node.inputs, node.ir.attributes, opset=9)
    return resample(node, op)


@up(11, "Resize")
def resize_with_old_mapping(node: NodeView, op: Ops) -> Replacement:
    """At 10, onnxruntime's nearest mode rounds down along an axis that grows, and up along one that shrinks."""
    data, scales = node.inputs

    def resized(value: ir.Value, factors: ir.Value, rounding: str | None) -> ir.Value:
        return op.again(value, _nothing(op), factors, nearest_mode=rounding, **{_MAPPING: "asymmetric"})[0]

    if node["mode"] != "nearest":
        return resized(data, scales, None)
    known = op.contents(scales)
    if known is None or known.min() < 1 < known.max():
        return resample(node, op)  # of two Resizes, onnxruntime would skip one that happens to keep the shape
    return resized(data, scales, "floor" if known.min() >= 1 else "ceil")


@down(11, "Resize")
def resize_in_old_mapping(node: NodeView, op: Ops) -> Replacement:
    scales, _ = scales_and_sizes(node, op)
    if scales is None or node[_MAPPING] != "asymmetric" or not _rounds_as_before(node, op.contents(scales)):
        return resample(node, op)
    node.set_inputs(node.input(), scales)
    node.drop(*_ADDED_AT_11)
    return None


def _rounds_as_before(node: NodeView, scales: np.ndarray | None) -> bool:
    if node["mode"] != "nearest":
        return bool(node["mode"] == "linear")
    if scales is None:
        return False
    return bool(
        scales.min() >= 1 if node["nearest_mode"] == "floor" else node["nearest_mode"] == "ceil" and scales.max() <= 1
    )


@up(13, "Resize")
def resize_with_optional_inputs(node: NodeView, op: Ops) -> Replacement:
    if node[_MAPPING] == "tf_half_pixel_for_nn":
        return resample(node, op)
    region = node.optional(1) if node[_MAPPING] == "tf_crop_and_resize" else None
    node.set_inputs(node.input(), region, *scales_and_sizes(node, op))
    return None


@down(13, "Resize")
def resize_with_empty_inputs(node: NodeView, op: Ops) -> None:
    node.set_inputs(node.input(), node.optional(1) or _nothing(op), node.optional(2) or _nothing(op), node.optional(3))


@down(18, "Resize")
def resize_over_all_axes(node: NodeView, op: Ops) -> Replacement:
    data, (scales, sizes) = node.input(), scales_and_sizes(node, op)
    keeps_aspect = sizes is not None and not node.is_default("keep_aspect_ratio_policy")
    if keeps_aspect or (node["antialias"] and node["mode"] != "nearest"):
        return resample(node, op)
    if node["axes"] is not None:
        rank, axes = op.rank(data), [op.axis(axis, data) for axis in node["axes"]]
        region = node.optional(1) if node[_MAPPING] == "tf_crop_and_resize" else None
        node.set_inputs(
            data,
            region and op.ScatterElements(np.repeat([0, 1], rank), axes + [axis + rank for axis in axes], region),
            scales and op.ScatterElements(np.ones(rank), axes, scales),
            sizes and op.ScatterElements(op.Shape(data), axes, sizes),
        )
    node.drop("antialias", "axes", "keep_aspect_ratio_policy")
    return None


@down(19, "Resize")
def resize_without_symmetric_mapping(node: NodeView, op: Ops) -> Replacement:
    if node[_MAPPING] != "half_pixel_symmetric":
        return None
    is_stretched = scales_and_sizes(node, op)[1] is not None and node.is_default("keep_aspect_ratio_policy")
    if not is_stretched or node["mode"] == "nearest":  # there, the two mappings' roundings would pick other pixels
        return resample(node, op)
    node.drop(_MAPPING)  # it only makes up for a size that was rounded
    return None


def _nothing(op: Ops) -> ir.Value:
    return op.constant([], DataType.FLOAT)


@up(16, "RoiAlign")
def roi_align_without_shift(node: NodeView, op: Ops) -> None:
    node.set(**{_MAPPING: "output_half_pixel"})


@down(16, "RoiAlign")
def roi_align_with_shifted_regions(node: NodeView, op: Ops) -> None:
    if node[_MAPPING] == "half_pixel":
        regions, scale = op.contents(node.input(1)), node["spatial_scale"]
        if regions is None or ((regions[:, 2:] - regions[:, :2]) * scale < 1).any():
            raise Refusal("it uses half_pixel, and the older operator widens any region of less than a pixel")
        node.set_input(1, op.Sub(node.input(1), 0.5 / scale))
    node.drop(_MAPPING)
