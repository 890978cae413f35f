"""What all answers share."""

from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict

Item = TypeVar("Item")


class Answer(BaseModel):
    """The base of what the API returns."""

    model_config = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True, serialize_by_alias=True
    )


class Page(Answer, Generic[Item]):
    items: list[Item]
    next: str | None
    """Pass this as `cursor` for the next page. It is null on the last."""
