"""Runs the specimens on a runtime, and turns what fails into the limits of a profile."""

import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnxmill.core.errors import NotVerifiable
from onnxmill.graph.schemas import schema_at, versions
from onnxmill.profiles.probing.cases import CASES, Case, Data
from onnxmill.profiles.probing.specimens import (
    PROBED_TYPES,
    USUAL_OPSET,
    Specimen,
    is_constant,
    of_case,
    of_text,
    types_of,
)
from onnxmill.profiles.spec import Profile, known_traps
from onnxmill.runtimes.installed import InstalledRuntime
from onnxmill.runtimes.isolation import RunFailed, run_once

OPSETS = range(11, 24)
"""The cases cover the attributes that came up to the last of these."""
HIGHEST_RANK = 6

_SECONDS_FOR_EACH = 20
_VERSION_PARTS = {"onnxruntime": 2, "opencv": 1}
_PLAIN = "plain (float[2,3] x) => (float[2,3] y) { y = Relu (x) }"
_SIZES = """sizes (float[{}] x) => (float[?,?] y)
  <int64[1] one = {{1}}, int64[1] three = {{3}}, int64[1] first = {{0}}> {{
  sizes = Shape (x)  n = Gather (sizes, first)  m = Gather (sizes, one)  rows = Mul (n, m)
  shape = Concat <axis = 0> (rows, three)  filled = ConstantOfShape <value = float[1] {{3}}> (sizes)
  sum = Add (x, filled)  y = Reshape (sum, shape) }}"""
_STORED = "stored (float[1,2] x) => (float[1,2] y) <{}[1,2] c = {{1, 0}}> {{ f = Cast <to = 1> (c) y = Add (x, f) }}"


def measure(runtime: InstalledRuntime, only: Collection[str] = ()) -> Profile:
    """With `only`, the profile has no operator but those."""
    with tempfile.TemporaryDirectory() as folder:
        return _Probe(runtime, Path(folder) / "specimen.onnx").profile(only)


