"""Every decomposition of a standard operator is tried by itself, on each of the probe's uses of that operator."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.decompose.operators import ways_to_build
from onnxmill.decompose.table import DECOMPOSITIONS
from onnxmill.graph.schemas import Operator
from onnxmill.profiles.probing.cases import CASES, Fed, X, case, i64, w, x
from onnxmill.profiles.probing.specimens import of_case
from onnxmill.steps.target import fitter
from tests.support.models import assert_valid, run_model

FLAGS = Fed(np.array([True, False, True, False]))
MORE = [
    case("Max", X, np.float32(0.5)),
    case("Min", X, X, X),
    case("Max", X, X, X),
    case("Min", np.float32([0.5]), X),
    case("Clip", X, np.float32(0), np.float32(2)),
    *(case("Pow", Fed(np.float32([0.1, 3])), np.float32(exponent)) for exponent in (3, 0.5, -2)),
    case("Equal", Fed(i64(1, 2, 3)), i64(2)),
    case("Cast", FLAGS, to=1),
    case("Where", FLAGS, np.float32([[1]]), np.float32(-np.inf)),
    case("MatMul", x(4), x(2, 4, 3)),
    case("MatMul", x(2, 4), w(4, 3)),
    case("ReduceMean", x(2, 3, 4, 5), i64(-1, 2), keepdims=0),
    case("ReduceMax", x(2, 3, 4), i64(2)),
    case("Slice", x(2, 5), i64(-1), i64(-99), i64(1), i64(-1)),
    case("Gather", x(2, 5), np.int64(-1), axis=1),
    case("GatherND", x(2, 3, 4), Fed(i64([-1, -2], [0, 1]))),
    case("Split", x(2, 5), axis=1, num_outputs=2, outputs=2),
    case("Erf", Fed(np.float32([0, 1e-8, -1e-3, 0.5, 2, -3.9, 1e4]))),
    case("Elu", Fed(np.float32([0, -1e-8, -1e4, 1e4]))),
    case("Softplus", Fed(np.float32([0, -1e4, 1e4]))),
    case("LpNormalization", Fed(np.float32([[0, 0], [1e-30, 0], [3, 4]]))),
]
ways_to_build(Operator("", "Relu"))
WAYS = [
    pytest.param(operator.name, way, id=f"{operator.name}-{way.name}")
    for operator, ways in DECOMPOSITIONS.items()
    for way in ways
    if not operator.domain and "decompose" in way.build.__module__
    if operator.name not in ("Constant", "Identity", "Dropout", "Size", "SimplifiedLayerNormalization")
]


def uses(operator):
    for plain in (each for each in CASES + MORE if each.operator == operator):
        yield from (plain, *plain.others)
        for name, values in plain.values.items():
            for value, *inputs in (each if isinstance(each, tuple) else [each] for each in values):
                yield replace(plain, inputs=inputs or plain.inputs, attributes={**plain.attributes, name: value})


@pytest.mark.parametrize(("operator", "way"), WAYS)
def test_a_decomposition_keeps_the_values(operator, way, monkeypatch):
    """Only the source's own node counts as a misfit, since some ways use its operator again in another form."""
    misfit = fitter.Misfit("operator", "is under test")
    monkeypatch.setattr(fitter.Fitter, "_ways", lambda self, node, misfit: [way])
    monkeypatch.setattr(fitter.NodeCheck, "misfit", lambda self, node: misfit if node.name == "tested" else None)
    rebuilt = 0
    for specimen in filter(None, map(of_case, uses(operator))):
        model = ir.from_proto(specimen.model)
        next(node for node in model.graph if node.op_type == operator).name = "tested"
        try:
            onnxmill.target(model, profile={"forbid_ops": [operator]})
        except onnxmill.Error:
            continue
        rebuilt += 1
        assert_valid(model)
        for got, want in zip(run_model(model, specimen.feed), specimen.expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-6, strict=True)
    assert rebuilt
