import onnx
import onnx_ir as ir
import pytest

import onnxmill
from onnxmill.rules.catalog import load_pack
from onnxmill.rules.spec import PACKS
from tests.rules.pack_cases import CASES
from tests.rules.support import operators, rewritten
from tests.support.models import assert_same_outputs, assert_valid, parse
from tests.support.zoo import TINY, zoo_feeds, zoo_path


def cases(*, firing):
    return [
        pytest.param(pack, case, id=f"{case.rule}-{index}")
        for pack in PACKS
        for index, case in enumerate(CASES[pack])
        if (case.result is not None) == firing
    ]


def as_text(case):
    """Return the case's whole graph, with the outputs' types as onnx infers them."""
    outputs = ", ".join(["y", *case.other_outputs])
    constants = case.constants and f"<{case.constants}>"
    model = parse(f"g ({case.inputs}) => ({outputs}) {constants} {{ {case.body} }}", case.opset)
    inferred = onnx.shape_inference.infer_shapes(ir.to_proto(model), strict_mode=True, data_prop=True)
    del inferred.graph.value_info[:]
    return onnx.printer.to_text(inferred)


def outcome(report, case):
    return next(outcome for outcome in report.rules if outcome.name == case.rule)


@pytest.mark.parametrize("pack", PACKS)
def test_every_rule_has_both_kinds_of_case(pack):
    expected = {(rule.name, firing) for rule in load_pack(pack) for firing in (True, False)}
    assert {(case.rule, case.result is not None) for case in CASES[pack]} == expected


@pytest.mark.parametrize(("pack", "case"), cases(firing=True))
def test_rule_fires_and_keeps_the_values(pack, case):
    tolerance = 1e-2 if "float16" in case.inputs else 1e-5
    model, report = rewritten(as_text(case), packs=[pack], sizes=case.sizes, tolerance=tolerance)
    assert outcome(report, case).matches
    assert operators(model) == case.result


@pytest.mark.parametrize(("pack", "case"), cases(firing=False))
def test_rule_declines(pack, case):
    declined = outcome(onnxmill.rewrite(parse(as_text(case)), packs=[pack]), case)
    assert not declined.matches
    assert declined.misses or declined.skipped


@pytest.mark.parametrize("name", [*TINY, "ppocr_cls", "silero_vad"])
def test_all_packs_shrink_real_models_and_reach_a_fixed_point(name):
    model = ir.load(zoo_path(name))
    before = len(operators(model).split())
    onnxmill.rewrite(model, packs=PACKS)
    assert len(operators(model).split()) < before
    assert_valid(model)
    for feed in zoo_feeds(name):
        assert_same_outputs(zoo_path(name), model, feed, rtol=1e-3, atol=1e-5)
    assert not onnxmill.rewrite(model, packs=PACKS).changed


@pytest.mark.parametrize(
    ("name", "fused"),
    [
        ("minilm", {"LayerNormalization": 13, "Gelu": 6, "Erf": 0, "ReduceMean": 0}),
        ("llama_op18", {"RMSNormalization": 5, "Pow": 0}),
        ("ppocr_cls", {"HardSwish": 18, "BatchNormalization": 0, "Clip": 0}),
    ],
)
def test_fuse_knows_what_exporters_write(name, fused):
    model = ir.load(zoo_path(name))
    onnxmill.convert_opset(model, opset=23)
    onnxmill.rewrite(model, packs=["fuse"])
    assert {operator: operators(model).split().count(operator) for operator in fused} == fused
    assert_same_outputs(zoo_path(name), model, zoo_feeds(name)[0], rtol=1e-3, atol=1e-4)
