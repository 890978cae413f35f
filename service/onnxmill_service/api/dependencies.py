"""What routes ask for: the service, and a caller with a role. These are `async` so that they take no thread."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from onnxmill_service.access.callers import Caller, Permissions, Role
from onnxmill_service.access.keys import ADMIN, find_caller
from onnxmill_service.context import Service
from onnxmill_service.errors import Unauthorized
from onnxmill_service.jobs.schemas import ShortText

MAX_WAIT_SECONDS = 300

_bearer = HTTPBearer(auto_error=False, scheme_name="key", description="An API key.")


async def get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def authenticate(request: Request, secret: str) -> Caller:
    admin_key: str | None = request.app.state.admin_key
    if admin_key and hmac.compare_digest(secret.encode(), admin_key.encode()):
        return ADMIN
    return await run_in_threadpool(find_caller, (await get_service(request)).database, secret)


def _with_role(role: Role) -> Callable[..., Awaitable[Permissions]]:
    async def permissions(
        request: Request, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
    ) -> Permissions:
        if credentials is None:
            raise Unauthorized("Send your key in the header `Authorization: Bearer KEY`.")
        caller = await authenticate(request, credentials.credentials)
        caller.require(role)
        return Permissions((await get_service(request)).settings, caller)

    return permissions


TheService = Annotated[Service, Depends(get_service)]
Reader = Annotated[Permissions, Depends(_with_role("read"))]
Submitter = Annotated[Permissions, Depends(_with_role("submit"))]
Admin = Annotated[Permissions, Depends(_with_role("admin"))]

Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for a final state.")]
IdempotencyKey = Annotated[
    ShortText | None, Header(description="A request that is sent again with the same key makes nothing new.")
]
