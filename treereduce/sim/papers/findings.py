"""One published claim beside what we find."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Finding(NamedTuple):
    """`checks` are the parts of the claim, each with whether it held. `figures` have captions.

    `causes` says which mechanisms of the model lie behind the figures.
    """

    title: str
    source: str
    claim: str
    ours: Sequence[str]
    assumptions: Sequence[str]
    checks: dict[str, bool]
    figures: Sequence[tuple[str, Any]] = ()
    causes: Sequence[str] = ()

    @property
    def verdict(self) -> str:
        held = self.checks.values()
        return "agrees" if all(held) else "agrees in part" if any(held) else "disagrees"
