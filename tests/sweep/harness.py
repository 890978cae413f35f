"""Applies one adapter or rule with no verification, and holds the result against its source on many inputs.

Each case is tried with dynamic axes, with fixed ones, with its settings fed and stored, and in the other float types.
"""

import contextlib
import functools
import itertools
import string
import zlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

import onnxmill
from onnxmill.core.errors import UnsupportedConversion
from onnxmill.graph.walk import all_graphs
from onnxmill.shapes.analysis import analyze
from onnxmill.shapes.sizes import substitute
from onnxmill.verify.half_precision import half_types_in, round_each_value
from tests.shapes.claims import open_session
from tests.support.conversions import NEWEST_RUNTIME_OPSET
from tests.support.models import parse
from tests.sweep import feeds

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}
"""Of an output's largest element."""


@dataclass(frozen=True)
class Case:
    text: str
    """A graph whose outputs are only named."""
    source: int
    target: int | str
    """An opset, or a pack of rules."""
    given: dict = field(default_factory=dict)
    quirks: tuple = ()
    """Kinds of value, or "empty", "float16" or "double", on which onnxruntime is no judge. The manual says why."""
    same_as: str | None = None
    """What the source means, at opset 18, where no runtime has its opset."""

    def __str__(self):
        return f"{self.source} to {self.target}: {' '.join(self.text.split())}"


def family(text, source, *targets, given=None, quirks="", same_as=None, **choices):
    """Return a case for each target and each way to fill the text's `$names`. Choices are separated by `|`."""
    cases = []
    for chosen in itertools.product(*(str(each).split("|") for each in choices.values())):
        words = dict(zip(choices, chosen, strict=True))
        filled, twin = (each and string.Template(each).substitute(words) for each in (text, same_as))
        cases += [Case(filled, source, target, given or {}, tuple(quirks.split()), twin) for target in targets]
    return cases


@dataclass
class Findings:
    counts: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)


