"""What can be proved about a regular expression, so that kernels may find its matches."""

import re
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from treereduce.tables.columns import Array

# The only way to read a pattern exactly as `re` does. Whatever is not recognised below goes to `re` itself.
_parser: Any = import_module("re._parser")
_compiler: Any = import_module("re._compiler")

_ONE_CHARACTER = "LITERAL", "NOT_LITERAL", "IN", "ANY"
_REPEATS = "MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT"


@dataclass(frozen=True, eq=False)
class Alphabet:
    """Characters outside of which a pattern neither matches nor looks.

    So its matches in a line are its matches in each run of these characters, taken alone.
    """

    members: Array
    """A 1 for each code point in the alphabet. Line ends never are."""
    runs_match: bool
    """Whether the matches are exactly the runs, as for `[a-z]+`."""


@lru_cache(maxsize=16)
def alphabet_of(pattern: re.Pattern[str]) -> Alphabet | None:
    """The pattern's alphabet, or None if it looks further: at the ends of a line, ahead or behind."""
    tree = _parser.parse(pattern.pattern, pattern.flags)
    atoms = _atoms(tree)
    if atoms is None or tree.getwidth()[0] == 0:
        return None
    every_character = np.arange(0x110000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    members = np.zeros(0x110000, np.uint8)
    for atom in {repr(atom): atom for atom in atoms}.values():
        repeated = _parser.MAX_REPEAT, (1, _parser.MAXREPEAT, _parser.SubPattern(tree.state, [atom]))
        runs = _compiler.compile(_parser.SubPattern(tree.state, [repeated]), pattern.flags)
        for run in runs.finditer(every_character):
            members[run.start() : run.end()] = 1
    members[[ord("\n"), ord("\r")]] = 0
    return Alphabet(members, _is_one_class_repeated(tree))


def _atoms(tree: Any) -> list[Any] | None:
    """The parts of a parsed pattern that each match, or look at, one character."""
    atoms = []
    for operator, argument in tree:
        if operator.name in _ONE_CHARACTER:
            atoms.append((operator, argument))
            continue
        if operator.name == "AT" and argument.name == "AT_BOUNDARY":
            branches = [_parser.parse(r"\w")]
        elif operator.name in _REPEATS:
            branches = [argument[2]]
        elif operator.name == "SUBPATTERN" and argument[1:3] == (0, 0):  # a group that sets no flags
            branches = [argument[3]]
        elif operator.name == "BRANCH":
            branches = argument[1]
        else:
            return None
        for inner in map(_atoms, branches):
            if inner is None:
                return None
            atoms += inner
    return atoms


def _is_one_class_repeated(tree: Any) -> bool:
    if len(tree) != 1 or tree[0][0].name != "MAX_REPEAT":
        return False
    least, most, body = tree[0][1]
    return (least, most) == (1, _parser.MAXREPEAT) and len(body) == 1 and body[0][0].name in _ONE_CHARACTER
