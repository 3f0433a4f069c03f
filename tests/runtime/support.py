"""Jobs and waits for the tests that use real engines."""

import subprocess
import sys
import textwrap
import time

import psutil

import treereduce as tr

LETTERS = list("abcdefghijklmnopqrstuvwx")


def concatenation(seconds=0.0):
    """Order-sensitive: its result is the input, spelled out."""

    def slowly(record):
        time.sleep(seconds)
        yield "text", record

    return tr.Job(map=slowly, reduce=tr.associative(lambda key, values: "".join(values)))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (met := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return met


def events(run, kind, **fields):
    return [e for e in list(run.trace.events) if e["kind"] == kind and fields.items() <= e.items()]


def running(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


def script(source, **options):
    """Run Python source in a process of its own, with its standard output piped."""
    command = [sys.executable, "-u", "-c", "import treereduce as tr\n" + textwrap.dedent(source)]
    return psutil.Popen(command, stdout=subprocess.PIPE, text=True, **options)
