"""Checks edited outputs: each is what numpy makes of the source's own values."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from onnxmill.core.claims import Claim, NewOutput, Recoding
from onnxmill.core.evidence import Caveat, Verification
from onnxmill.graph.protos import opsets_of
from onnxmill.rules.formulas import Formula
from onnxmill.verify.comparison import Array, Tolerance, agree
from onnxmill.verify.declarations import false_declaration, input_sizes
from onnxmill.verify.default_options import Ran
from onnxmill.verify.edits.arrays import cast, overflows
from onnxmill.verify.edits.interface import recodings
from onnxmill.verify.edits.runs import Agreement, find_trials, run_made
from onnxmill.verify.failure import failure
from onnxmill.verify.frames import Frame
from onnxmill.verify.history import Attribution
from onnxmill.verify.inputs.search import Trial
from onnxmill.verify.inputs.user_inputs import UserInputs
from onnxmill.verify.runtime import Values
from onnxmill.verify.snapshot import Snapshot


def source_values(source: Snapshot, claim: Claim) -> list[str]:
    """Return the values of the source from which the result's outputs follow."""
    names = [value.name for value in source.proto.graph.output if claim.decode.get(value.name, value) is not None]
    formulas = _formulas(claim)
    for name, edit in claim.decode.items():
        if isinstance(edit, NewOutput):
            names += formulas[name].names if name in formulas else [name]
    return [name for name in dict.fromkeys(names) if name not in formulas]


def verify_outputs(source: Snapshot, result: Snapshot, step: Attribution, given: UserInputs) -> Verification:
    claim, agreement = step.claim, Agreement(step)
    baseline = find_trials(source, given, source_values(source, claim))
    formulas, recoded = _formulas(claim), recodings(claim)
    runs = run_made(result, source, [trial.feed for trial in baseline.trials], step)
    for trial, got in zip(baseline.trials, runs, strict=True):
        values = dict(trial.outputs)
        for name, formula in formulas.items():
            values[name] = _evaluated(formula, values, source, agreement, trial)
        frame = Frame(trial.summary, {}, input_sizes(baseline.scope, trial.feed), {})
        for output in result.proto.graph.output:
            name = output.name
            want = _recoded(name, values[name], got[name], recoded[name], agreement, trial) if name in recoded else None
            agreement.compare("output", name, got[name], values[name] if want is None else want, trial.summary)
            inherited = None if name in recoded else baseline.scope.declared.get(name)
            is_new = isinstance(claim.decode.get(name), NewOutput) and name not in recoded
            if is_new and (lie := false_declaration(got[name], output.type, inherited, frame, {})):
                raise failure(f"The output {name!r} {lie}.", step, trial.summary, tensor=name)
    kept = [value.name for value in source.proto.graph.output]
    old_trials = [Trial(t.summary, t.feed, {n: t.outputs[n] for n in kept if n in t.outputs}) for t in baseline.trials]
    agreement.with_default_options(Ran(source, old_trials), result, [trial.feed for trial in old_trials], runs)
    return agreement.verification(baseline, regions=len({*formulas, *recoded}))


def _formulas(claim: Claim) -> dict[str, Formula]:
    edits = claim.decode.items()
    return {name: Formula(name, edit.formula) for name, edit in edits if isinstance(edit, NewOutput) and edit.formula}


def _recoded(name: str, old: Array, got: Any, recoding: Recoding, agreement: Agreement, trial: Trial) -> Array:
    old = old.transpose(recoding.perm) if recoding.perm else old
    want, lost = cast(old, recoding.new), overflows(old, recoding.new)
    if not lost.any() or np.shape(got) != want.shape:
        return want
    message = f"The output {name!r} takes values that {recoding.new.name} cannot hold, such as {old[lost][0]:g}."
    agreement.caveats.setdefault(name, Caveat(kind="range", message=message, trial=trial.summary))
    return cast(np.where(lost, got, want), recoding.new)  # ONNX does not say what such a cast gives


def _evaluated(formula: Formula, values: Values, source: Snapshot, agreement: Agreement, trial: Trial) -> Any:
    """Work the formula out afresh from its text, on the source's values, in onnxruntime and in numpy."""
    model = _alone(formula, values, opsets_of(source.proto))
    (outputs,) = run_made(model, model, [{}], agreement.step, f"the formula for {formula.name!r}")
    in_runtime, in_numpy = outputs[formula.name], _in_numpy(model.proto)
    if in_numpy is None or not agree(in_runtime, in_numpy, Tolerance(whole_model=True)):
        trouble = "numpy cannot compute it" if in_numpy is None else "numpy and onnxruntime disagree on it"
        message = f"The formula for {formula.name!r} was checked only in onnxruntime: {trouble}."
        agreement.caveats.setdefault(formula.name, Caveat(kind="unchecked", message=message, trial=trial.summary))
    return in_runtime


def _alone(formula: Formula, values: Mapping[str, Array], opsets: dict[str, int]) -> Snapshot:
    stored = {name: ir.val(name, const_value=ir.tensor(np.asarray(values[name]))) for name in formula.names}
    graph = ir.Graph([], [], nodes=[], initializers=list(stored.values()), opset_imports=opsets, name="formula")
    model = ir.Model(graph, ir_version=10)
    graph.outputs.append(formula.build(model, stored))
    return Snapshot.of(model)


def _in_numpy(model: onnx.ModelProto) -> Any:
    from onnx.reference import ReferenceEvaluator  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return np.asarray(ReferenceEvaluator(model).run(None, {})[0])  # type: ignore[index]
    except MemoryError:
        raise
    except Exception:  # it raises errors of any kind for what it does not implement
        return None
