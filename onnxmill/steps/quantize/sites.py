"""Decides which activations are quantized, and who reads them in that form.

Runtimes fuse DequantizeLinear, Conv and QuantizeLinear into one integer kernel, and likewise Add and the pools. So a
convolution's output is quantized too, and for all its readers. A product of matrices can give floats, so only its input
is quantized, and only for the layers: a residual connection that reads the same value keeps it whole.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from onnxmill.graph.walk import operator_name
from onnxmill.steps.quantize.calibration import Channels, input_channels
from onnxmill.steps.quantize.layers import Layer
from onnxmill.steps.quantize.ranges import Scaling

_ABSORBED = ("Relu", "Clip")
_FUSED = ("Add", "AveragePool", "Concat", "GlobalAveragePool")
_KEEP_THE_GRID = ("MaxPool",)


@dataclass(eq=False)
class Site:
    channels: Channels
    readers: list[Layer] = field(default_factory=list)
    is_shared: bool = False
    """Every node that reads the value reads it quantized."""
    followers: list[ir.Value] = field(default_factory=list)
    """Values that only select from it, and have its scale."""
    maker: Layer | None = None
    """The convolution into whose weights the smoothing can be folded."""
    scaling: Scaling | None = None
    private: "Site | None" = None
    """A milder form of a shared site: quantized only for its layers, and so free to be smoothed."""

    @property
    def forms(self) -> list["Site"]:
        return [self] if self.private is None else [self, self.private]

    @property
    def value(self) -> ir.Value:
        return self.channels[0]


def find_sites(model: ir.Model, layers: Sequence[Layer], kept: Collection[ir.Node], *, static: bool) -> list[Site]:
    sites: dict[Channels, Site] = {}
    for layer in layers:
        is_usable = layer.node.graph is model.graph if static else layer.kind == "product"
        if is_usable and (channels := input_channels(layer)) is not None:
            sites.setdefault(channels, Site(channels)).readers.append(layer)
    if static:
        _share_between_kernels(model, sites, {layer.node: layer for layer in layers}, kept)
    return list(dict.fromkeys(sites.values()))


def _share_between_kernels(
    model: ir.Model, sites: dict[Channels, Site], layers: dict[ir.Node, Layer], kept: Collection[ir.Node]
) -> None:
    shared: dict[ir.Value | None, Site] = {}
    for node in model.graph:
        name, layer = operator_name(node), layers.get(node)
        is_convolution = layer is not None and layer.kind == "convolution"
        if node in kept or not (is_convolution or (node.inputs and all(value in shared for value in node.inputs))):
            continue
        value = node.outputs[0] if name in _KEEP_THE_GRID else _after_activation(node.outputs[0])
        readers = value.consumers()
        # onnxruntime would quantize the weights of a float layer that lay between two quantized values.
        if value.is_graph_output() or (value, -1) in sites or any(_is_float_layer(r, layers, kept) for r in readers):
            continue
        if name in _KEEP_THE_GRID:
            site = shared[value] = shared[node.inputs[0]]
            site.followers.append(value)
            site.readers += sites[value, 1].readers if (value, 1) in sites else []
            sites[value, 1] = site
        elif is_convolution or (name in _FUSED and ((value, 1) in sites or _leads_to_a_kernel(readers))):
            site = shared[value] = sites.setdefault((value, 1), Site((value, 1)))
            site.is_shared = True
            last = value.producer()
            is_linear = last is node or (last is not None and last.op_type == "Relu")
            if is_convolution and is_linear and len(value.uses()) == len(site.readers):
                site.maker = layer


def _after_activation(value: ir.Value) -> ir.Value:
    readers = value.consumers()
    is_absorbed = len(readers) == 1 and operator_name(readers[0]) in _ABSORBED and readers[0].graph is value.graph
    return readers[0].outputs[0] if is_absorbed and not value.is_graph_output() else value


def _is_float_layer(node: ir.Node, layers: Mapping[ir.Node, Layer], kept: Collection[ir.Node]) -> bool:
    is_quantized = node in layers and layers[node].activation is not None
    return node in kept or (node.op_type in ("Conv", "Gemm", "MatMul") and not is_quantized)


def _leads_to_a_kernel(readers: Sequence[ir.Node]) -> bool:
    return any(operator_name(node) in ("Add", "Concat", *_KEEP_THE_GRID) for node in readers)
