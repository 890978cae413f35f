"""`/docs`: the OpenAPI document as a page."""

from typing import Any

from fastapi import Request, Response

from onnxmill_service.web.rendering import page_router, render

router = page_router()


@router.get("/docs")
def reference_page(request: Request) -> Response:
    document = request.app.openapi()
    by_tag: dict[str, list[dict[str, Any]]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            tag = operation.get("tags", ["Other"])[-1]
            by_tag.setdefault(tag, []).append({"path": path, "method": method.upper(), **operation})
    return render(request, "reference.html", document=document, by_tag=by_tag)
