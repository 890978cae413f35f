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
    first, last = Snapshot.as_loaded(source), Snapshot.as_saved(result)
    ends = [(segment.start or first, segment.end or last, segment) for segment in history.segments]
    pairs = [(aligned(start, end, segment), end, segment) for start, end, segment in ends]
    for pair in pairs:
        check_structure(*pair)
    if options.level == "structure":
        verification = Verification(level="structure", reason="The pipeline asked for no more.")
    else:
        from onnxmill.verify.numeric import verify_by_running  # onnxruntime is slow to import, and large

        verification = _weakest(verify_by_running(pairs, history.claims, options))
    if options.level != "auto" and _LEVELS.index(verification.level) < _LEVELS.index(options.level):
        raise NotVerifiable(
            f"The pipeline asks for level {options.level!r}, but only {verification.level!r} can be had. "
            f"{verification.reason}",
            details=verification.model_dump(include={"level", "short_of_memory", "differences"}),
        )
    verification.seconds = time.perf_counter() - started
    return verification


def _weakest(segments: list[Verification]) -> Verification:
    return min(segments, key=lambda segment: _LEVELS.index(segment.level)).model_copy(
        update={
            "trials": [trial for segment in segments for trial in segment.trials],
            "regions": sum(segment.regions for segment in segments),
            "differences": [difference for segment in segments for difference in segment.differences],
            "warnings": [warning for segment in segments for warning in segment.warnings],
        }
    )
