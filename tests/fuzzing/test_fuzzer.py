"""A seeded minute of the fuzzer, and proof that it sees a fault. `benchmarks/fuzz.py` runs it at length."""

import os

import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.graph.walk import all_nodes
from tests.fuzzing.campaign import Shares, Tally, fuzz

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def total(seeds, shares):
    tally = Tally()
    for each in fuzz(seeds, shares):
        tally.add(each)
    return tally


@pytest.mark.parametrize("first", [0, 100, 200])
def test_no_random_job_goes_wrong(first):
    tally = total(range(first, first + 100), Shares())
    assert list(map(str, tally.findings)) == []
    assert tally.counts["judged"] > 700 and tally.counts["edge trials"] > 1000


def swap_operands(model):
    for node in (node for node in all_nodes(model) if node.op_type in ("Sub", "Concat")):
        first, last = node.inputs[0], node.inputs[-1]
        node.replace_input_with(0, last)
        node.replace_input_with(len(node.inputs) - 1, first)


def declare_ones(model):
    for value in model.graph.outputs:
        value.shape = ir.Shape([1] * len(value.shape))


@pytest.mark.parametrize(
    ("fault", "kind"), [(swap_operands, "wrong"), (declare_ones, "wrong"), (lambda model: os._exit(1), "crash")]
)
def test_a_planted_fault_is_found(fault, kind, monkeypatch):
    monkeypatch.setattr(onnxmill, "extract", lambda model, **options: fault(model))
    findings = total(range(6), Shares(0, 0)).findings
    assert {finding.kind for finding in findings} == {kind}
    assert all(finding.steps[0]["type"] == "extract" for finding in findings)
