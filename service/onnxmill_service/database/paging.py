"""Reads a list a page at a time, by a cursor that later rows do not move."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, Connection, Select

from onnxmill.core.schemas.base import Item, Page
from onnxmill_service.database.columns import AnyRow

MAX_PAGE_SIZE = 500


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    limit: int = Field(50, ge=1, le=MAX_PAGE_SIZE)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$")
    """The `next` of the page before."""


def read_page(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    number: ColumnElement[int],
    paging: Paging,
    as_item: Callable[[AnyRow], Item],
) -> Page[Item]:
    """Return rows from the highest `number` down."""
    if paging.cursor:
        query = query.where(number < int(paging.cursor))
    rows = connection.execute(query.order_by(number.desc()).limit(paging.limit + 1)).all()
    page = rows[: paging.limit]
    return Page(items=list(map(as_item, page)), next=str(page[-1].number) if len(rows) > len(page) else None)
