"""Builds a copy of a model in which the chosen weights and activations are quantized."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from onnxmill.graph.editor import Editor
from onnxmill.graph.origin import Origin
from onnxmill.graph.pruning import detach, remove_unused
from onnxmill.steps.narrowing.workspace import Twin
from onnxmill.steps.quantize.layers import Floats, Layer, Weight
from onnxmill.steps.quantize.sites import Site
from onnxmill.steps.quantize.storage import StoredWeight

_ORIGIN = Origin("quantize")
_ROW_LEVELS = 127
_SMALLEST_PEAK = 1e-30
_FIRST_OPSET_WITH_AXES_INPUT = 18


class ActivationType(NamedTuple):
    dtype: np.dtype[Any]
    is_dynamic: bool

    def grid(self, site: Site) -> tuple[np.float32, np.integer]:
        """Return the scale and the zero point that span the site's range."""
        limits = np.iinfo(self.dtype)
        low, high = (0.0, 0.0) if site.scaling is None else (site.scaling.low, site.scaling.high)
        if limits.min < 0:
            return np.float32(max(high, -low) / limits.max or 1), self.dtype.type(0)
        scale = (high - low) / limits.max or 1
        return np.float32(scale), self.dtype.type(round(-low / scale))


class _Operands(NamedTuple):
    integers: ir.Value
    scales: ir.Value
    zeros: ir.Value


class _Quantized(NamedTuple):
    """An activation as a layer reads it."""

    value: ir.Value
    scale: np.float32
    row_peaks: ir.Value | None = None


