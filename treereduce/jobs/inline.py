"""The reference: a job run the plainest way, in this process."""

import tempfile
from pathlib import Path
from typing import Any

from treereduce.jobs.job import Job
from treereduce.jobs.reducers import built_in
from treereduce.tables import Result, Table
from treereduce.tables.keys import canonical, sort_order


def run_inline(job: Job, data: Any) -> Result:
    """The job's answer, computed in this process with a dict of lists, so that a debugger works."""
    from treereduce.inputs import cut

    groups: dict[Any, list[Any]] = {}
    with tempfile.TemporaryDirectory() as folder:
        source = cut(
            data,
            ranks=1,
            chunks=None,
            chunk_bytes=None,
            usual_bytes=1 << 25,
            per_rank=1,
            spool=Path(folder, "s"),
        )
        for number, chunk in enumerate(source.chunks):
            for batch in chunk.batches(source.payloads.get(number)):
                for record in batch.records():
                    for key, value in job.mapper_for(batch.file)(record):
                        groups.setdefault(canonical(key), []).append(value)
    reduce = built_in(job.reduce) or job.reduce
    keys = list(groups)
    keys = [keys[i] for i in sort_order(keys)]
    values = [reduce(key, groups[key]) for key in keys]
    if job.finish:
        values = list(map(job.finish, keys, values))
    return Result([Table(keys, values)])
