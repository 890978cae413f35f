"""What a worker and its sandbox say to each other.

Requests are pickled. Replies are JSON and are validated, since the process that writes them has read a stranger's file.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, TypeAdapter

from onnxmill.core.manifest import SavedFiles
from onnxmill.core.report import Report
from onnxmill.core.schemas.jobs import Stage


class Confinement(NamedTuple):
    """The first message. It gets no reply."""

    folder: Path
    memory_bytes: int


class WeightsRequest(NamedTuple):
    source: Path


class TransformRequest(NamedTuple):
    pipeline: dict[str, Any]
    source: Path
    output: Path
    known_sha256: dict[str, str]


@dataclass
class WeightsReply:
    names: list[str]
    kind: Literal["weights"] = "weights"


@dataclass
class TransformReply:
    report: Report
    files: SavedFiles
    further: dict[str, SavedFiles]
    kind: Literal["transform"] = "transform"


@dataclass
class ProgressReply:
    """Any number of these come before the last reply to a request."""

    stage: Stage
    step: int | None
    kind: Literal["progress"] = "progress"


@dataclass
class ActivityReply:
    """What a long step is doing. These too come before the last reply."""

    doing: str
    kind: Literal["activity"] = "activity"


@dataclass
class ErrorReply:
    error: dict[str, Any] | None
    """As `Error.to_dict` gives it, or None if memory ran out."""
    trace: str | None = None
    kind: Literal["error"] = "error"


SandboxRequest = WeightsRequest | TransformRequest
SandboxReply = WeightsReply | TransformReply | ProgressReply | ActivityReply | ErrorReply
REPLIES: TypeAdapter[SandboxReply] = TypeAdapter(Annotated[SandboxReply, Field(discriminator="kind")])