class QuantizedCopy:
    """`ranks` has that of the indices of each lookup, where it is known."""

    def __init__(
        self,
        source: ir.Model,
        weights: Mapping[Weight, StoredWeight],
        sites: Collection[Site],
        activations: ActivationType,
        ranks: Mapping[Layer, int],
    ) -> None:
        self._source, self._twin = source, Twin.of(source)
        self.model, self._editor = self._twin.model, Editor(self._twin.model)
        self._activations, self._ranks = activations, ranks
        self._stored = {layer: stored for weight, stored in weights.items() for layer in weight.layers}
        self._homes = {stored: self._home(weight) for weight, stored in weights.items()}
        self._inputs: dict[Layer, _Quantized] = {}
        self._folded: dict[Layer, Floats] = {}
        self._operands: dict[StoredWeight, _Operands] = {}
        self._maybe_unused: list[ir.Value] = []
        for site in sites:
            self._quantize_activation(site)
        for layer, stored in self._stored.items():
            self._quantize_layer(layer, stored)
        remove_unused(self._maybe_unused)
        self.integer_layers = len(self._inputs)

    def _home(self, weight: Weight) -> ir.Graph:
        first, *others = {self._twin.nodes[layer.node].graph for layer in weight.layers}
        return self.model.graph if others or first is None else first

    def _op(self, anchor: ir.Node, op_type: str, inputs: list[ir.Value], name: str, **attributes: Any) -> ir.Value:
        """Add a node before the anchor. It has no name of its own, since in a small model names weigh."""
        output, (domain, _, op_type) = ir.Value(name=self._editor.value_names.fresh(name)), op_type.rpartition(".")
        given = {key: value for key, value in attributes.items() if value is not None}
        graph = anchor.graph or self.model.graph
        graph.insert_before(anchor, node := ir.node(op_type, inputs, given, domain=domain, outputs=[output]))
        node.name = None
        return output

    def _constant(self, array: npt.ArrayLike, name: str) -> ir.Value:
        return self._editor.constant(self.model.graph, np.asarray(array), name, _ORIGIN)

    def _quantize_activation(self, site: Site) -> None:
        readers = [layer for layer in site.readers if layer in self._stored]
        smoothing = None if site.scaling is None else site.scaling.smoothing
        value, nodes = self._twin.values[site.value], [self._twin.nodes[layer.node] for layer in readers]
        if site.is_shared and smoothing is None:
            for each in (value, *(self._twin.values[follower] for follower in site.followers)):
                self._through_integers(each, [node for node in each.consumers() if node.graph is each.graph], site)
            self._inputs |= {
                layer: _Quantized(node.inputs[0] or value, self._activations.grid(site)[0])
                for layer, node in zip(readers, nodes, strict=True)
            }
            return
        for graph in dict.fromkeys(node.graph for node in nodes):
            own = [(layer, node) for layer, node in zip(readers, nodes, strict=True) if node.graph is graph]
            smoothed = (
                value if smoothing is None else self._smoothed(value, site, smoothing, _first([n for _, n in own]))
            )
            if self._activations.is_dynamic:
                quantized = self._by_row(smoothed, _first([node for _, node in own]))
            else:
                for _, node in own:
                    node.replace_input_with(0, smoothed)
                quantized = self._through_integers(smoothed, [node for _, node in own], site)
            self._inputs |= {layer: quantized for layer, _ in own}

    def _smoothed(self, value: ir.Value, site: Site, smoothing: Floats, anchor: ir.Node) -> ir.Value:
        if site.maker is None or site.maker not in self._stored:
            shape = [-1] + [1] * (len(site.readers[0].shape) - 2)
            factors = self._constant((1 / smoothing).reshape(shape), f"{value.name}_factors")
            return self._op(anchor, "Mul", [value, factors], f"{value.name}_smooth")
        self._folded[site.maker] = smoothing
        for scaled in dict.fromkeys([self._twin.nodes[site.maker.node].outputs[0], value]):
            scaled.name = self._editor.value_names.fresh(f"{scaled.name}_smooth")  # its contents are not the old ones
        return value

    def _through_integers(self, value: ir.Value, readers: list[ir.Node], site: Site) -> _Quantized:
        scale, zero = self._activations.grid(site)
        if not readers:
            return _Quantized(value, scale)
        anchor, grid = _first(readers), [self._constant(scale, f"{value.name}_s"), self._constant(zero, "zero")]
        integers = self._op(anchor, "QuantizeLinear", [value, *grid], f"{value.name}_q")
        restored = self._op(anchor, "DequantizeLinear", [integers, *grid], f"{value.name}_dq")
        for node in readers:
            for index in [index for index, each in enumerate(node.inputs) if each is value]:
                node.replace_input_with(index, restored)
        return _Quantized(restored, scale)

    def _by_row(self, value: ir.Value, anchor: ir.Node) -> _Quantized:
        """DynamicQuantizeLinear has one scale for a whole tensor, which one large token spoils for all the others."""
        name, scale = value.name, np.float32(1 / _ROW_LEVELS)
        sizes = self._op(anchor, "Abs", [value], f"{name}_abs")
        if self.model.opset_imports[""] < _FIRST_OPSET_WITH_AXES_INPUT:
            peaks = self._op(anchor, "ReduceMax", [sizes], f"{name}_max", axes=[-1])
        else:
            peaks = self._op(anchor, "ReduceMax", [sizes, self._constant([-1], "last_axis")], f"{name}_max")
        peaks = self._op(anchor, "Max", [peaks, self._constant(np.float32(_SMALLEST_PEAK), "tiny")], f"{name}_peak")
        unit = self._op(anchor, "Div", [value, peaks], f"{name}_unit")
        grid = [self._constant(scale, "row_scale"), self._row_zero()]
        return _Quantized(self._op(anchor, "QuantizeLinear", [unit, *grid], f"{name}_q"), scale, peaks)

    def _row_zero(self) -> ir.Value:
        return self._constant(self._activations.dtype.type(128 if self._activations.dtype.kind == "u" else 0), "zero")

    def _quantize_layer(self, layer: Layer, stored: StoredWeight) -> None:
        node = self._twin.nodes[layer.node]
        self._maybe_unused += filter(None, node.inputs)
        operands, given = self._operands_of(layer, stored), self._inputs.get(layer)
        if layer in self._ranks:
            self._replace(node, self._lookup(layer, node, stored, operands))
        elif given is not None and given.row_peaks is not None:
            self._replace(node, self._integer_product(node, stored, operands, given.value, given.row_peaks))
        elif stored.arrangement == "nbits":
            self._replace(node, self._matmul_nbits(layer, node, stored, operands))
        else:
            node.replace_input_with(layer.position, self._dequantized(layer, node, stored, operands))
            self._correct_bias(layer, node, stored, given)

    def _operands_of(self, layer: Layer, stored: StoredWeight) -> _Operands:
        if stored not in self._operands:
            name, scales = layer.stored.name, stored.scales
            if layer in self._folded:
                scales = ir.Tensor(stored.column_scales / self._folded[layer])
            parts = {"q": stored.integers, "s": scales, "z": stored.zeros}
            values = [self._editor.store(self._homes[stored], parts[part], f"{name}_{part}", _ORIGIN) for part in parts]
            self._operands[stored] = _Operands(*values)
            self._maybe_unused += values
        return self._operands[stored]

    def _in_type(self, value: ir.Value, given: ir.DataType, layer: Layer, node: ir.Node) -> ir.Value:
        dtype = layer.tensor.dtype
        return value if given == dtype else self._op(node, "Cast", [value], f"{value.name}_f", to=dtype)

    def _dequantized(self, layer: Layer, node: ir.Node, stored: StoredWeight, operands: _Operands) -> ir.Value:
        name, block, is_columns = f"{layer.stored.name}_dq", stored.grid.block, stored.arrangement == "columns"
        axis = layer.axis if stored.arrangement == "native" else int(is_columns == (block is None))
        # onnxruntime fails to load a DequantizeLinear and MatMul whose weights are those of an outer graph.
        place = node if node.graph is self._homes[stored] else self._homes[stored][0]
        inputs = [operands.integers, self._in_type(operands.scales, stored.scales.dtype, layer, place), operands.zeros]
        inputs = inputs[:2] if block and stored.grid.zero == 0 else inputs
        value = self._op(place, "DequantizeLinear", inputs, name, axis=axis, block_size=block)
        if layer.kind == "product":
            node.attributes.pop("transB", None)
        if layer.kind == "product" or stored.arrangement == "native":
            return value
        if is_columns:
            value = self._op(node, "Transpose", [value], name)
        if stored.smoothing is not None:
            value = self._op(node, "Mul", [value, self._constant(1 / stored.smoothing, f"{name}_factors")], name)
        order = [layer.axis, *(axis for axis in range(len(layer.shape)) if axis != layer.axis)]
        if len(order) > 2:
            value = self._op(node, "Reshape", [value, self._constant([layer.shape[a] for a in order], "shape")], name)
        return self._op(node, "Transpose", [value], name, perm=np.argsort(order).tolist()) if layer.axis else value

    def _correct_bias(self, layer: Layer, node: ir.Node, stored: StoredWeight, given: _Quantized | None) -> None:
        """Put back what rounding took from the mean output. A fused kernel adds the bias as an integer."""
        if (bias := layer.bias(self._source)) is None or not (bias.any() or stored.drift.any()):
            return
        name, folded = f"{layer.stored.name}_b", self._folded.get(layer, np.float32(1))
        bias = (bias + stored.drift) / folded
        if given is None or self._activations.dtype.kind == "i":  # TensorRT wants a float
            value = self._constant(bias.astype(layer.tensor.dtype.numpy()), name)
        else:
            scales = given.scale * (stored.column_scales / folded)
            integers = np.clip(np.rint(bias / scales.astype(np.float64)), -(2**31), 2**31 - 1).astype(np.int32)
            inputs = [self._constant(integers, f"{name}q"), self._constant(scales, f"{name}s")]
            value = self._op(node, "DequantizeLinear", inputs, name, axis=0)
        node.resize_inputs(3)
        node.replace_input_with(2, value)

    def _integer_product(
        self, node: ir.Node, stored: StoredWeight, operands: _Operands, rows: ir.Value, peaks: ir.Value
    ) -> ir.Value:
        name = node.outputs[0].name
        zero = self._constant(stored.zeros.dtype.numpy().type(stored.grid.zero), "zero")
        sums = self._op(node, "MatMulInteger", [rows, operands.integers, self._row_zero(), zero], f"{name}_sums")
        value = self._op(node, "Cast", [sums], f"{name}_float", to=ir.DataType.FLOAT)
        scales = self._constant(stored.column_scales / np.float32(_ROW_LEVELS), f"{name}_scales")
        value = self._op(node, "Mul", [value, scales], f"{name}_unit")
        return self._rest_of_gemm(node, self._op(node, "Mul", [value, peaks], f"{name}_product"))

    def _matmul_nbits(self, layer: Layer, node: ir.Node, stored: StoredWeight, operands: _Operands) -> ir.Value:
        self.model.opset_imports.setdefault("com.microsoft", 1)
        scales = self._in_type(operands.scales, stored.scales.dtype, layer, node)
        sizes = {"K": layer.shape[1 - layer.axis], "N": layer.shape[layer.axis]}
        value = self._op(
            node,
            "com.microsoft.MatMulNBits",
            [*filter(None, node.inputs[:1]), operands.integers, scales, operands.zeros],
            f"{node.outputs[0].name}_product",
            bits=stored.grid.bits,
            block_size=stored.grid.block,
            accuracy_level=4,
            **sizes,
        )
        return self._rest_of_gemm(node, value, layer.tensor.dtype)

    def _rest_of_gemm(self, node: ir.Node, product: ir.Value, dtype: ir.DataType = ir.DataType.FLOAT) -> ir.Value:
        def times(value: ir.Value, factor: str) -> ir.Value:
            if (number := node.attributes.get_float(factor, 1.0)) == 1:
                return value
            constant = self._constant(np.array(number, dtype.numpy()), factor)
            return self._op(node, "Mul", [value, constant], f"{value.name}_{factor}")

        product = times(product, "alpha")
        if len(node.inputs) < 3 or (addend := node.inputs[2]) is None:
            return product
        return self._op(node, "Add", [product, times(addend, "beta")], f"{product.name}_biased")

    def _lookup(self, layer: Layer, node: ir.Node, stored: StoredWeight, operands: _Operands) -> ir.Value:
        """Gather the integers, and dequantize only those rows."""
        name, rank, width = f"{node.outputs[0].name}_rows", self._ranks[layer], layer.shape[1]
        indices, dtype, block = [*filter(None, node.inputs[1:])], layer.tensor.dtype, stored.grid.block

        def rows_of(table: ir.Value) -> ir.Value:
            if stored.arrangement != "columns" or (table.shape is not None and len(table.shape) == 1):
                return self._op(node, "Gather", [table, *indices], name)
            columns = self._op(node, "Gather", [table, *indices], name, axis=1)
            return self._op(node, "Transpose", [columns], name, perm=[*range(1, rank + 1), 0])

        def shaped(value: ir.Value, *sizes: int) -> ir.Value:
            return self._op(node, "Reshape", [value, self._constant([0] * rank + list(sizes), "shape")], name)

        if stored.arrangement == "packed rows":
            nibbles = np.stack([np.arange(256) % 16, np.arange(256) // 16], axis=1).astype(dtype.numpy())
            codes = self._op(node, "Cast", [rows_of(operands.integers)], name, to=ir.DataType.INT32)
            value = self._op(node, "Gather", [self._constant(nibbles, "nibbles"), codes], name)
        else:
            value = self._op(node, "Cast", [rows_of(operands.integers)], name, to=dtype)
        scales = self._in_type(rows_of(operands.scales), stored.scales.dtype, layer, node)
        if block is None:
            zeros, scales = self._constant(np.array(stored.grid.zero, dtype.numpy()), "zero"), shaped(scales, 1)
        else:
            zeros = shaped(self._op(node, "Cast", [rows_of(operands.zeros)], name, to=dtype), width // block, 1)
            value, scales = shaped(value, width // block, block), shaped(scales, width // block, 1)
        value = self._op(node, "Mul", [self._op(node, "Sub", [value, zeros], name), scales], name)
        if stored.smoothing is not None:
            value = self._op(node, "Mul", [value, self._constant(1 / stored.smoothing, f"{name}_factors")], name)
        return value if block is None else shaped(value, width)

    def _replace(self, node: ir.Node, new: ir.Value) -> None:
        old = node.outputs[0]
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        new.name, new.type, new.shape, new.doc_string = old.name, old.type, old.shape, old.doc_string
        new.metadata_props.update(old.metadata_props)
        if (maker := new.producer()) is not None:
            maker.name = node.name
        detach(node)


def _first(nodes: list[ir.Node]) -> ir.Node:
    """Of nodes in one graph."""
    wanted = set(nodes)
    return nodes[0] if len(wanted) == 1 else next(node for node in nodes[0].graph or () if node in wanted)
