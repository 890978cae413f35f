"""Makes tiny models, and asks the installed onnxruntime what they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from onnxmill.core.errors import UnsupportedConversion
from onnxmill.graph.schemas import schema_at, steps_between, versions
from onnxmill.opsets.conversion import convert
from onnxmill.profiles.misfits import data_parameter
from onnxmill.profiles.probing.cases import Case, Data, Fed
from onnxmill.runtimes.evaluation import RANDOM_OPERATORS, Array
from onnxmill.runtimes.isolation import RunFailed, run_once

USUAL_OPSET, USUAL_RANK = 17, 3
PROBED_TYPES = ("float32", "float16", "float64", "int32", "int64", "int8", "uint8", "bool")

_WRITTEN_AT = 20
_SIZES = (2, 3, 2, 2, 3, 4)


@dataclass(frozen=True)
class Specimen:
    model: onnx.ModelProto
    feed: dict[str, Array]
    expected: list[Array]

    @property
    def opset(self) -> int:
        return int(self.model.opset_import[0].version)

    @property
    def rank(self) -> int:
        stored = [len(tensor.dims) for tensor in self.model.graph.initializer]
        return max(*stored, *(array.ndim for array in [*self.feed.values(), *self.expected]), 0)

    def is_matched_by(self, outputs: Sequence[Array]) -> bool:
        """OpenCV has its own ideas of type and of axes of size 1, so only the numbers are compared."""
        if [np.size(output) for output in outputs] != [array.size for array in self.expected]:
            return False
        return self.model.graph.name in RANDOM_OPERATORS or all(
            np.allclose(np.ravel(got).astype(float), want.ravel().astype(float), 5e-3, 5e-3, equal_nan=True)
            for got, want in zip(outputs, self.expected, strict=True)
        )

    def at(self, opset: int) -> "Specimen | None":
        """Return it at another opset, unless it would then be made of other operators."""
        operators = [node.op_type for node in self.model.graph.node]
        if opset < max(versions()[name][0] for name in operators):
            return None
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        if any(steps_between(name, self.opset, opset) for name in operators):
            try:
                convert(converted := ir.from_proto(model), opset, None)
            except UnsupportedConversion:
                return None
            model = ir.to_proto(converted)
        model.opset_import[0].version = opset
        model.ir_version = helper.find_min_ir_version_for(model.opset_import)
        is_same = [node.op_type for node in model.graph.node] == operators
        return replace(self, model=model) if is_same else None


def types_of(case: Case) -> list[str]:
    """Return those that the standard lets the operator's data have, the usual one first."""
    schema = schema_at(case.operator, _opset_of(case))
    allowed = schema.allowed[data_parameter(schema)]
    spelled = {name: f"tensor({ir.DataType.from_numpy(np.dtype(name)).name.lower()})" for name in PROBED_TYPES}
    found = [name for name in PROBED_TYPES if spelled[name] in allowed]
    return sorted(found, key=lambda name: name != "uint8") if "float32" not in found else found


