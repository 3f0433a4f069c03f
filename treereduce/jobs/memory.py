"""An engine's memory: its limit, what it keeps for reuse, and the garbage collector's share of its time."""

import ctypes
import gc
import sys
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

# Freed memory is kept until the engine has been idle this long, and only while this share is free.
KEEP_S = 30
ROOMY_SHARE = 0.5
IDLE_LOAD = 0.05
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_trim = getattr(_libc, "malloc_trim", None)  # only glibc has it


def machine_memory() -> tuple[int, int]:
    """The total and the available bytes of this machine, or of the container if that has less."""
    import psutil

    memory = psutil.virtual_memory()
    with suppress(OSError, ValueError, KeyError):  # not Linux, or the limit is "max"
        total = int((CGROUP / "memory.max").read_text())
        used = dict(line.split() for line in (CGROUP / "memory.stat").read_text().splitlines())
        return min(memory.total, total), min(memory.available, total - int(used["anon"]))
    return memory.total, memory.available


def reuse_freed_memory() -> None:
    """Have this process keep what it frees, for a while.

    glibc gives each large block back at once, and a step then spends up to a third of its time on
    page faults for the next.
    """
    if _libc and _trim:
        _libc.mallopt(M_MMAP_MAX, 0)
        _libc.mallopt(M_TRIM_THRESHOLD, -1)
        threading.Thread(target=_give_back, name="treereduce memory", daemon=True).start()


def _give_back() -> None:
    idle_s = 0
    while _trim:
        before = time.process_time()
        time.sleep(1)
        idle_s = idle_s + 1 if time.process_time() - before < IDLE_LOAD else 0
        total, available = machine_memory()
        if idle_s >= KEEP_S or available < total * ROOMY_SHARE:
            _trim(0)


class MemoryLimit:
    """Stops a step with an error before the operating system would kill its engine."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._due = time.monotonic() + CHECK_EVERY_S

    def check(self, needed: int = 0) -> None:
        """Raise unless there is room for `needed` more bytes. It is cheap enough to call often."""
        if needed < CHECK_FROM_BYTES and time.monotonic() < self._due:
            return
        if (shortage := self._shortage(needed)) and _trim:
            _trim(0)  # what was kept for reuse does not count
            shortage = self._shortage(needed)
        if shortage:
            self._refuse(*shortage)
        self._due = time.monotonic() + CHECK_EVERY_S

    def _shortage(self, needed: int) -> tuple[str, str] | None:
        import psutil

        total, available = machine_memory()
        used = psutil.Process().memory_info().rss
        limit = self._job.memory_bytes or int(total * ENGINE_SHARE)
        if used + needed > limit:
            return f"needs more than its limit of {limit >> 20:,} MB", ", or raise Job(memory_bytes=)"
        if available - needed < total * FREE_SHARE:
            return f"uses {used >> 20:,} MB, and its machine has only {available >> 20:,} MB left", ""
        return None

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
