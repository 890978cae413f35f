"""Backtracking without recursion, since a node may have thousands of inputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

StateT = TypeVar("StateT")


def in_turn(steps: Sequence[Callable[[StateT], Iterable[StateT]]], start: StateT) -> Iterator[StateT]:
    """Yield every state that taking each step, in order, can reach."""
    stack: list[Iterator[StateT]] = [iter((start,))]
    while stack:
        state = next(stack[-1], None)
        if state is None:
            stack.pop()
        elif len(stack) > len(steps):
            yield state
        else:
            stack.append(iter(steps[len(stack) - 1](state)))


def repeatedly(step: Callable[[StateT], Iterator[StateT]], start: StateT) -> Iterator[StateT]:
    """Yield every state that taking the step once or more can reach, the farthest first."""
    stack = [(start, step(start))]
    while stack:
        further = next(stack[-1][1], None)
        if further is not None:
            stack.append((further, step(further)))
        elif (reached := stack.pop()[0]) is not start:
            yield reached
