"""A seeded share of the sweep. `python -m benchmarks.sweep` runs all of it."""

import itertools
import random

import pytest

import onnxmill
from onnxmill.opsets import conversion
from onnxmill.opsets.adapters import all_adapters
from onnxmill.opsets.converter import Converter
from onnxmill.opsets.crossings import RETIRED, WORKAROUNDS
from onnxmill.rules.catalog import load_pack
from onnxmill.rules.spec import PACKS
from tests.sweep import harness
from tests.sweep.adapter_cases import GROUPS
from tests.sweep.rule_cases import FIRING, RULES

CASES_OF_EACH_FAMILY = 3
FAMILIES = {**GROUPS, "rules": RULES}


@pytest.mark.parametrize("group", FAMILIES)
def test_results_give_what_their_sources_do(group):
    faults, idle = {}, []
    for family in FAMILIES[group]:
        cases = random.Random(0).sample(family, min(len(family), CASES_OF_EACH_FAMILY))
        findings = {str(case): harness.sweep(case, share=0.1, fixed_sizes=2) for case in cases}
        faults |= {case: found.faults for case, found in findings.items() if found.faults}
        idle += [] if any(found.counts["comparisons"] for found in findings.values()) else [str(cases[0])]
    assert faults == {}
    assert idle == []


def test_no_adapter_is_left_out(monkeypatch):
    applied, apply = set(), Converter._apply

    def record(converter, adapter, node, *others):
        made = apply(converter, adapter, node, *others)
        applied.add((node.op_type, adapter))
        return made

    monkeypatch.setattr(Converter, "_apply", record)
    monkeypatch.setattr(conversion, "plan_edits", lambda *arguments: None)  # so that every adapter passes there
    missing = {(crossing.op_type, adapter) for crossing, adapter in all_adapters().items()}
    missing |= {*RETIRED.items(), *((op_type, adapter) for op_type, (_, adapter) in WORKAROUNDS.items())}
    in_turns = itertools.zip_longest(*(family for families in GROUPS.values() for family in families))
    for case in filter(None, itertools.chain.from_iterable(in_turns)):
        if any(f"= {op_type} " in case.text for op_type, _ in missing):
            harness.transform_with_stored_settings(case)
            missing -= applied
    assert sorted((op_type, adapter.__name__) for op_type, adapter in missing) == []


@pytest.mark.parametrize("pack", PACKS)
def test_no_rule_is_left_out(pack):
    reports = (harness.transform_with_stored_settings(case) for rule in load_pack(pack) for case in FIRING[rule.name])
    fired = {outcome.name for report in reports for outcome in report.rules if outcome.matches}
    assert fired == {rule.name for rule in load_pack(pack)}


@pytest.mark.parametrize(
    ("match", "replace", "sign"),
    [
        ("Clip(x, min=0, max=6)", "Relu(x)", "ordinary"),
        ("Clip(x, min=0, max=6)", "Where(Greater(Size(x), 64), x, Clip(x, 0, 6))", "ordinary"),
        ("Clip(x, min=0, max=6)", "Clip(Where(IsNaN(x), 0, x), 0, 6)", "nan"),
    ],
)
def test_the_sweep_finds_a_wrong_change(monkeypatch, match, replace, sign):
    rules = [{"name": "wrong", "match": match, "replace": replace}]
    monkeypatch.setattr(harness, "transform", lambda model, target: onnxmill.rewrite(model, rules=rules))
    case = harness.Case("(float[n] x) => (y) <float a = {0}, float b = {6}> { y = Clip (x, a, b) }", 18, "cleanup")
    assert any(f", {sign}:" in fault for fault in harness.sweep(case).faults)
