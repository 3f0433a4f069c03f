"""Errors that say where a job's own code failed, and what to change."""

import os
import traceback
from collections.abc import Callable
from typing import Any

from treereduce import errors
from treereduce.errors import JobError
from treereduce.tables.display import brief

# User code may call sys.exit(). Any other BaseException is the runtime withdrawing the step.
USER_ERRORS = (Exception, SystemExit, KeyboardInterrupt)

_PACKAGE = os.path.dirname(errors.__file__) + os.sep


class BadOutput(Exception):
    """What a mapper gave cannot be used. The message goes on from "The mapper"."""

    def at(self, place: str) -> JobError:
        """The error for the user."""
        return JobError(f"On {place}, the mapper {self}")


def failure(what: str, error: BaseException, hint: str = "") -> JobError:
    """An error that says `what` failed, and ends with the traceback of the user's code."""
    if isinstance(error, MemoryError):
        hint = "The engine ran out of memory. Use smaller chunks (chunk_bytes=), or keep less for each key."
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)]
    summary = "".join(traceback.format_exception_only(error)).strip()[:1000]
    parts = [f"{what}: {summary}", hint, "".join(report.format()).rstrip() if report.stack else ""]
    return JobError("\n\n".join(filter(None, parts)).encode(errors="backslashreplace").decode())


def check_output(output: Any) -> None:
    """Refuse what a mapper returned for one record, unless it can be a series of pairs."""
    if output is None:
        raise BadOutput("returned None. Use `yield key, value`, or return a list of pairs: [] for none.")
    if isinstance(output, dict):
        raise BadOutput(f"returned the dict {brief(output)}. Return its .items().")
    if isinstance(output, str | bytes) or not hasattr(output, "__iter__"):
        raise BadOutput(f"returned {brief(output)}. Use `yield key, value`, or return a list of pairs.")


def check_pair(pair: Any) -> None:
    """Refuse anything but a key and a value. A string of two characters would unpack, but is no pair."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise BadOutput(
            f"gave {brief(pair)}, which is not a (key, value) pair. Use `yield key, value`, or return "
            "a list of pairs: [(key, value)] for just one."
        )


def check_key(key: Any) -> None:
    """Refuse a key that a dict would refuse."""
    try:
        hash(key)
    except TypeError as error:
        raise BadOutput(
            f"gave the key {brief(key)}, which cannot be hashed ({error}). Use a tuple in place of a "
            "list, and a frozenset in place of a set."
        ) from None


def reducer_hint(reduce: Callable[..., Any], values: list[Any], error: BaseException) -> str:
    """Advice for a reducer that failed on a key and a list, if it works on two values."""
    if not isinstance(error, TypeError | AttributeError):
        return ""
    try:
        reduce(values[0], values[-1])
    except USER_ERRORS:
        return ""
    return (
        "A reducer is given a key and the list of all its values. This one seems to join two values, as for "
        "functools.reduce. If so, write reduce=lambda key, values: functools.reduce(function, values)."
    )
