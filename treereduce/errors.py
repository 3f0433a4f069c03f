"""Every error that treereduce raises. Each carries one message, so that it crosses processes whole."""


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
