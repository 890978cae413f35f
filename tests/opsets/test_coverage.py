"""The adapters and the reviewed steps against the schemas of the installed onnx."""

import subprocess
import sys

from onnxmill.graph.schemas import schema_at, versions
from onnxmill.opsets.adapters import all_adapters
from onnxmill.opsets.conversion import LOWEST_TARGET
from onnxmill.opsets.reviewed import HARMLESS, is_reviewed
from tests.opsets.support_table import PAGE, current_page

STEPS = {(op_type, version) for op_type, each in versions().items() for version in each}
ADAPTED = {(op_type, version) for op_type, version, _ in all_adapters()}


def is_crossed(op_type, version):
    return version > LOWEST_TARGET or version != versions()[op_type][0]


def test_every_step_is_adapted_or_reviewed():
    assert sorted(step for step in STEPS if is_crossed(*step) and not is_reviewed(*step)) == []


def test_every_entry_is_a_real_step_and_is_listed_once():
    assert sorted((HARMLESS | ADAPTED) - STEPS) == []
    assert sorted(HARMLESS & ADAPTED) == []


def signature(op_type, opset):
    schema = schema_at(op_type, opset)
    formals = [[formal.option for formal in each] for each in (schema.onnx.inputs, schema.onnx.outputs)]
    return schema.defaults, formals, schema.onnx.deprecated


def test_a_harmless_step_keeps_its_attributes_defaults_and_inputs():
    changed = {step for step in HARMLESS if signature(*step) != signature(step[0], step[1] - 1)}
    # The first two only add options, at opsets that are never crossed downwards. Loading handles sparse constants.
    assert changed == {("AveragePool", 7), ("MaxPool", 8), ("Constant", 11)}


def test_the_support_table_is_current():
    assert PAGE.read_text() == current_page(), "run `python -m tests.opsets.support_table`"


def test_the_adapters_do_not_depend_on_what_else_was_imported():
    """A worker imports every module before its first job, and a script only those that it needs."""
    listing = "from onnxmill.opsets.adapters import all_adapters as found; "
    listing += "print(sorted((*crossing, adapter.__name__) for crossing, adapter in found().items()))"
    first = "from onnxmill.decompose import operators; operators._load(); "
    alone, after = (subprocess.check_output([sys.executable, "-c", start + listing]) for start in ("", first))
    assert alone == after
