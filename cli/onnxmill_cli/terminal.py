"""All output goes through here, so that a name from a model is never taken for markup or an escape sequence."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pydantic_core
import typer
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

PIPE_WIDTH = 100_000
"""Output that goes to a file or a program is not wrapped, so that each name can be found whole."""

Part = str | tuple[str, str]
"""Text, or text and its style."""
Cell = str | Text


def console(*, stderr: bool = False) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, width=None if is_terminal else PIPE_WIDTH, markup=False, emoji=False, highlight=False)


def printable(words: str) -> str:
    """Spell out, as Python does, whatever a terminal would obey or could not show."""
    spelled = "".join(character if character.isprintable() else repr(character)[1:-1] for character in words)
    encoding = sys.stdout.encoding or "utf-8"
    return spelled.encode(encoding, "backslashreplace").decode(encoding)


def text(*parts: Part) -> Text:
    """Return one line."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((printable(words), style) for words, style in styled))


def lines(items: Iterable[Cell]) -> Text:
    return Text("\n").join(map(_as_text, items))


def paragraph(message: str) -> Text:
    return lines(message.split("\n"))


def table(headers: Sequence[str | Column], rows: Iterable[Sequence[Cell]]) -> Table:
    """Return a table with no rules, whose cells wrap and lose nothing. Empty headers give it no header row."""
    columns = [Column(header, overflow="fold") if isinstance(header, str) else header for header in headers]
    has_header = any(column.header for column in columns)
    result = Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=has_header)
    for row in rows:
        result.add_row(*map(_as_text, row))
    return result


def whole(header: str = "", style: str = "") -> Column:
    """A column that never wraps."""
    return Column(header, no_wrap=True, style=style)


def numbers(header: str = "", style: str = "") -> Column:
    return Column(header, no_wrap=True, style=style, justify="right")


def fields(rows: Iterable[tuple[str, Cell | None]]) -> Table:
    """Return labels and their values, leaving out those that have none."""
    return table([whole(style="dim"), ""], [(label, value) for label, value in rows if value])


def unbroken(items: Iterable[Cell]) -> Text:
    """Return lines that are there to be copied: the terminal wraps them, so no break gets into them."""
    result = lines(items)
    result.no_wrap = True
    return result


def unbroken_fields(rows: Iterable[tuple[str, Cell | None]]) -> Text:
    given = [(label, value) for label, value in rows if value]
    width = max(len(label) for label, _ in given)
    return unbroken(text((label.ljust(width), "dim"), "  ") + _as_text(value) for label, value in given)


def show(*blocks: RenderableType | None) -> None:
    """Print blocks with an empty line between them."""
    output = console()
    with output.capture() as captured:
        for index, block in enumerate(block for block in blocks if block is not None):
            output.line(1 if index else 0)
            output.print(block, soft_wrap=isinstance(block, Text) and block.no_wrap is True)
    typer.echo("\n".join(line.rstrip(" ") for line in captured.get().split("\n")), nl=False, color=True)


def show_commands(heading: str, *commands: str) -> None:
    show(unbroken(["", heading, *(text("  ", (command, "cyan")) for command in commands)]))


def print_json(document: object) -> None:
    typer.echo(pydantic_core.to_json(document, indent=2, ensure_ascii=True, inf_nan_mode="null"))


def present(document: object, blocks: Callable[[], Iterable[RenderableType | None]], as_json: bool) -> None:
    """Print a command's result, for a program or for a person."""
    if as_json:
        print_json(document)
    else:
        show(*blocks())


def print_error(code: str, message: str, step: str | None = None) -> None:
    heading = text(("Error", "bold red"), f" in {step}" if step else "", (f" ({code})", "dim"))
    console(stderr=True).print(heading, paragraph(message), sep="\n")


def _as_text(cell: Cell) -> Text:
    return text(cell) if isinstance(cell, str) else cell


def wrote(path: Path | None, *beside: Path) -> Text | None:
    return lines([text("Wrote ", (str(each), "bold")) for each in (path, *beside)]) if path else None


def how_to_reproduce(path: Path) -> Text:
    command = subprocess.list2cmdline(["python", str(path)]) if os.name == "nt" else shlex.join(["python", str(path)])
    return unbroken([text("To see it in two small models, with numpy and onnxruntime: ", (command, "cyan"))])


def first_few(items: list[Text], most: int) -> list[Text]:
    return items if len(items) <= most + 1 else [*items[:most], text((f"and {len(items) - most:,} more", "dim"))]
