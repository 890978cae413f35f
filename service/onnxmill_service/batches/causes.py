"""Groups a batch's failures by cause, although their messages name different files, nodes and sizes."""

import re
from collections import defaultdict
from collections.abc import Iterable

from onnxmill.core.errors import listing
from onnxmill.core.schemas.batches import FailureGroup
from onnxmill.core.schemas.jobs import JobError

MAX_CAUSE_CHARACTERS = 400

_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
_FIRST_SENTENCE = re.compile(rf"(?:{_QUOTED}|.)*?(?=[.:]?$|\. [A-Z])")
_PARTICULAR = re.compile(rf"({_QUOTED}|\w+://?\S+|\b\d+(?:[,.]\d+)*(?:e[-+]?\d+)?\b)")


def group_failures(failures: Iterable[tuple[str, JobError]]) -> list[FailureGroup]:
    """Take each failed source with its error, and return the commonest cause first."""
    groups: dict[tuple[str, str | None, tuple[str, ...]], list[tuple[str, list[str]]]] = defaultdict(list)
    for source, error in failures:
        # Split by a pattern that captures, a sentence has its particulars at the odd places.
        parts = [cause] if (cause := _blocked_conversion(error)) else _PARTICULAR.split(_first_sentence(error.message))
        groups[error.code, error.step, tuple(parts[::2])].append((source, parts))
    found = [
        FailureGroup(
            cause=_in_common([parts for _, parts in members]),
            code=code,
            step=step,
            count=len(members),
            sources=[source for source, _ in members],
        )
        for (code, step, _), members in groups.items()
    ]
    return sorted(found, key=lambda group: -group.count)


def _blocked_conversion(error: JobError) -> str | None:
    operators = sorted({blocker["operator"] for blocker in error.details.get("blockers", [])})
    subject = listing(operators) + (" together" if len(operators) > 1 else "")
    for limit, direction in (("lowest_opset", "below"), ("highest_opset", "above")):
        if operators and limit in error.details:
            return f"{subject} cannot go {direction} opset {error.details[limit]}"
    return None


def _first_sentence(message: str) -> str:
    """A line that ends in a colon introduces a list, whose first entry then says what is wrong."""
    first, _, rest = message[:MAX_CAUSE_CHARACTERS].partition("\n")
    line = f"{first} {rest.partition(chr(10))[0].lstrip('- ')}" if first.endswith(":") else first
    sentence = _FIRST_SENTENCE.match(line)
    return sentence[0] if sentence else line


def _in_common(sentences: list[list[str]]) -> str:
    return "".join(parts[0] if len(set(parts)) == 1 else "…" for parts in zip(*sentences, strict=True))
