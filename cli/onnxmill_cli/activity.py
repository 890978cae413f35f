"""The line that shows what a long command is doing. It goes to standard error, and only to a terminal."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass

from rich.filesize import decimal
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

from onnxmill_cli.terminal import console, printable

STAGES = {
    "fetch": "Fetching the source",
    "load": "Loading",
    "transform": "Transforming",
    "save": "Saving",
    "verify": "Verifying",
    "publish": "Publishing",
}


@dataclass(frozen=True)
class ProgressLine:
    progress: Progress
    task: TaskID

    def update(self, doing: str, done: float = 0, total: float = 1) -> None:
        self.progress.update(self.task, description=printable(doing), completed=done, total=total)

    def stage(self, stage: str, step: int | None, step_types: Sequence[str]) -> None:
        """Show a run's progress. Each step counts as much as each of the other stages."""
        stages = list(STAGES)
        done = stages.index(stage) + (len(step_types) - 1 if stages.index(stage) > stages.index("transform") else 0)
        doing = STAGES[stage] if step is None else f"Step {step + 1} of {len(step_types)}: {step_types[step]}"
        self.update(doing, done + (step or 0), len(stages) + len(step_types) - 1)

    def detail(self, doing: str) -> None:
        """Say what the present step is doing, and leave the bar where it is."""
        self.progress.update(self.task, description=printable(doing))

    def uploading(self, name: str, done: int, size: int) -> None:
        self.update(f"Uploading {decimal(done)} of {decimal(size)}: {name}", done, size)

    def downloading(self, name: str, done: int, size: int) -> None:
        self.update(f"Downloading {decimal(done)} of {decimal(size)}: {name}", done, size)


@contextmanager
def activity(doing: str) -> Iterator[ProgressLine]:
    """Show the line until the block ends. Whatever a plug-in prints meanwhile stays off standard output."""
    progress = Progress(
        SpinnerColumn(),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        console=console(stderr=True),
        disable=not sys.stderr.isatty(),
        transient=True,
        expand=True,
    )
    with redirect_stdout(sys.stderr), progress:
        yield ProgressLine(progress, progress.add_task(printable(doing), total=None))
