"""Pieces that several views share."""

from pathlib import Path

from rich.text import Text

from onnxmill_cli.terminal import text


def wrote(path: Path | None) -> Text | None:
    return text("Wrote ", (str(path), "bold")) if path else None


def first_few(items: list[Text], most: int) -> list[Text]:
    return items if len(items) <= most + 1 else [*items[:most], text((f"and {len(items) - most:,} more", "dim"))]
