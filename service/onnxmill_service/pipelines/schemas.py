"""How a request names a saved pipeline."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from onnxmill.pipeline.document import Pipeline

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
NAME = rf"^{_NAME}$"
REFERENCE = rf"^{_NAME}(@[1-9][0-9]{{0,8}})?$"


def _as_one_form(pipeline: object) -> object:
    """Left to itself, a union would report the problems of both its members."""
    if not isinstance(pipeline, str):
        return Pipeline.model_validate(pipeline)
    if not re.fullmatch(REFERENCE, pipeline):
        raise ValueError("give a pipeline as an object with `steps`, or a saved one's name, such as edge or edge@3.")
    return pipeline


PipelineOrName = Annotated[
    Pipeline | Annotated[str, Field(pattern=REFERENCE)],
    BeforeValidator(_as_one_form),
    Field(description="A pipeline, or the name of a saved one: `edge` for its newest version, or `edge@3`."),
]
