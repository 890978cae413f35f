"""Refuses a body that is too large: by its declared length if it has one, or else as it arrives."""

from fastapi import HTTPException, Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 4 * 2**20


def allow_body(request: Request, most_bytes: int) -> None:
    """Set another limit for this request, before its body is read."""
    request.scope["max_body_bytes"] = most_bytes


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        def check(size: int) -> None:
            limit = scope.get("max_body_bytes", MAX_BODY_BYTES)
            if size > limit:
                raise HTTPException(413, f"The request's body is larger than the limit of {limit:,} bytes.")

        async def receive_within_limit() -> Message:
            nonlocal received
            if not received:
                check(int(Headers(scope=scope).get("Content-Length", 0)))
            message = await receive()
            received += len(message.get("body", b""))
            check(received)
            return message

        await self.app(scope, receive_within_limit if scope["type"] == "http" else receive, send)
