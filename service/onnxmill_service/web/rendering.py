"""Renders templates, in which all text is escaped, and gives every page the same guards."""

import io
import json
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from rich import filesize
from ruamel.yaml import YAML

from onnxmill.core import phrases
from onnxmill.core.errors import Error
from onnxmill.core.options import describe_problems
from onnxmill.steps.registry import findings
from onnxmill_service.api.problems import STATUSES
from onnxmill_service.errors import Forbidden, InvalidRequest, Unauthorized

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("onnxmill_service.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{phrases.count(int(seconds // length), unit)} ago"
    return "just now"


def as_yaml(document: object) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.width = 100
    writer.indent(sequence=4, offset=2)
    writer.dump(document, text)
    return text.getvalue()


templates.filters |= {
    "ago": _ago,
    "bytes": filesize.decimal,
    "counted": phrases.count,
    "duration": phrases.duration,
    "findings": findings,
    "opsets": phrases.opsets,
    "pretty": lambda document: json.dumps(document, indent=2, ensure_ascii=False),
    "signature": phrases.signature,
    "yaml": as_yaml,
}


def render(request: Request, template: str, *, status: int = 200, **values: Any) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    return HTMLResponse(templates.get_template(template).render(request=request, caller=caller, **values), status)


def go_to(path: str) -> RedirectResponse:
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


class PageRoute(APIRoute):
    """Refuses posts from other sites, and answers an error with a page."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                _check_origin(request)
                response = await handle(request)
            except Unauthorized:
                here = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
                response = go_to(f"/sign-in?{urlencode({'next': here})}")
            except RequestValidationError as error:
                response = _error_page(request, InvalidRequest(describe_problems(error.errors())))
            except Error as error:
                response = _error_page(request, error)
            for name, value in HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return guarded


def page_router() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)


def _error_page(request: Request, error: Error) -> Response:
    status = STATUSES.get(error.code, HTTPStatus.UNPROCESSABLE_ENTITY)
    return render(request, "error.html", status=status, error=error, title=HTTPStatus(status).phrase)


def _check_origin(request: Request) -> None:
    """A page's script cannot set either header. SameSite alone would let in another port of the same host."""
    if request.method in ("GET", "HEAD"):
        return
    fetched_from, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin", "")
    if not (fetched_from == "same-origin" if fetched_from else origin.partition("://")[2] == request.url.netloc):
        raise Forbidden("This form was sent from another site. Programs use the API under /v1.")
