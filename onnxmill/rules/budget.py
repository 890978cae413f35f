"""Bounds the work and memory that rules, which anyone may send, can take."""

from collections.abc import Hashable

from onnxmill.core.errors import LimitExceeded

MAX_INTEGER_BITS = 128
MAX_STEPS_AT_ONE_NODE = 250_000
BASE_STEPS, STEPS_PER_NODE = 2_000_000, 5_000
BASE_NEW_NODES, NEW_NODES_PER_NODE = 10_000, 50
BASE_ELEMENTS, ELEMENTS_PER_NODE, ELEMENTS_PER_ELEMENT_READ = 2**24, 2**12, 32


class RuleBudget:
    """What one application of rules to a model may spend. It grows with the model, never with the rules."""

    def __init__(self, nodes: int) -> None:
        self._most_steps = BASE_STEPS + STEPS_PER_NODE * nodes
        self._most_nodes = BASE_NEW_NODES + NEW_NODES_PER_NODE * nodes
        self._most_elements = BASE_ELEMENTS + ELEMENTS_PER_NODE * nodes
        self._steps = self._nodes = self._elements = self._stop_at = 0
        self._accounted: set[Hashable] = set()

    def start_attempt(self) -> None:
        self._stop_at = min(self._steps + MAX_STEPS_AT_ONE_NODE, self._most_steps)

    def spend_steps(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > self._stop_at:
            limit = (
                f"{MAX_STEPS_AT_ONE_NODE:,} steps at one node"
                if self._stop_at < self._most_steps
                else f"{self._most_steps:,} steps for this model"
            )
            raise LimitExceeded(f"matching and evaluating pass the limit of {limit}. Use fewer stars or shorter lists.")

    def spend_node(self) -> None:
        self._nodes += 1
        if self._nodes > self._most_nodes:
            raise LimitExceeded(f"the rules pass the limit of {self._most_nodes:,} new nodes for this model.")

    def spend_elements(self, count: int) -> None:
        """Pay for an array before it is made, or scanned."""
        self._elements += count
        if self._elements > self._most_elements:
            raise LimitExceeded(f"the rules pass the limit of {self._most_elements:,} array elements for this model.")

    def credit(self, constant: Hashable, elements: int) -> None:
        """Allow work in proportion to a constant that a rule reads. Each counts once."""
        if constant not in self._accounted:
            self._accounted.add(constant)
            self._most_elements += ELEMENTS_PER_ELEMENT_READ * elements

    def deny_credit(self, constant: Hashable) -> None:
        """Note a constant that a rule made. Credit for those would let arrays grow without end."""
        self._accounted.add(constant)


def check_integer_bits(bits: int) -> None:
    if bits > MAX_INTEGER_BITS:
        raise LimitExceeded(f"an integer passes the limit of {MAX_INTEGER_BITS} bits.")
