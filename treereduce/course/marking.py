"""Trying a student's answer on examples, and putting the outcome into words."""

import copy
import html
import math
import reprlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal

State = Literal["right", "wrong", "blank"]
Mistake = tuple[Any, str]  # what a typical wrong answer gives, and the hint for it

_LOOKS: Final = {
    "right": ("✓ Right.", "#2e9e5b"),
    "wrong": ("✗ Not yet.", "#d9534f"),
    "blank": ("○ Your turn.", "#8a8f98"),
}

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
_short.maxlist = _short.maxtuple = _short.maxdict = _short.maxset = 12
show = _short.repr


@dataclass(frozen=True, repr=False)
class Verdict:
    """The outcome of an exercise, which is true if the answer is right. `hint` says what to try next."""

    state: State
    hint: str = ""

    def __bool__(self) -> bool:
        return self.state == "right"

    def __repr__(self) -> str:
        return f"{_LOOKS[self.state][0]} {self.hint}".strip()

    def _repr_html_(self) -> str:
        title, colour = _LOOKS[self.state]
        style = f"border-left: 4px solid {colour}; padding: 4px 10px; white-space: pre-wrap"
        return f'<div style="{style}"><b>{title}</b> <span>{html.escape(self.hint)}</span></div>'


class Wrong(Exception):
    """The answer is wrong. The message is the hint."""


def mark(checker: Callable[[Any], None], answer: Any) -> Verdict:
    """What `checker` makes of the answer. No mistake of the student's leaves as an exception."""
    if answer is ...:
        return Verdict("blank", "Put your answer in place of the three dots, and run the cell again.")
    try:
        checker(answer)
    except NotImplementedError:
        return Verdict("blank", "Write your code in place of the line that raises, and run the cell again.")
    except Wrong as wrong:
        return Verdict("wrong", str(wrong))
    return Verdict("right")


def written(function: Any, arguments: Sequence[Any]) -> str:
    """A call as the student would write it."""
    return f"{getattr(function, '__name__', 'answer')}({', '.join(map(show, arguments))})"


def call(function: Any, *arguments: Any) -> Any:
    """What a student's function gives for copies of the arguments. A generator is run into a list."""
    if not callable(function):
        raise Wrong(f"The answer should be a function, not {show(function)}. Give its name, without ().")
    try:
        got = function(*copy.deepcopy(arguments))
        got = list(got) if isinstance(got, Iterator) else got
    except NotImplementedError:
        raise
    except Exception as error:
        line = traceback.extract_tb(error.__traceback__)[1:2]
        place = f"\nIt happened at: {line[0].line}" if line and line[0].line else ""
        raise Wrong(f"{written(function, arguments)} raised {error!r}.{place}") from error
    if got is None:
        raise Wrong(f"{written(function, arguments)} gave None. Is a return or a yield missing?")
    return got


def same(got: Any, right: Any) -> bool:
    """Equality, but for the rounding of floats."""
    try:
        return math.isclose(got, right, rel_tol=1e-6) if isinstance(right, float) else bool(got == right)
    except (TypeError, ValueError):  # such as a text for a number, or an array for a list
        return False


def _hint_for(got: Any, hint: str, mistakes: Sequence[Mistake]) -> str:
    return next((special for value, special in mistakes if same(got, value)), hint)


def expect_call(function: Any, arguments: Sequence[Any], right: Any, hint: str, *mistakes: Mistake) -> None:
    """Raise `Wrong`, showing the example, unless the function gives `right`."""
    got = call(function, *arguments)
    if not same(got, right):
        example = f"{written(function, arguments)} gave {show(got)}, and should give {show(right)}."
        raise Wrong(f"{example}\n{_hint_for(got, hint, mistakes)}")


def expect_value(got: Any, right: Any, hint: str, *mistakes: Mistake) -> None:
    """Raise `Wrong`, keeping `right` secret, unless `got` is that."""
    if not same(got, right):
        raise Wrong(f"It is not {show(got)}. {_hint_for(got, hint, mistakes)}")


def as_set(got: Any) -> set[Any]:
    """An answer that is a choice of several numbers or names, in whatever brackets."""
    if isinstance(got, set | frozenset | list | tuple) and all(isinstance(one, int | str) for one in got):
        return set(got)
    raise Wrong(f"The answer should be a list, in square brackets, not {show(got)}.")
