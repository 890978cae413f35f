"""Adds the pages to the API's app."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from onnxmill_service.web import jobs, overviews, reference, sessions, submitting, viewer


def add_pages(app: FastAPI) -> None:
    for module in (sessions, jobs, submitting, overviews, viewer, reference):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[("onnxmill_service.web", "static")]))
    app.mount("/netron", StaticFiles(packages=[("netron", ".")]))
