"""The checks of the exercises, a module for each notebook. They hold examples and hints, not solutions."""

from collections.abc import Callable
from typing import Any, Final

from treereduce.course.exercises import failures, jobs, lab, masters, phases, scale, tree
from treereduce.course.marking import Verdict, mark
from treereduce.errors import UsageError

CHECKERS: Final[dict[str, Callable[[Any], None]]] = {
    name.removeprefix("check_"): checker
    for notebook in (phases, tree, jobs, failures, masters, scale, lab)
    for name, checker in vars(notebook).items()
    if name.startswith("check_")
}


def check(exercise: str, answer: Any) -> Verdict:
    """Mark the answer to an exercise. A blank or wrong answer gives a hint, and raises nothing.

    >>> check("parent", lambda rank: rank - 1).state
    'wrong'
    """
    if exercise not in CHECKERS:
        raise UsageError(f"There is no exercise {exercise!r}. There are: {', '.join(CHECKERS)}.")
    return mark(CHECKERS[exercise], answer)
