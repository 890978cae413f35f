"""Decides which edit each input gets. A glob passes over the inputs that its edit does not suit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import onnx_ir as ir

from onnxmill.core.options import Missing
from onnxmill.graph.globs import choose_settings, suit_form

if TYPE_CHECKING:
    from onnxmill.steps.edit_inputs import InputEdit


def select(
    model: ir.Model, edits: Mapping[str, InputEdit], missing: Missing, warnings: list[str]
) -> dict[ir.Value, InputEdit]:
    return choose_settings("input", list(model.graph.inputs), edits, _suited, missing, warnings)


def _suited(values: list[ir.Value], edit: InputEdit) -> list[ir.Value]:
    values = [value for value in values if value.is_initializer() == edit.freezes_default]
    if edit.mean or edit.std:
        values = [value for value in values if value.dtype is not None and value.dtype.is_floating_point()]
    return values if edit.freezes_default else suit_form(values, edit)
