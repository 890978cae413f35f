"""A short run of the fault harness. `python -m benchmarks.faults` is the long one."""

from types import SimpleNamespace

import pytest

from tests.faults.harness import run_faults
from tests.faults.marked_models import SMALL, flaw_in, gives_outputs_of, marked_model
from tests.faults.traffic import flaw_in_set
from tests.support.servers import go_without


@pytest.mark.timeout(600)
@pytest.mark.parametrize("local", [False, True], ids=["servers", "local"])
def test_no_fault_loses_or_spoils_a_job(tmp_path, local):
    findings = run_faults(tmp_path, local=local, seed=1, every_stage=False)
    assert (findings.breaches, findings.timeouts) == ([], [])
    assert findings.outcomes["succeeded"] > findings.faults.total() and findings.reads
    if "fill_scratch" not in findings.faults:
        go_without("The other faults did no harm, but only root can mount a scratch disk to fill.")


def test_a_reader_can_tell_missing_and_foreign_weights():
    one, other = marked_model(1), marked_model(2)
    flaws = [flaw_in(one["model.onnx"], files.get) for files in (one, other, {})]
    assert flaws == [None, "has another model's weights", "has no weights"]


def test_a_reader_can_tell_a_half_published_set():
    one, other = (marked_model(seed, external=False)["model.onnx"] for seed in (1, 2))
    stores = [SimpleNamespace(get={"o/m.a.onnx": one, "o/m.b.onnx": b}.get) for b in (one, other, None)]
    assert [flaw_in_set(store, "o/m.onnx", one) for store in stores] == [
        None,
        "lies beside another model's variant, o/m.b.onnx",
        "lacks its variant o/m.b.onnx",
    ]


def test_the_audit_can_tell_another_models_outputs():
    one, other = marked_model(1), marked_model(2)
    assert [gives_outputs_of(one["model.onnx"], files.get, 1, SMALL) for files in (one, other)] == [True, False]
