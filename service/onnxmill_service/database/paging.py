"""Reads a list a page at a time, by a cursor that later rows do not move."""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import JSON, ColumnElement, Connection, Label, Select, Text, cast, func, literal

from onnxmill.core.schemas.base import Item, Page
from onnxmill_service.database.columns import AnyRow
from onnxmill_service.database.tables import pipeline_documents

MAX_PAGE_SIZE = 500
MAX_PAGE_BYTES = 8 * 2**20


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
    """Return rows from the highest `number` down: `paging.limit` of them, or fewer if they are large."""
    if paging.cursor:
        query = query.where(number < int(paging.cursor))
    query = query.order_by(number.desc())
    documents = [column for column in query.selected_columns if isinstance(column.type, JSON)]
    size = sum(map(_size, documents), start=literal(0))
    sizes = connection.scalars(query.with_only_columns(size, maintain_column_froms=True).limit(paging.limit)).all()
    limit = fitting if (fitting := rows_that_fit(sizes)) < len(sizes) else paging.limit
    rows = connection.execute(query.limit(limit + 1)).all()
    page = rows[:limit]
    return Page(items=list(map(as_item, page)), next=str(page[-1].number) if len(rows) > len(page) else None)


def rows_that_fit(sizes: Iterable[int]) -> int:
    """The first always does, or a list could not go on."""
    return max(1, sum(total <= MAX_PAGE_BYTES for total in accumulate(sizes)))


def _size(column: ColumnElement[Any]) -> ColumnElement[int]:
    if isinstance(column, Label) and column.element is pipeline_documents.c.document:
        return pipeline_documents.c.size
    return func.coalesce(func.length(cast(column, Text)), 0)
