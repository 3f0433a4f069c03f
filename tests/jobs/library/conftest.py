import random
from types import SimpleNamespace

import polars as pl
import pytest

from treereduce.inputs import cut
from treereduce.jobs.evaluate import combine, map_chunk
from treereduce.jobs.shipping import pack_job, unpack_job
from treereduce.tables import Result, pack, unpack
from treereduce.trace.phases import Unwatched


class OneProcess:
    """The steps that engines take, in this process: each chunk mapped alone, then all combined."""

    def __init__(self, chunks, spool):
        self.chunks, self.spool, self.submitted = chunks, spool, []

    def store(self, data):
        hints = {"ranks": 1, "chunk_bytes": None, "usual_bytes": 1, "per_rank": 1}
        return cut(data, chunks=self.chunks, spool=self.spool, **hints)

    def submit(self, job, data):
        self.submitted.append(data)
        job, source = unpack_job(pack_job(job)), self.store(data)
        partials = [
            unpack(pack(map_chunk(job, chunk, source.payloads.get(number), Unwatched(), final=False)))
            for number, chunk in enumerate(source.chunks)
        ]
        result = Result([unpack(pack(combine(job, partials, Unwatched(), final=True)))])
        return SimpleNamespace(result=lambda: result)


@pytest.fixture(params=[1, 7], ids="{} chunks".format)
def local(request, tmp_path):
    return OneProcess(request.param, tmp_path / "spool")


@pytest.fixture
def answer(local):
    return lambda job, data: dict(local.submit(job, data).result())


@pytest.fixture
def sales():
    rng = random.Random(3)
    rows = [
        {
            "row": row,
            "city": rng.choice(["Oslo", "Zürich", "a,b", "Lima"]),
            "year": rng.randrange(2020, 2023),
            "price": rng.choice([None, rng.uniform(-5, 100), rng.uniform(0, 1)]),
        }
        for row in range(300)
    ]
    return pl.DataFrame(rows)