def sweep(case, seed=0, *, share=1.0, fixed_sizes=3):
    """`share` is that of the sizes from 8 to 70 to try. `fixed_sizes` is how many static models to make."""
    random, findings = np.random.default_rng([seed, zlib.crc32(str(case).encode())]), Findings()
    names = feeds.axis_names(_parse(case.text, case.source))
    plans = list(feeds.size_plans(names, random, share)) * (1 if names else 4)

    def some(count):
        return [plans[index] for index in random.integers(len(plans), size=count)]

    with np.errstate(all="ignore"):
        _Trial(case, random, findings).run(plans)
        if case.given:
            _Trial(case, random, findings, stores=True).run([plans[0], *some(len(plans) // 2)])
        for sizes in [*some(fixed_sizes - 1), dict.fromkeys(names, 1)]:
            _Trial(case, random, findings, stores=True, fixes=True).run([sizes] * 8)
        for dtype in ("float16", "double") if share == 1 else [random.choice(["float16", "float16", "double"])]:
            if "float[" in case.text and dtype not in case.quirks:
                _Trial(case, random, findings, stores=True, dtype=dtype).run([plans[0], *some(16)])
    return findings


def _parse(text, opset):
    imports = [onnx.helper.make_opsetid("", max(opset, 9))]
    return parse(f"g {text}", opset, onnx.helper.find_min_ir_version_for(imports))


def transform(model, target):
    if isinstance(target, int):
        return onnxmill.convert_opset(model, opset=target)
    return onnxmill.rewrite(model, packs=[target])


def transform_with_stored_settings(case):
    """Return the report on one form of the case, or None if it is refused."""
    trial = _Trial(case, np.random.default_rng(0), Findings(), stores=True)
    model, _ = trial.models(dict.fromkeys(feeds.axis_names(_parse(case.text, case.source)), 3))
    with contextlib.suppress(UnsupportedConversion):
        return transform(model, case.target)


class _Trial:
    """One form of a case, transformed once and run on many inputs."""

    def __init__(self, case, random, findings, *, stores=False, fixes=False, dtype=None):
        self.case, self.random, self.findings = case, random, findings
        self.stores, self.fixes, self.dtype = stores, fixes, dtype

    def run(self, plans):
        model, judged = self.models(plans[0])
        try:
            source = _runner(ir.to_proto(judged))
        except Exception:  # onnxruntime's errors share no base class
            self.findings.counts["sources that do not load"] += 1
            return
        runs = list(self._runs(model, source, plans))
        if not runs:
            return
        for output, array in zip(model.graph.outputs, runs[0][-1], strict=True):
            output.type = ir.TensorType(ir.DataType.from_numpy(array.dtype))
            output.shape = ir.Shape(array.shape if self._fixes_outputs(model) else [None] * array.ndim)
        derived = analyze(model, cautious=True)
        shapes = [derived.shape(output) for output in model.graph.outputs]
        if (result := self._result(model)) is None:
            return
        seen = set()
        for sizes, kind, feed, expected in runs:
            self.findings.counts["comparisons"] += 1
            fault = _false_shape(shapes, sizes, expected) or _difference(result, feed, expected, kind)
            group = "empty" if _is_empty(feed, expected) else kind if kind in feeds.NOT_FINITE else "ordinary"
            if fault and group not in seen:
                seen.add(group)
                self._fault(f"{group}: {kind} values at {sizes}: {fault}", feed)

    def models(self, sizes):
        """Return the model to transform, and the one that says what it does."""
        model = _parse(self.case.text, self.case.source)
        judged = _parse(self.case.same_as, 18) if self.case.same_as else model
        models = dict.fromkeys([model, judged])
        for each in models if self.dtype else ():
            _retype(each, ir.DataType[self.dtype.upper()])
        stored = {
            value.name: self._draw(value, sizes, "normal", ())
            for index, value in enumerate(model.graph.inputs)
            if self.stores and self._is_stored(value, index)
        }
        for each in models:
            for value in list(each.graph.inputs):
                if self.fixes:
                    value.shape = ir.Shape(feeds.shape_at(value, sizes))
                if value.name in stored:
                    value.const_value = ir.tensor(stored[value.name], name=value.name)
                    each.graph.inputs.remove(value)
                    each.graph.register_initializer(value)
        return model, judged

    def _fixes_outputs(self, model):
        is_fed_settings = any(value.name in self.case.given for value in model.graph.inputs)
        return self.fixes and not is_fed_settings and model.graph[-1].op_type != "Compress"

    def _is_stored(self, value, index):
        if not index or not (self.fixes or value.shape.is_static()):
            return False
        return value.name in self.case.given or self.random.random() < 0.5

    def _draw(self, value, sizes, kind, constants):
        return feeds.draw(value, sizes, kind, self.random, given=self.case.given.get(value.name), constants=constants)

    def _runs(self, model, source, plans):
        """Yield the inputs on which the source runs, with its outputs."""
        kinds = [kind for kind in (*feeds.ORDINARY, *feeds.NOT_FINITE) if kind not in self.case.quirks]
        start, constants = int(self.random.integers(len(kinds))), _constants(model)
        for turn, sizes in enumerate(plans):
            kind = kinds[(start + turn) % len(kinds)] if min(sizes.values(), default=1) else "normal"
            if "empty" in self.case.quirks and 0 in sizes.values():
                continue
            feed = {value.name: self._draw(value, sizes, kind, constants) for value in model.graph.inputs}
            try:
                expected = [np.asarray(output) for output in source(feed)]
            except Exception:
                continue
            if not ("empty" in self.case.quirks and _is_empty(feed, expected)):
                yield sizes, kind, feed, expected

    def _result(self, model):
        was_valid = _invalidity(ir.to_proto(model)) is None or self.case.source < 10
        try:
            transform(model, self.case.target)
        except UnsupportedConversion:
            self.findings.counts["refusals"] += 1
            return None
        proto = ir.to_proto(model)
        self.findings.counts["results"] += 1
        if was_valid and (invalidity := _invalidity(proto)):
            self._fault(f"invalid: {invalidity}")
        try:
            return _runner(proto)
        except Exception as error:
            if "NOT_IMPLEMENTED" in str(error) and (self.case.same_as or self.case.source > NEWEST_RUNTIME_OPSET):
                return functools.partial(ReferenceEvaluator(proto).run, None)  # onnxruntime ran no such source either
            self._fault(f"does not load: {error}")
            return None

    def _fault(self, what, feed=None):
        form = " ".join(filter(None, [self.dtype, "fixed" if self.fixes else "dynamic", "stored" * self.stores]))
        given = {name: array for name, array in (feed or {}).items() if name in self.case.given}
        settings = {name: array.tolist() for name, array in given.items() if array.size <= 8}
        self.findings.faults.append(f"{form}, {' '.join(what.split())} {settings or ''}")


def _runner(proto):
    if proto.opset_import[0].version > NEWEST_RUNTIME_OPSET:
        return functools.partial(ReferenceEvaluator(proto).run, None)
    if half_types_in(proto):
        round_each_value(proto)
    return functools.partial(open_session(proto).run, None)


def _invalidity(proto):
    try:
        onnx.checker.check_model(proto, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None


def _retype(model, dtype):
    for graph in all_graphs(model):
        for value in (*graph.inputs, *graph.initializers.values(), *graph.outputs):
            if value.dtype is ir.DataType.FLOAT:
                value.dtype = dtype
                if value.const_value is not None:
                    value.const_value = ir.tensor(value.const_value.numpy().astype(dtype.numpy()), name=value.name)


def _constants(model):
    stored = [value.const_value for value in model.graph.initializers.values()]
    numbers = [float(each.numpy().item()) for each in stored if each.size == 1 and each.dtype.is_floating_point()]
    attributes = (attribute for node in model.graph for attribute in node.attributes.values())
    return numbers + [attribute.value for attribute in attributes if attribute.type is ir.AttributeType.FLOAT]


def _is_empty(feed, outputs):
    return any(array.size == 0 for array in (*feed.values(), *outputs))


def _false_shape(shapes, sizes, outputs):
    for shape, array in zip(shapes, outputs, strict=True):
        claimed = array.shape if shape is None else [substitute(size, sizes) for size in shape]
        pairs = zip(claimed, array.shape, strict=False)
        if len(claimed) != array.ndim or any(isinstance(size, int) and size != real for size, real in pairs):
            return f"the shape rule says {claimed}, and the source gives {array.shape}"
    return None


def _difference(result, feed, expected, kind):
    try:
        outputs = [np.asarray(output) for output in result(feed)]
    except Exception as error:
        return f"does not run: {error}"
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"output {index} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        if (wrong := _wrong_elements(got, want, feed, kind)).any():
            return f"output {index} has {got[wrong][:3]} for {want[wrong][:3]}, in {wrong.sum()} of {wrong.size}"
    return None


def _wrong_elements(got, want, feed, kind):
    if want.dtype.kind != "f":
        return np.asarray(got != want)
    floats = [array for array in (want, *feed.values()) if array.dtype.kind == "f"]
    coarsest = min((array.dtype for array in floats), key=lambda dtype: dtype.itemsize)
    largest = [float(np.abs(array[np.isfinite(array)]).max(initial=0)) for array in floats]
    # A sum may cancel, and is then only as exact as its terms.
    cancelled = min(max(largest[1:], default=1), 1e4) * 8 * float(np.finfo(coarsest).eps)
    allowed = largest[0] * TOLERANCES[coarsest.name] + cancelled + 4 * float(np.finfo(coarsest).smallest_subnormal)
    limit = np.finfo(want.dtype).max  # an infinity is one step from it
    ours, theirs = (np.clip(array, -limit, limit).astype(float) for array in (got, want))
    wrong = ~np.isclose(ours, theirs, rtol=0, atol=allowed, equal_nan=True)
    is_promised = np.isfinite(want) | (kind in feeds.NOT_FINITE)  # where the source overflows, the result is free
    return np.asarray(wrong & is_promised)
