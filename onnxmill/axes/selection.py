"""Turns a step's `axes: {tensor: {axis: ...}}` into the axes of a model that it means."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import onnx_ir as ir

from onnxmill.core.errors import InvalidPipeline, UnknownName
from onnxmill.core.options import Missing
from onnxmill.graph.lookup import report_missing
from onnxmill.shapes.declared import Axis

Setting = TypeVar("Setting")


class Selector(NamedTuple):
    named: Mapping[str, Sequence[ir.Value]]
    """The tensors that an exact name may mean."""
    globbed: Sequence[ir.Value]
    """The tensors that a glob may match."""
    rank: Callable[[ir.Value], int | None]
    fits_glob: Callable[[Axis], bool]
    """A glob passes over the axes that the step cannot apply to. An exact name does not, and so gets an error."""
    kind: str = "tensor"

    def select(
        self, settings: Mapping[str, Mapping[int, Setting]], missing: Missing, warnings: list[str]
    ) -> dict[Axis, Setting]:
        """An exact name wins over a glob, and a later glob over an earlier one."""
        by_glob: dict[Axis, Setting] = {}
        by_name: dict[Axis, Setting] = {}
        for name, by_position in settings.items():
            if name in self.named:
                for value in self.named[name]:
                    by_name |= self._named_axes(value, by_position, missing, warnings)
                continue
            matches = [value for value in self.globbed if fnmatch.fnmatchcase(value.name or "", name)]
            found = {
                axis: setting
                for value in matches
                for position, setting in by_position.items()
                if (axis := self._axis(value, position)) and self.fits_glob(axis)
            }
            if not matches:
                report_missing(self.kind, name, self.named, missing, warnings)
            elif not found:
                warnings.append(f"No {self.kind} that matches {name!r} has an axis that this step applies to.")
            by_glob |= found
        return by_glob | by_name

    def _named_axes(
        self, value: ir.Value, by_position: Mapping[int, Setting], missing: Missing, warnings: list[str]
    ) -> dict[Axis, Setting]:
        axes: dict[Axis, Setting] = {}
        for position, setting in by_position.items():
            if (axis := self._axis(value, position)) is None:
                rank = self.rank(value)
                problem = f"{value.name!r} has no axis {position}: its rank is {'not known' if rank is None else rank}."
                if missing == "error":
                    raise UnknownName(f"{problem} Axes count from 0, or back from -1.")
                warnings.append(problem)
            elif axes.setdefault(axis, setting) != setting:
                raise InvalidPipeline(f"The step gives {axis} twice, as {axes[axis]!r} and as {setting!r}.")
        return axes

    def _axis(self, value: ir.Value, position: int) -> Axis | None:
        rank = self.rank(value) or 0
        return Axis(value, position % rank) if -rank <= position < rank else None
