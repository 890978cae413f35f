"""How an adapter says that it cannot keep a node's meaning."""


class Refusal(Exception):
    """The message completes "The node cannot be converted, because ..."."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.helper: str | None = None
        """The operator of the node that failed, if an adapter made that node."""
        self.steps: list[int] = []
        """The versions being crossed, from that of the innermost node that an adapter made to that of the source's."""
