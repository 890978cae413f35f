"""Proves inequalities between sizes. A proof is always right; the lack of one means nothing."""

import math
from collections.abc import Iterator, MutableMapping

from onnxmill.shapes.expressions import Atom, Expr, Monomial, Size, TooComplex, from_terms

MAX_PROOF_STEPS = 48

Interval = tuple[float, float]  # integers, or an infinity
_Direction = frozenset[tuple[Monomial, int]]
_HUGE = 2**256  # keeps products of bounds clear of the range in which they no longer mix with float infinities


class Bounds:
    """The least values that some sizes are known to have."""

    def __init__(self, known: MutableMapping[_Direction, int] | None = None) -> None:
        self._known = {} if known is None else known

    def at_most(self, small: Size, large: Size) -> bool:
        try:
            return self._prove(large - small, iter(range(MAX_PROOF_STEPS)))
        except TooComplex:
            return False

    def learn(self, size: Size) -> None:
        """Take it as given that the size is at least 0."""
        if isinstance(size, int) or self.interval(size)[0] >= 0:
            return
        direction, scale, constant = _split(size)
        least = self._known[direction] = -(constant // scale)
        if len(direction) != 1:
            return
        ((monomial, sign),) = direction
        if len(monomial) != 1:
            return
        (atom,) = monomial
        if atom.kind == ("min" if sign > 0 else "max"):
            for operand in atom.operands:
                self.learn(sign * operand - least)
        elif atom.kind == "quotient" and isinstance(divisor := atom.operands[1], int):
            self.learn(sign * atom.operands[0] - least * divisor + (divisor - 1 if sign < 0 else 0))

    def interval(self, size: Size) -> Interval:
        if isinstance(size, int):
            return _widened(size, size)
        low: float = 0
        high: float = 0
        for monomial, coefficient in size.terms.items():
            term = _widened(coefficient, coefficient)
            for atom in monomial:
                term = _times(term, self._atom_interval(atom))
            low, high = low + term[0], high + term[1]
        if self._known:
            direction, scale, constant = _split(size)
            if direction in self._known:
                low = max(low, self._known[direction] * scale + constant)
        return _widened(low, high)

    def _atom_interval(self, atom: Atom) -> Interval:
        low, high = self._structural_interval(atom)
        if self._known:
            low = max(low, self._known.get(frozenset([((atom,), 1)]), low))
            high = min(high, -self._known.get(frozenset([((atom,), -1)]), -high))
        return _widened(low, high)

    def _structural_interval(self, atom: Atom) -> Interval:
        if atom.kind == "symbol":
            return 0, math.inf
        lows, highs = zip(*map(self.interval, atom.operands), strict=True)
        if atom.kind == "min":
            return min(lows), min(highs)
        if atom.kind == "max":
            return max(lows), max(highs)
        if atom.kind == "broadcast":
            return (max(lows) if min(lows) >= 1 else 0), max(highs)
        if isinstance(divisor := atom.operands[1], int):
            low, high = (bound if math.isinf(bound) else bound // divisor for bound in (lows[0], highs[0]))
            return low, high
        return (0, highs[0]) if min(lows) >= 0 else (-math.inf, math.inf)

    def _prove(self, size: Size, steps: Iterator[int]) -> bool:
        """Prove that the size is at least 0, by cases over one of its atoms at a time."""
        if isinstance(size, int):
            return size >= 0
        low, high = self.interval(size)
        if low >= 0 or high < 0 or next(steps, None) is None:
            return low >= 0
        lone = [monomial[0] for monomial in size.terms if len(monomial) == 1 and monomial[0].kind != "symbol"]
        outermost_first = sorted(lone, key=lambda atom: (-len(atom), atom))
        return any(self._prove_by_cases(size, atom, steps) for atom in outermost_first)

    def _prove_by_cases(self, size: Expr, atom: Atom, steps: Iterator[int]) -> bool:
        coefficient = size.terms[atom,]
        rest = from_terms({**size.terms, (atom,): 0})
        if atom.kind == "quotient":
            dividend, divisor = atom.operands
            if not isinstance(divisor, int):
                return False
            # x - d + 1 <= d*(x//d) <= x, and an integer above -1 is at least 0.
            worst = dividend - divisor + 1 if coefficient > 0 else dividend
            return self._prove(coefficient * worst + divisor * rest + divisor - 1, steps)
        cases = (self._prove(coefficient * operand + rest, steps) for operand in atom.operands)
        return any(cases) if atom.kind == ("max" if coefficient > 0 else "min") else all(cases)


def _split(size: Expr) -> tuple[_Direction, int, int]:
    """Write the size as `scale*direction + constant`."""
    scale = math.gcd(*(value for key, value in size.terms.items() if key))
    return frozenset((key, value // scale) for key, value in size.terms.items() if key), scale, size.terms.get((), 0)


def _times(left: Interval, right: Interval) -> Interval:
    corners = [a * b if a and b else 0 for a in left for b in right]
    return _widened(min(corners), max(corners))


def _widened(low: float, high: float) -> Interval:
    return (-math.inf if low < -_HUGE else min(low, _HUGE)), (math.inf if high > _HUGE else max(high, -_HUGE))
