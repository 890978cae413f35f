"""What every step's module offers, and the one way in which a step is performed."""

import contextlib
import gc
import importlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar, cast

import onnx_ir as ir

from onnxmill.core.errors import Error
from onnxmill.core.report import StepReport
from onnxmill.pipeline.steps import StepOptions

OptionsT = TypeVar("OptionsT", bound=StepOptions)
ReportT = TypeVar("ReportT", bound=StepReport)


class StepModule(Protocol):
    """The module `onnxmill.steps.<type>`. It also holds the public function of that name, which calls `perform`."""

    def apply(self, model: ir.Model, options: Any) -> StepReport:
        """Change the model in place, or raise an `Error`."""

    def check(self, model: ir.Model, options: Any, report: Any) -> None:
        """Raise `VerificationFailed` unless the step's postcondition holds, just after `apply`."""


def step_module(options: StepOptions) -> StepModule:
    return cast(StepModule, importlib.import_module(f"onnxmill.steps.{options.type}"))


@contextlib.contextmanager
def blame(options: StepOptions) -> Iterator[None]:
    """Mark any error raised inside as this step's."""
    try:
        yield
    except Error as error:
        error.step = options.type
        raise


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For work that keeps what it allocates. Each full collection walks the whole graph, and would free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def perform(apply: Callable[[ir.Model, OptionsT], ReportT], model: ir.Model, options: OptionsT) -> ReportT:
    started = time.perf_counter()
    with blame(options):
        report = apply(model, options)
    report.seconds = time.perf_counter() - started
    return report


class StepsPass(ir.passes.InPlacePass):
    def __init__(self, steps: Sequence[StepOptions]) -> None:
        super().__init__()
        self._steps = steps

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        reports = [perform(step_module(options).apply, model, options) for options in self._steps]
        return ir.passes.PassResult(model, modified=any(report.changed for report in reports))
