"""How a step that is being evaluated reports its phases."""

from collections.abc import Callable
from typing import Protocol

Sample = list[str] | list[list[str]]


class Phases(Protocol):
    """Evaluation calls `begin(name)`, does that phase's work, and calls `end(...)`.

    `begin` may block (a paced or paused run) or raise a BaseException (a withdrawn step).
    """

    def begin(self, name: str) -> None: ...

    def end(
        self,
        count: int,
        nbytes: int | None = None,
        before: Callable[[], Sample] | None = None,
        after: Callable[[], Sample] | None = None,
    ) -> None:
        """The phase is over. `before` and `after` give short samples, and are called only if wanted."""


class Unwatched:
    """Phases that nobody records."""

    def begin(self, name: str) -> None:
        pass

    def end(
        self,
        count: int,
        nbytes: int | None = None,
        before: Callable[[], Sample] | None = None,
        after: Callable[[], Sample] | None = None,
    ) -> None:
        pass
