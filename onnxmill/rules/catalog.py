"""The built-in packs of rules."""

import functools
from importlib import resources

from ruamel.yaml import YAML

from onnxmill.rules.compiler import CompiledRule, compile_rule
from onnxmill.rules.spec import Pack, Rule


@functools.cache
def load_pack(pack: Pack) -> tuple[CompiledRule, ...]:
    text = (resources.files("onnxmill.rules") / "packs" / f"{pack}.yaml").read_bytes()
    return tuple(compile_rule(Rule.parse(fields), pack) for fields in YAML(typ="safe").load(text))
