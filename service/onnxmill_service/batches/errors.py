"""Why a batch makes no jobs."""

from collections.abc import Sequence

from onnxmill.core.errors import Error, LimitExceeded, listing


class NoModels(Error):
    code = "no_models"


class DestinationConflict(Error):
    code = "destination_conflict"


def sharing_a_destination(sources: Sequence[str], destination: str) -> DestinationConflict:
    return DestinationConflict(
        f"{len(sources):,} sources would be written to {destination}: {listing(sources, 3)}. "
        "Put {path} or {model} in the destination, or exclude all but one of them.",
        details={"destination": destination},
    )


def too_many_models(limit: int) -> LimitExceeded:
    return LimitExceeded(
        f"The batch has more than the limit of {limit:,} models. Split it, or ask the operator to raise "
        "ONNXMILL_MAX_BATCH_SIZE."
    )
