"""Evaluating a job step by step as engines would, in this process."""

import subprocess
import sys
import textwrap
from pathlib import Path

from treereduce.inputs import cut
from treereduce.jobs.evaluate import combine, map_chunk, split
from treereduce.tables import Result, pack, unpack
from treereduce.trace.phases import Unwatched

ROOT = Path(__file__).parents[2]


def same(record):
    """A mapper for records that are pairs already."""
    yield record


def chunks_of(data, chunks=None, chunk_bytes=None):
    hints = {"usual_bytes": 1 << 30, "per_rank": 1, "spool": Path("never-made")}
    source = cut(data, ranks=1, chunks=chunks, chunk_bytes=chunk_bytes, **hints)
    return [(chunk, source.payloads.get(number)) for number, chunk in enumerate(source.chunks)]


def sent(table):
    """The table after a journey in read-only frames that are not aligned."""
    return unpack([memoryview(b"x" + bytes(frame))[1:] for frame in pack(table)])


def fold(job, tables, fan_in=2):
    while len(tables) > fan_in:
        groups = [tables[first : first + fan_in] for first in range(0, len(tables), fan_in)]
        tables = [sent(combine(job, group, Unwatched(), final=False)) for group in groups]
    return sent(combine(job, tables, Unwatched(), final=True))


def run_chunks(job, chunks, fan_in=2, parts=1):
    alone = len(chunks) == 1 and parts == 1
    tables = [sent(map_chunk(job, chunk, payload, Unwatched(), final=alone)) for chunk, payload in chunks]
    if parts == 1:
        return Result(tables if alone else [fold(job, tables, fan_in)])
    pieces = [[sent(piece) for piece in split(table, parts, Unwatched())] for table in tables]
    return Result([fold(job, list(part), fan_in) for part in zip(*pieces, strict=True)])


def run(job, data, chunks=None, chunk_bytes=None, **options):
    return run_chunks(job, chunks_of(data, chunks, chunk_bytes), **options)


def run_lists(job, *lists, **options):
    """Each list of records is one chunk."""
    return run_chunks(job, [chunks_of(records, 1)[0] for records in lists], **options)


def python(code, *arguments, cwd=ROOT, env=None):
    """What the code prints in a new process, in which it is `__main__` as a notebook's cells are."""
    code = f"import sys; sys.path.append({str(ROOT)!r})\n{textwrap.dedent(code)}"
    command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
