"""Verifies a saved result against its source, to the best level that can be had."""

import time
from pathlib import Path
from typing import get_args

from onnxmill.core.errors import NotVerifiable
from onnxmill.core.evidence import Verification
from onnxmill.core.verify_options import Level, VerifyOptions
from onnxmill.verify.history import History
from onnxmill.verify.snapshot import Snapshot
from onnxmill.verify.structure import aligned, check_structure

_LEVELS: tuple[Level, ...] = get_args(Level)


def verify(source: Path, result: Path, options: VerifyOptions, history: History) -> Verification:
    """Raise `VerificationFailed` if the result is wrong, or `NotVerifiable` if the level asked for cannot be had."""
    if options.level == "none":
        return Verification(level="none", reason="The pipeline asked for no verification.")
    started = time.perf_counter()
    models = [Snapshot.as_loaded(source), *(leg.end or Snapshot.as_saved(result) for leg in history.legs)]
    ends = zip(models, models[1:], history.legs, strict=False)
    pairs = [(aligned(start, end, leg), end, leg) for start, end, leg in ends]
    for pair in pairs:
        check_structure(*pair)
    if options.level == "structure":
        verification = Verification(level="structure", reason="The pipeline asked for no more.")
    else:
        from onnxmill.verify.numeric import verify_by_running  # onnxruntime is slow to import, and large

        verification = _weakest(verify_by_running(pairs, options))
    if options.level != "auto" and _LEVELS.index(verification.level) < _LEVELS.index(options.level):
        raise NotVerifiable(
            f"The pipeline asks for level {options.level!r}, but only {verification.level!r} can be had. "
            f"{verification.reason}",
            details=verification.model_dump(include={"level", "short_of_memory", "differences"}),
        )
    verification.seconds = time.perf_counter() - started
    return verification


def _weakest(legs: list[Verification]) -> Verification:
    return min(legs, key=lambda leg: _LEVELS.index(leg.level)).model_copy(
        update={
            "trials": [trial for leg in legs for trial in leg.trials],
            "regions": sum(leg.regions for leg in legs),
            "differences": [difference for leg in legs for difference in leg.differences],
            "warnings": [warning for leg in legs for warning in leg.warnings],
        }
    )
