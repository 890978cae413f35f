"""Picks the rules that are always a gain: the `cleanup` pack, and some of `fuse`.

The fusions into LayerNormalization, Gelu and the like are left out. They bring in operators that a device may lack.
"""

import functools

from onnxmill.rules.catalog import load_pack
from onnxmill.rules.compiler import CompiledRule, compile_rule
from onnxmill.simplifier.folding import MAX_TENSOR_BYTES

# Scaled weights would be rounded a second time in float16, and shared ones would be stored twice.
_REWEIGHTING = (
    'dtype(w) in ["float32", "float64"] and is_const(w) and (uses(w) == 1 or size(w) <= 256)'
    f' and size(w) * (4 if dtype(w) == "float32" else 8) <= {MAX_TENSOR_BYTES}'
)

_FUSIONS = {
    "batch-norm-into-conv": _REWEIGHTING,
    "batch-norm-into-conv-transpose": _REWEIGHTING,
    "mul-into-conv": _REWEIGHTING,
    "add-into-conv": 'dtype(w) in ["float32", "float64"] and is_const(w)',
    "pad-into-conv": None,
    "matmul-add-into-gemm": None,
}
"""Each with the condition, beyond its own, under which it cannot do harm."""


@functools.cache
def default_rules() -> tuple[CompiledRule, ...]:
    fusions = {rule.name: rule for rule in load_pack("fuse")}
    return (*load_pack("cleanup"), *(_narrowed(fusions[name], condition) for name, condition in _FUSIONS.items()))


def _narrowed(rule: CompiledRule, condition: str | None) -> CompiledRule:
    if condition is None:
        return rule
    return compile_rule(rule.spec.model_copy(update={"where": f"({condition}) and ({rule.spec.where})"}), rule.pack)
