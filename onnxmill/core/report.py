"""What a run reports. Importing this module loads no engine."""

from pydantic import BaseModel, ConfigDict, SerializeAsAny

from onnxmill.core.evidence import Verification


class StepReport(BaseModel):
    """What one step did. Each type of step adds findings of its own."""

    model_config = ConfigDict(extra="allow")

    type: str
    changed: bool
    seconds: float = 0
    warnings: list[str] = []
    findings: list[str] = []
    """What it found, in a few lines for people."""


class TensorSummary(BaseModel):
    name: str
    type: str | None
    """Such as `float32` or `sequence(int64)`."""
    shape: list[int | str | None] | None


class ModelSummary(BaseModel):
    ir_version: int
    opsets: dict[str, int]
    """Versions by domain. The default domain is `ai.onnx`."""
    inputs: list[TensorSummary]
    outputs: list[TensorSummary]
    operators: dict[str, int]
    """Nodes by operator, in sub-graphs and functions too, commonest first."""
    nodes: int
    bytes: int
    """The size of all the model's files."""


class Report(BaseModel):
    steps: list[SerializeAsAny[StepReport]]
    verification: Verification
    before: ModelSummary
    after: ModelSummary
