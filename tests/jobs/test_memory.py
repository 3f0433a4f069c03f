"""Freed memory is kept for reuse, but never at anyone's cost."""

import pytest

from tests.jobs.driving import python
from treereduce.jobs import memory

PROGRAM = """
    import time, psutil, treereduce as tr
    from treereduce.jobs import memory

    def held():
        return psutil.Process().memory_info().rss - before > 100e6

    memory.machine_memory = lambda: (10**12, 10**12)
    memory.KEEP_S = 10**6
    memory.reuse_freed_memory()
    before = psutil.Process().memory_info().rss
    len(b"x" * (200 * 10**6))
    print(held())
    {cause}
    deadline = time.monotonic() + 60
    while held() and time.monotonic() < deadline:
        time.sleep(0.1)
    print(held())
"""
CAUSES = {
    "idle": "memory.KEEP_S = 1",
    "a full machine": "memory.machine_memory = lambda: (10**12, 4 * 10**11)",
    "the limit": "memory.MemoryLimit(tr.Job(str.split, sum, memory_bytes=before + 10**8)).check(10**7)",
}


@pytest.mark.skipif(memory._trim is None, reason="needs glibc")
@pytest.mark.parametrize("cause", CAUSES.values(), ids=CAUSES)
def test_freed_memory_is_kept_and_then_given_back(cause):
    assert python(PROGRAM.format(cause=cause)).split() == ["True", "False"]
