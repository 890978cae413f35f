"""A rule as a pipeline holds it. Importing this module loads no engine."""

from onnxmill.pipeline.options import Integer, Name, Options


class RuleOpsets(Options):
    min: Integer | None = None
    max: Integer | None = None


class Rule(Options):
    """Replaces every match of a pattern."""

    name: Name
    match: str
    where: str | None = None
    replace: str
    opsets: RuleOpsets | None = None
    approximate: bool = False


PackName = Name
