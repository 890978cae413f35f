"""A trigger as callers send it."""

from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from onnxmill.core.schemas.triggers import ProviderName
from onnxmill_service.batches.destinations import DestinationText
from onnxmill_service.batches.schemas import MAX_GLOBS, Selection
from onnxmill_service.jobs.schemas import ONE_LINE, JobOptions, ShortText, WeightsWait
from onnxmill_service.pipelines import PipelineOrName
from onnxmill_service.triggers.providers import PROVIDERS
from onnxmill_service.triggers.webhooks import EventFilter
from onnxmill_service.uris import Prefix


class TriggerOptions(JobOptions, Selection):
    provider: ProviderName
    pipeline: PipelineOrName
    source: Prefix | None = None
    """Only events under this prefix count. It is also what a destination mirrors, and what a rescan lists."""
    destination: DestinationText | None = None
    """A prefix that mirrors the source, or a template over `{path}`, `{stem}`, `{model}` and `{version}`. By default,
    a place in the service's store."""
    events: list[ShortText] | None = Field(None, min_length=1, max_length=MAX_GLOBS)
    """By default, new objects or versions."""
    refs: list[ShortText] | None = Field(None, min_length=1, max_length=MAX_GLOBS)
    """Globs of the hub's branches and tags, by default `main`; or of MLflow's aliases."""
    pointer: Annotated[str, Field(max_length=256, pattern="^/" + ONE_LINE[1:])] | None = None
    """For `generic` and `cloudevents`, the JSON pointer to the source. By default `/source`, or else `/uri`."""
    wait_for_weights_seconds: WeightsWait = 900
    """How long a job waits for a weights file that is not there yet."""

    @model_validator(mode="after")
    def _has_known_events(self) -> Self:
        known = PROVIDERS[self.provider].events
        if self.events and self.provider != "cloudevents" and not set(self.events) <= set(known):
            raise ValueError(f"the events of {self.provider} are: {', '.join(known) or 'none, so leave `events` out'}.")
        return self

    def event_filter(self) -> EventFilter:
        return EventFilter(self.events or PROVIDERS[self.provider].events[:1], self.refs, self.pointer)

    def selection(self) -> Selection:
        return Selection(include=self.include or list(PROVIDERS[self.provider].include), exclude=self.exclude)


class TriggerRequest(TriggerOptions):
    secret: Annotated[SecretStr, Field(min_length=8, max_length=256)]
    """What the sender proves itself with. It is never shown again."""

    @model_validator(mode="after")
    def _has_a_sendable_secret(self) -> Self:
        secret = self.secret.get_secret_value()
        if not (secret.isascii() and secret.isprintable()) or secret != secret.strip():
            raise ValueError("the secret travels in a header: use printable ASCII, with no space at either end.")
        return self