def of_case(
    case: Case,
    dtype: str | None = None,
    rank: int = USUAL_RANK,
    computed: tuple[int, Literal["fed", "from sizes"]] | None = None,
) -> Specimen | None:
    """`computed` names a constant input that is to be computed instead. Returns None if there is no such model."""
    random, element = np.random.default_rng(0), dtype or next(iter(types_of(case)), "float32")
    feed, stored, nodes, names = dict[str, Array](), dict[str, Array](), list[onnx.NodeProto](), list[str]()
    for index, operand in enumerate(each(rank) if callable(each) else each for each in case.inputs):
        names.append(name := "" if operand is None else f"input{index}")
        if operand is None:
            continue
        array = (
            _drawn(operand, operand.dtype or element, rank, random)
            if isinstance(operand, Data)
            else np.asarray(getattr(operand, "array", operand))
        )
        if computed == (index, "from sizes"):
            feed["sized"], stored["rest"] = np.zeros(2, np.float32), np.asarray(array - 2)
            stored["first"] = np.array(0)
            nodes += [
                helper.make_node("Shape", ["sized"], ["sizes"]),
                helper.make_node("Gather", ["sizes", "first"], ["size"]),
            ]
            nodes.append(helper.make_node("Add", ["rest", "size"], [name]))
        else:
            (stored if is_constant(operand) and computed != (index, "fed") else feed)[name] = array
    attributes = {name: value(rank) if callable(value) else value for name, value in case.attributes.items()}
    outputs = [f"output{index}" for index in range(case.outputs)]
    nodes.append(helper.make_node(case.operator, names, outputs, **attributes))
    if not feed:  # a runtime may insist on an input
        nodes[-1].output[0], feed["zero"] = "made", np.zeros(1, np.int64 if case.operator == "Range" else np.float32)
        nodes.append(helper.make_node("Add", ["made", "zero"], outputs[:1]))
    inputs = [_declared(name, array, is_dynamic=name == "sized") for name, array in feed.items()]
    weights = [numpy_helper.from_array(array, name) for name, array in stored.items()]
    graph = helper.make_graph(
        nodes, case.operator, inputs, list(map(helper.make_empty_tensor_value_info, outputs)), weights
    )
    opset = 21 if "block_size" in attributes else _opset_of(case)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    if (expected := _run(model, feed)) is None:
        return None
    for value, array in zip(model.graph.output, expected, strict=True):
        value.CopyFrom(_declared(value.name, array, is_dynamic=False))
    if computed is not None:
        for value in model.graph.output:
            for size in value.type.tensor_type.shape.dim:
                size.Clear()
    specimen = Specimen(model, feed, expected)
    return next(filter(None, map(specimen.at, range(USUAL_OPSET, opset))), specimen)


def of_text(text: str, opset: int = USUAL_OPSET) -> Specimen:
    """Make one of a graph in ONNX text. Each dynamic axis has size 2, and each integer input is 0 or 1."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {text}')
    model.ir_version, random, feed = helper.find_min_ir_version_for(model.opset_import), np.random.default_rng(0), {}
    for value in model.graph.input:
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = tuple(size.dim_value or 2 for size in value.type.tensor_type.shape.dim)
        feed[value.name] = _drawn(Data(shape, *((-2, 2) if dtype.kind == "f" else (0, 2))), dtype.name, 0, random)
    for tensor in model.graph.initializer:  # the text's numbers are not in raw_data, where exporters put them
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    return Specimen(model, feed, _outputs(model, feed))


def is_constant(operand: Any) -> bool:
    return operand.is_constant if isinstance(operand, Data) else not (operand is None or isinstance(operand, Fed))


def _opset_of(case: Case) -> int:
    return 21 if case.operator == "GroupNormalization" else max(_WRITTEN_AT, versions()[case.operator][0])


def _drawn(data: Data, dtype: str, rank: int, random: np.random.Generator) -> Array:
    shape = _SIZES[len(_SIZES) - rank :] if data.shape is None else data.shape
    numbers = random.uniform(max(data.low, 0) if dtype == "uint8" else data.low, data.high, shape)
    if dtype == "bool":
        return np.asarray(numbers > (data.low + data.high) / 2)
    # Quarters, so that some elements are equal, and every type of float holds them all.
    return np.asarray(np.round(numbers * 4) / 4 if data.high - data.low > 2 and "float" in dtype else numbers).astype(
        dtype
    )


def _declared(name: str, array: Array, *, is_dynamic: bool) -> onnx.ValueInfoProto:
    shape = ["n"] * array.ndim if is_dynamic else array.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def _outputs(model: onnx.ModelProto, feed: dict[str, Array]) -> list[Array]:
    return [np.asarray(output) for output in run_once({"model": model.SerializeToString(), "threads": 1}, feed)]


def _run(model: onnx.ModelProto, feed: dict[str, Array]) -> list[Array] | None:
    try:
        return _outputs(model, feed)
    except RunFailed as error:
        if not error.unsupported:
            return None
    try:
        with np.errstate(all="ignore"):
            return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feed)]
    except (RuntimeError, TypeError, ValueError):
        return None
