"""An engine's memory: its limit, and the garbage collector's share of its time."""

import gc
import threading
import time
from contextlib import suppress
from pathlib import Path

from treereduce.errors import JobError
from treereduce.jobs.job import Job

CHECK_EVERY_S = 0.03
CHECK_FROM_BYTES = 1 << 22

# Of the machine's memory: what one engine may use by default, and what must stay free.
ENGINE_SHARE = 0.5
FREE_SHARE = 0.05

CGROUP = Path("/sys/fs/cgroup")


def machine_memory() -> tuple[int, int]:
    """The total and the available bytes of this machine, or of the container if that has less."""
    import psutil

    memory = psutil.virtual_memory()
    with suppress(OSError, ValueError, KeyError):  # not Linux, or the limit is "max"
        total = int((CGROUP / "memory.max").read_text())
        used = dict(line.split() for line in (CGROUP / "memory.stat").read_text().splitlines())
        return min(memory.total, total), min(memory.available, total - int(used["anon"]))
    return memory.total, memory.available


class MemoryLimit:
    """Stops a step with an error before the operating system would kill its engine."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._due = time.monotonic() + CHECK_EVERY_S

    def check(self, needed: int = 0) -> None:
        """Raise unless there is room for `needed` more bytes. It is cheap enough to call often."""
        if needed < CHECK_FROM_BYTES and time.monotonic() < self._due:
            return
        import psutil

        total, available = machine_memory()
        used = psutil.Process().memory_info().rss
        limit = self._job.memory_bytes or int(total * ENGINE_SHARE)
        if used + needed > limit:
            self._refuse(f"needs more than its limit of {limit >> 20:,} MB", ", or raise Job(memory_bytes=)")
        if available - needed < total * FREE_SHARE:
            self._refuse(f"uses {used >> 20:,} MB, and its machine has only {available >> 20:,} MB left", "")
        self._due = time.monotonic() + CHECK_EVERY_S

    def _refuse(self, problem: str, last_resort: str) -> None:
        remedy = (
            "Use smaller chunks (chunk_bytes=) or fewer distinct keys"
            if self._job.is_associative
            else "The reducer is not declared associative, so every value is kept until the end. "
            "Use a built-in or associative reducer"
        )
        raise JobError(
            f"Out of memory: an engine {problem}. {remedy}, or spread the keys over more machines "
            f"with a topology that partitions them{last_resort}."
        )


class _RareCollections:
    """While any step runs, the garbage collector looks at young objects only, and seldom.

    A step keeps millions of objects that form no cycle, and full collections would walk them again and
    again. Cycles that a mapper makes and drops are young, so they are still freed.
    """

    def __init__(self) -> None:
        self._lock, self._steps, self._usual = threading.Lock(), 0, gc.get_threshold()

    def __enter__(self) -> None:
        with self._lock:
            if not self._steps:
                self._usual = gc.get_threshold()
                gc.set_threshold(20_000, 1000, 1000)
            self._steps += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._steps -= 1
            if not self._steps:
                gc.set_threshold(*self._usual)


rare_collections = _RareCollections()
