import pickle

import pytest

from treereduce.inputs import cut


@pytest.fixture
def write(tmp_path):
    def write(data, name="data.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return path

    return write


@pytest.fixture
def chunked(tmp_path):
    def chunked(data, **options):
        usual = {"ranks": 1, "chunks": None, "chunk_bytes": None, "usual_bytes": 1 << 25, "per_rank": 1}
        return cut(data, spool=tmp_path / "spool", **usual | options)

    return chunked


@pytest.fixture
def batches(chunked):
    """The batches that engines would see: read in place or, if `shipped`, from payloads."""

    def batches(data, columns=None, shipped=False, **options):
        source = chunked(data, **options)
        found = []
        for number, chunk in enumerate(pickle.loads(pickle.dumps(source.chunks))):
            payload = chunk.load() if shipped and chunk.in_place else source.payloads.get(number)
            frames = payload and [memoryview(frame).toreadonly() for frame in payload]
            found += chunk.batches(frames, columns)
        return found

    return batches


@pytest.fixture
def records(batches):
    return lambda data, **options: [
        record for batch in batches(data, **options) for record in batch.records()
    ]


@pytest.fixture
def table_rows(batches):
    """The rows as a batch mapper sees them."""
    return lambda data, **options: [r for b in batches(data, **options) for r in b.columns().to_pylist()]


@pytest.fixture
def at_every_cut(records):
    """The records of a file, checked to be the same at every chunk size, in place and shipped."""

    def at_every_cut(read, path, **options):
        reader = read(path, **options)
        whole = list(reader)
        for size in range(1, path.stat().st_size + 1):
            for shipped in False, True:
                assert records(reader, chunk_bytes=size, shipped=shipped) == whole, size
        return whole

    return at_every_cut


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Put the seams between reads inside small files."""
    for module in "lines", "quotes":
        monkeypatch.setattr(f"treereduce.inputs.{module}.BATCH_BYTES", 7)
        monkeypatch.setattr(f"treereduce.inputs.{module}.GLANCE_BYTES", 2)
    monkeypatch.setattr("treereduce.inputs.decoding.BATCH_BYTES", 5)
