"""The one table of decompositions: the ways to build an operator from others, keyed by domain and operator.

`target` searches it for an operator that a profile lacks. An opset adapter that rebuilds an operator is in it too.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from onnxmill.decompose.building import Adapter
from onnxmill.graph.schemas import Operator


@dataclass(frozen=True)
class Decomposition:
    build: Adapter
    version: int | None = None
    """The one version of the operator that it reads, to which a node is first converted. None if it reads any."""
    approximate: bool = False
    """Its values may differ by more than rounding, as by one step of a quantized type. It is a last resort."""

    @property
    def name(self) -> str:
        return self.build.__name__.replace("_", "-")


DECOMPOSITIONS: defaultdict[Operator, list[Decomposition]] = defaultdict(list)


def decomposes(*operators: str, version: int | None = None, approximate: bool = False) -> Callable[[Adapter], Adapter]:
    """Enter a function in the table. An operator is `Gemm` or `com.microsoft.FastGelu`."""

    def register(build: Adapter) -> Adapter:
        for operator in operators:
            DECOMPOSITIONS[Operator.named(operator)].append(Decomposition(build, version, approximate))
        return build

    return register
