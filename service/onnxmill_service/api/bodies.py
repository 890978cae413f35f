"""Reads a request's body into its schema: strictly, and in a thread, since a pipeline's rules can take seconds."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Body, Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import SkipValidation, ValidationError

from onnxmill.core.errors import LimitExceeded
from onnxmill.core.options import Options

SMALL_BODY_BYTES = 2**14
MAX_NESTING = 64

Schema = TypeVar("Schema", bound=Options)
Place = tuple[str | int, ...]


def large_body_limiter() -> CapacityLimiter:
    """Large bodies take turns. Together they would end no sooner, and leave other requests no thread and no GIL."""
    return CapacityLimiter(1)


def parsed_body(
    schema: type[Schema], examples: dict[str, Any], parse_bytes: Callable[[bytes], Schema] | None = None
) -> Any:
    """Return the dependency. List it after a route's permissions, so that a stranger's body costs nothing.

    `parse_bytes` reads a body that was not sent as JSON. It is for a schema that is a pipeline, and has its errors.
    """

    def parse(sent: object, text: bytes) -> Schema:
        if isinstance(sent, bytes) and parse_bytes:
            return parse_bytes(sent)
        if not isinstance(sent, bytes) and (problem := next(_json_problems(text), None)):
            raise RequestValidationError([problem])
        if parse_bytes:
            return schema.parse(sent)
        try:
            return schema.model_validate(sent)
        except ValidationError as error:
            found = error.errors(include_url=False, include_input=False)
            raise RequestValidationError([{**one, "loc": ("body", *one["loc"])} for one in found], body=sent) from None

    async def body(request: Request, sent: Any) -> Schema:
        text = await request.body()
        limiter = request.app.state.large_body_limiter if len(text) > SMALL_BODY_BYTES else None
        return await to_thread.run_sync(parse, sent, text, limiter=limiter)

    # FastAPI describes the body by its schema, and leaves the validating to `parse`.
    body.__annotations__["sent"] = Annotated[schema, SkipValidation, Body(openapi_examples=examples)]
    return Depends(body)


def _json_problems(text: bytes) -> Iterator[dict[str, Any]]:
    """Find what JSON allows, and would be lost or could not be stored. Objects are read as tuples of pairs."""

    def search(value: object, place: Place) -> Iterator[tuple[Place, str]]:
        if len(place) > MAX_NESTING:
            raise LimitExceeded(f"The body is nested deeper than the limit of {MAX_NESTING} levels.")
        if isinstance(value, str) and not value.isascii() and value.encode(errors="replace").decode() != value:
            yield place, "this holds half of a surrogate pair, which is no character."
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from search(item, (*place, index))
        elif isinstance(value, tuple):
            counts = Counter(key for key, _ in value)
            for key, item in value:
                if counts[key] > 1:
                    yield (*place, key), "this key is given twice. Keep one."
                yield from search(key, (*place, key))
                yield from search(item, (*place, key))

    for place, message in search(json.loads(text, object_pairs_hook=tuple), ("body",)):
        yield {"type": "value_error", "loc": place, "msg": message}
