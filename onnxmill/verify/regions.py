"""Judges each changed region alone, on the source's own values, and each new declaration against the real shape."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from onnxmill.core.errors import Error
from onnxmill.verify.comparison import Tolerance, agree, arrays_in, difference, is_void
from onnxmill.verify.declarations import false_declaration
from onnxmill.verify.failure import Counterexample, failure
from onnxmill.verify.frames import Frame, Iterations, Types, branch_frames
from onnxmill.verify.graph_diff import GraphDiff, Region, SubgraphDiff
from onnxmill.verify.parts import Part
from onnxmill.verify.rounding import region_slack
from onnxmill.verify.runtime import RunFailed, Values
from onnxmill.verify.stages import STAGE_BYTES, Stages

MAX_ITERATIONS = 32
"""A loop is followed this far on each trial. One that goes on is also judged as a whole."""

_RECOMPUTED = " (recomputed)"


@dataclass
class _Declared:
    name: str

    @property
    def needs(self) -> list[str]:
        return [self.name]


class RegionChecker:
    """Raises `VerificationFailed` at the first fault, in the order in which the source computes its values."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._ran: set[Region] = set()
        self._proved: set[Region] = set()
        self._spared: set[Region] = set()

    @property
    def regions(self) -> int:
        return len(self._ran)

    def has_run(self, regions: list[Region]) -> bool:
        return self._ran.issuperset(regions)

    def untested(self, changes: GraphDiff) -> list[Region]:
        """Return the changes that have had no real test."""
        regions = (region for inner in changes.within() for region in inner.regions)
        return [region for region in regions if region not in self._proved and not region.is_approximate]

    def doubt_about(self, region: Region) -> str:
        why = "was empty or not finite" if region in self._ran else "was out of reach"
        return f"{region.source_name!r}, which the pipeline changed, {why} on every input that was tried."

    def spare_tested(self) -> None:
        """From now on, checker only the regions that have had no real test."""
        self._spared = set(self._proved)

    def check(self, changes: GraphDiff, frames: list[Frame], types: Types) -> None:
        regions = [region for region in changes.regions if not region.is_approximate and region not in self._spared]
        declared = [_Declared(name) for name in changes.redeclared if name in changes.paired]
        tasks: list[Region | SubgraphDiff | _Declared] = [*regions, *changes.subgraphs, *declared]
        stages = Stages(changes.source, frames, types, tasks)
        for ready in stages:
            self._check_regions(changes, [task for task in ready if isinstance(task, Region)], stages)
            for task in ready:
                if isinstance(task, SubgraphDiff):
                    self._descend(changes, task, stages)
                elif isinstance(task, _Declared):
                    for frame in stages.frames:
                        _check_declaration(changes, task.name, frame.values[task.name], frame)

    def _descend(self, changes: GraphDiff, subgraph: SubgraphDiff, stages: Stages[Any]) -> None:
        if subgraph.node.op_type == "If":
            for branch, inner in subgraph.inner.items():
                self.check(inner, branch_frames(subgraph.node, branch, stages.frames), stages.types)
        elif not self._follow_loop(subgraph, stages):
            self._check_regions(changes, subgraph.wholes, stages)

    def _follow_loop(self, subgraph: SubgraphDiff, stages: Stages[Any]) -> bool:
        """Judge the body at each iteration, and say whether that was all of them."""
        inner, is_complete = subgraph.inner["body"], True
        held = sum(
            array.nbytes for name in subgraph.node.input if name for array in arrays_in(stages.frames[0].values[name])
        )
        most = min(MAX_ITERATIONS, max(2, STAGE_BYTES // max(held, 1)))
        try:
            iterations = Iterations(subgraph.node, inner.source, stages.types)
            for outer in stages.frames:
                frames = list(itertools.islice(iterations.frames(outer), most + 1))
                is_complete &= len(frames) <= most
                self.check(inner, frames, iterations.types)
        except RunFailed as error:
            if error.out_of_memory:
                raise
            return False
        return is_complete

    def _check_regions(self, changes: GraphDiff, regions: list[Region], stages: Stages[Any]) -> None:
        if not regions:
            return
        frame = stages.frames[0]
        try:
            runner = _RegionRunner(changes, regions, stages.types)
            for frame in stages.frames:
                made = runner.part.run(frame.values)
                for region in regions:
                    self._compare(changes, region, runner.output(region, made, frame.values), frame, stages.types)
                for name in runner.declared:
                    _check_declaration(changes, name, made[name], frame)
        except RunFailed as error:
            if error.out_of_memory or error.unsupported:
                raise
            if len(regions) == 1:
                name = regions[0].result_name
                problem = f"The nodes that now make {name!r} do not run on the source's values: {error}."
                shown_by = changes.counterexample(regions[0], frame.values, stages.types)
                raise failure(problem, regions[0].culprit, frame.trial, shown_by, tensor=name) from None
            for region in regions:
                self._check_regions(changes, [region], stages)

    def _compare(self, changes: GraphDiff, region: Region, got: Any, frame: Frame, types: Types) -> None:
        want = frame.values[region.source_name]
        found = difference(got, want, self._tolerance)
        if found is not None and not found.is_tolerated:
            may_be_rounding = self._tolerance.is_default and found.absolute is not None
            if not (
                may_be_rounding
                and agree(got, want, self._tolerance, region_slack(changes, region, frame.values, types))
            ):
                raise _mismatch(
                    region, found.text, frame, changes.counterexample(region, frame.values, types), found.facts
                )
        self._ran.add(region)
        if not is_void(want) or _is_empty_by_design(region, want):
            self._proved.add(region)


class _RegionRunner:
    """Runs many regions in one session. Each reads the source's values, even those that another region makes."""

    def __init__(self, changes: GraphDiff, regions: Sequence[Region], types: Types) -> None:
        result = changes.result
        nodes: list[onnx.NodeProto] = []
        for index in sorted({index for region in regions for index in region.nodes}):
            nodes.append(onnx.NodeProto())
            nodes[-1].CopyFrom(result.nodes[index])
            nodes[-1].output[:] = [name + _RECOMPUTED if name in changes.paired else name for name in nodes[-1].output]
        self.declared = [name for node in nodes for name in node.output if name in changes.redeclared]
        self._fetched = {
            region: region.result_name + (_RECOMPUTED if region.result_name in changes.paired else "")
            for region in regions
            if region.nodes or region.result_name not in changes.paired
        }
        outputs = list(dict.fromkeys([*self._fetched.values(), *self.declared]))
        inputs = {name: types[name] for region in self._fetched for name in region.reads}
        self.part = Part(result, nodes, inputs, outputs)

    def output(self, region: Region, made: Values, values: Values) -> Any:
        return made[self._fetched[region]] if region in self._fetched else values[region.result_name]


def _is_empty_by_design(region: Region, value: Any) -> bool:
    """Tell a constant, or no axes of a shape, from a value that other inputs might fill."""
    return not region.reads or (isinstance(value, np.ndarray) and value.shape == (0,) and value.dtype == np.int64)


def _mismatch(region: Region, text: str, frame: Frame, shown_by: Counterexample, facts: dict[str, Any]) -> Error:
    subject = repr(region.result_name)
    if region.result_name != region.source_name:
        subject += f", which now stands for {region.source_name!r},"
    where = " This is in a sub-graph that the inputs did not reach, and that was run alone." if frame.is_forced else ""
    return failure(
        f"{subject} {text}.{where}", region.culprit, frame.trial, shown_by, tensor=region.source_name, **facts
    )


def _check_declaration(changes: GraphDiff, name: str, value: Any, frame: Frame) -> None:
    if frame.is_forced:
        return
    declared, inherited = changes.result.declared[name], changes.source.declared.get(name)
    if problem := false_declaration(value, declared, inherited, frame, changes.segment.axis_names):
        culprit = changes.segment.last_to_edit("declarations")
        raise failure(f"{name!r} {problem}.", culprit, frame.trial, tensor=name)