class _Probe:
    def __init__(self, runtime: InstalledRuntime, path: Path) -> None:
        self._runtime, self._path = runtime, path
        plain = of_text(_PLAIN)
        if not self.works(plain):
            raise NotVerifiable(f"{runtime} cannot run even one Relu at opset {USUAL_OPSET}, so it cannot be measured.")
        self._opsets = _around(USUAL_OPSET, {opset: self.works(plain.at(opset)) for opset in OPSETS})
        self._ir_version = max(v for v in range(3, onnx.IR_VERSION + 1) if self.works(_with_ir_version(plain, v)))
        self._is_static = not self.works(of_text(_SIZES.format("n,m,3")))

    def works(self, specimen: Specimen | None) -> bool:
        if specimen is None:
            return False
        self._path.write_bytes(specimen.model.SerializeToString())
        graph = specimen.model.graph
        arguments = self._runtime.arguments(self._path, list(specimen.feed), [value.name for value in graph.output])
        try:
            return specimen.is_matched_by(run_once(arguments, specimen.feed, self._runtime.backend, _SECONDS_FOR_EACH))
        except RunFailed:
            return False

    def profile(self, only: Collection[str]) -> Profile:
        operators: dict[str, dict[str, Any]] = {"Constant": {}}
        for case in (case for case in CASES if not only or case.operator in only):
            if (limits := self._limits(case)) is not None:
                operators[case.operator] = limits
        name, spelled = self._runtime.name, {"float32": "float", "float64": "double"}
        stored = [t for t in PROBED_TYPES if self.works(of_text(_STORED.format(spelled.get(t, t))))]
        traps = known_traps().items()
        return Profile.parse(
            {
                "runtime": {
                    "name": name,
                    "version": ".".join(self._runtime.version.split(".")[: _VERSION_PARTS.get(name, 0)]) or None,
                },
                "measured_on": str(self._runtime),
                "opset": {"min": self._opsets[0], "max": self._opsets[-1]},
                "preferred_opset": USUAL_OPSET,
                "ir_version": self._ir_version,
                "domains": ["ai.onnx"],
                "allow_ops": sorted(operator for operator, limits in operators.items() if not limits),
                "operators": {operator: limits for operator, limits in sorted(operators.items()) if limits},
                "constant_dtypes": None if len(stored) == len(PROBED_TYPES) else stored,
                "static_shapes": self._is_static,
                "fold_constants": self._is_static or not self.works(of_text(_SIZES.format("2,2,3"))),
                "traps": [trap for trap, fields in traps if self._springs(fields)],
            }
        )

    def _springs(self, trap: Mapping[str, Any]) -> bool:
        opset = trap.get("opset", USUAL_OPSET)
        return opset in self._opsets and not all(self.works(of_text(text, opset)) for text in trap["models"])

    def _limits(self, case: Case) -> dict[str, Any] | None:
        """Return None if the operator does not work at all."""
        plain = of_case(case)
        if plain is None or not self.works(plain):
            return None
        others = [(other, of_case(other)) for other in case.others]
        failed = [(other, made) for other, made in others if made is not None and not self.works(made)]
        given = {index for index, operand in enumerate(case.inputs) if operand is not None}
        absent = {i for other, _ in failed for i, operand in enumerate(other.inputs) if operand is not None} - given
        limits = {
            "dtypes": self._types(case),
            **self._ranks(case, plain, [made for _, made in others if made], [made for _, made in failed]),
            "attributes": {name: good for name in case.values if (good := self._values(case, name, plain)) is not None},
            **self._computed_inputs(case),
            "absent_inputs": sorted(absent),
            "max_outputs": case.outputs if any(other.outputs > case.outputs for other, _ in failed) else None,
            "opset": self._versions(case, plain),
        }
        return {key: limit for key, limit in limits.items() if limit not in (None, [], {})}

    def _types(self, case: Case) -> list[str] | None:
        if not any(isinstance(operand, Data) for operand in case.inputs):
            return None
        specimens = {dtype: of_case(case, dtype) for dtype in types_of(case)}
        working = [dtype for dtype, specimen in specimens.items() if self.works(specimen)]
        return None if len(working) == len(specimens) and case.operator != "DequantizeLinear" else working

    def _ranks(
        self, case: Case, plain: Specimen, others: list[Specimen], failed: list[Specimen]
    ) -> dict[str, int | None]:
        results = {other.rank: not any(other is each for each in failed) for other in others}
        if any(isinstance(operand, Data) and operand.shape is None for operand in case.inputs):
            varied = [of_case(case, rank=rank) for rank in range(HIGHEST_RANK, case.least_rank - 1, -1)]
            results |= {each.rank: self.works(each) for each in varied if each is not None}
        below = [rank + 1 for rank, works in results.items() if not works and rank < plain.rank]
        above = [rank - 1 for rank, works in results.items() if not works and rank > plain.rank]
        return {"min_rank": max(below, default=None), "max_rank": min(above, default=None)}

    def _values(self, case: Case, name: str, plain: Specimen) -> list[Any] | None:
        """Return those of an attribute's values that work, or None if all do."""
        default = schema_at(case.operator, max(plain.opset, 21)).defaults[name]
        working, is_whole = [case.attributes.get(name, default)], True
        for each in case.values[name]:
            value, *inputs = each if isinstance(each, tuple) else [each]
            specimen = of_case(replace(case, inputs=inputs or case.inputs, attributes={**case.attributes, name: value}))
            if specimen is not None and specimen.opset in self._opsets:
                works = self.works(specimen)
                working, is_whole = working + [value] * works, is_whole and works
        if is_whole:
            return None
        if name == "axis":
            return list(range(HIGHEST_RANK + 2))
        neutral = {"dilations": [1], "pads": [0], "output_padding": [0]}
        older_names = {("GridSample", "linear"): "bilinear", ("GridSample", "cubic"): "bicubic"}
        working += [older_names[key] for value in working if (key := (case.operator, str(value))) in older_names]
        return neutral.get(name) or [value for value in working if value is not None] or [0]

    def _computed_inputs(self, case: Case) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {"constant_inputs": [], "size_inputs": []}
        for index, operand in enumerate(each(3) if callable(each) else each for each in case.inputs):
            if is_constant(operand) and not self.works(of_case(case, computed=(index, "fed"))):
                may_be_size = not self._is_static and getattr(operand, "dtype", None) == np.int64
                is_size = may_be_size and self.works(of_case(case, computed=(index, "from sizes")))
                found["size_inputs" if is_size else "constant_inputs"].append(index)
        return found

    def _versions(self, case: Case, plain: Specimen) -> dict[str, int] | None:
        starts = {max(version, self._opsets[0]) for version in versions()[case.operator] if version <= self._opsets[-1]}
        broken = [opset for opset in sorted(starts) if (made := plain.at(opset)) is not None and not self.works(made)]
        bounds = {
            "min": max(
                (min(start for start in [*starts, plain.opset] if start > v) for v in broken if v < plain.opset),
                default=None,
            ),
            "max": min((opset - 1 for opset in broken if opset > plain.opset), default=None),
        }
        return {key: bound for key, bound in bounds.items() if bound is not None}


def _around(middle: int, results: Mapping[int, bool]) -> range:
    failed: Iterable[int] = [number for number, works in results.items() if not works]
    start = max((number + 1 for number in failed if number < middle), default=min(results))
    return range(start, min((number for number in failed if number > middle), default=max(results) + 1))


def _with_ir_version(specimen: Specimen, version: int) -> Specimen:
    model = onnx.ModelProto()
    model.CopyFrom(specimen.model)
    model.ir_version = version
    return replace(specimen, model=model)
