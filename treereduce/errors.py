"""Every error that treereduce raises. Each carries one message, so that it crosses processes whole."""

from numbers import Integral, Real


class TreeReduceError(Exception):
    """Base of every error that treereduce raises."""


class UsageError(TreeReduceError, ValueError):
    """An argument or option cannot work as given."""


class InputError(TreeReduceError):
    """The input cannot be read. The message names the file and line, or the record."""


class JobError(TreeReduceError):
    """The job's own code failed. The message ends with the traceback of that code."""


class ClusterError(TreeReduceError):
    """The cluster cannot start, or has lost more than a run can survive."""


class TraceError(TreeReduceError):
    """A stored trace cannot be opened."""


class RunCancelled(TreeReduceError):
    """The run was cancelled before it finished."""


class RunTimeout(TreeReduceError, TimeoutError):
    """The wait for a result ended first. The run itself goes on."""


def whole_number(name: str, value: object, *, least: int = 1, most: int = 2**62) -> int:
    """`value` as an int, or a `UsageError` that says what `name` may be."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    bounds = f"of at least {least}" if most == 2**62 else f"from {least} to {most:,}"
    raise UsageError(f"{name} must be a whole number {bounds}, not {value!r}.")


def real_number(name: str, value: object, *, least: float = 0, most: float = 1e9) -> float:
    """`value` as a float, or a `UsageError` that says what `name` may be."""
    if isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most:
        return float(value)
    raise UsageError(f"{name} must be a number from {least:,g} to {most:,g}, not {value!r}.")
