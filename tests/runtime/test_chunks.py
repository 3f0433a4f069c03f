"""Chunks on disk: the cache and its bound, checksums, compression and the rule for "the same file"."""

import gzip
import os
import pickle
import shutil
import stat
import subprocess
import sys
import tempfile
from collections import Counter
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import treereduce as tr
from tests.runtime.support import events, wait_for
from treereduce.runtime.links import Frames
from treereduce.runtime.loading import Loan
from treereduce.runtime.shelf import BOUND_VARIABLE, Shelf
from treereduce.runtime.slices import RETRIAL_PERIOD, Gauge, Manifest, Pull, pack, unpack

MB = 10**6


def write_words(path, seed, nbytes=3 * MB):
    """Returns the file's word counts."""
    random = Random(seed)
    lines = [f"{number:07} {random.randrange(100):02} {'x' * 988}" for number in range(nbytes // 1000)]
    path.write_text("\n".join(lines) + "\n")
    return Counter(path.read_text().split())


def count(cluster, path, **options):
    job = tr.Job(lambda line: [(word, 1) for word in line.split()], sum)
    options = {"chunks": 6, "replicas": 3, "backup_tasks": False} | options
    return cluster.submit(job, tr.read_text(path), **options)


def shelved(cluster):
    return sorted((cluster._head.folder / "chunks").glob("?" * 64))  # not the drafts


def carried(run):
    return sum(event.get("carried", 0) for event in events(run, "arrive"))


@pytest.fixture
def cluster(cluster):
    """The shared cluster, with nothing on its disk. Its engines may still believe otherwise."""
    for path in shelved(cluster):
        path.unlink(missing_ok=True)
    return cluster


def test_a_host_keeps_one_private_copy_and_a_second_run_sends_nothing(cluster, tmp_path):
    counts = write_words(tmp_path / "in.txt", 1)
    first = count(cluster, tmp_path / "in.txt", replicas="all")
    assert first.result(60) == counts
    assert 3 * MB <= carried(first) < 3.01 * MB  # once, and not compressed
    assert [stat.S_IMODE(path.stat().st_mode) for path in shelved(cluster)] == [0o600] * 6
    second = count(cluster, tmp_path / "in.txt", replicas="all")
    assert second.result(60) == counts
    assert (carried(second), [e for e in events(second, "send") if e["source"] < 0]) == (0, [])


def test_a_copy_is_known_by_its_content_and_an_edit_is_not_taken_for_the_file(cluster, tmp_path):
    counts = write_words(tmp_path / "in.txt", 2)
    count(cluster, tmp_path / "in.txt").result(60)
    copied = count(cluster, shutil.copy(tmp_path / "in.txt", tmp_path / "copy.txt"))
    assert (copied.result(60), carried(copied)) == (counts, 0)
    with (tmp_path / "in.txt").open("r+") as file:
        file.write("edited!")
    edited = count(cluster, tmp_path / "in.txt")
    assert edited.result(60) == counts - Counter(["0000000"]) + Counter(["edited!"])
    assert 0 < carried(edited) < MB  # one chunk of the six


@pytest.mark.parametrize("harm", ["flip", "truncate", "delete"])
def test_a_damaged_chunk_is_sent_again_and_never_mapped(cluster, tmp_path, harm):
    counts = write_words(tmp_path / "in.txt", harm)
    count(cluster, tmp_path / "in.txt").result(60)
    for path in shelved(cluster):
        data = path.read_bytes()
        path.write_bytes(data[:-100] if harm == "truncate" else data[:-100] + b"y" + data[-99:])
        if harm == "delete":
            path.unlink()
    run = count(cluster, tmp_path / "in.txt")
    assert run.result(60) == counts
    assert carried(run) >= 3 * MB


def test_slices_that_are_damaged_on_their_way_are_sent_again_but_not_for_ever(cluster, tmp_path, monkeypatch):
    counts, sound, harms = write_words(tmp_path / "in.txt", 3), Loan.slice, [True] * 3

    def damaged(loan, pull):
        return sound(loan, pull).replace(b"x", b"y", 1) if harms and harms.pop() else sound(loan, pull)

    monkeypatch.setattr(Loan, "slice", damaged)
    assert (count(cluster, tmp_path / "in.txt").result(60), harms) == (counts, [])
    harms += [True] * 1000
    write_words(tmp_path / "in.txt", 4)
    with pytest.raises(tr.ClusterError, match=r"damaged 11 times on its way to engine \d"):
        count(cluster, tmp_path / "in.txt").result(60)


def test_a_kill_and_a_new_master_leave_the_answer_alone(cluster, tmp_path):
    counts = write_words(tmp_path / "in.txt", 5)
    faults = [tr.faults.kill(3, phase="map"), tr.faults.kill("master", phase="sort")]
    assert count(cluster, tmp_path / "in.txt", faults=faults).result(60) == counts


def test_every_kind_of_input_can_be_streamed(cluster, tmp_path):
    random = Random(6)
    rows = [{"n": number, "text": random.randbytes(500).hex()} for number in range(2500)]
    (tmp_path / "in.csv").write_text("n,text\n" + "".join(f"{row['n']},{row['text']}\n" for row in rows))
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress((tmp_path / "in.csv").read_bytes(), 1))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in.parquet", row_group_size=500)
    job = tr.Job(lambda row: [(int(row["n"]), row["text"])], max)
    csvs = [tr.read_csv(tmp_path / name) for name in ("in.csv", "in.csv.gz")]
    for data in (*csvs, tr.read_parquet(tmp_path / "in.parquet")):
        run = cluster.submit(job, data, replicas=2)
        assert run.result(60) == {row["n"]: row["text"] for row in rows}
        assert carried(run) > MB


def test_the_cache_is_bounded_and_ends_with_the_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv(BOUND_VARIABLE, "0.0021")
    counts = write_words(tmp_path / "in.txt", 7)
    with tr.Cluster(engines=2) as cluster:
        folder = cluster._head.folder
        paused = count(cluster, tmp_path / "in.txt", paused=True)
        paused.break_at(phase="merge", round=1)
        paused.resume()
        wait_for(lambda: len(shelved(cluster)) == 6)  # a run may need more than the bound
        paused.cancel()
        wait_for(lambda: 0 < len(shelved(cluster)) <= 4)
        assert count(cluster, tmp_path / "in.txt").result(60) == counts
        wait_for(lambda: 0 < len(shelved(cluster)) <= 4)
    assert not folder.exists()


ON_A_SMALL_DISK = """
import sys, treereduce as tr
with tr.Cluster(engines=1) as cluster:
    for path in sys.argv[1:]:
        try:
            print(cluster.submit(tr.Job(lambda line: [(0, 1)], sum), tr.read_text(path), replicas=1, chunks=8)
                .result(60)[0])
        except tr.ClusterError as error:
            print(error)
"""


def test_a_full_disk_is_a_clear_error_and_the_cluster_goes_on(tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("a small disk needs a mount namespace")
    paths = [tmp_path / name for name in "abcd"]
    for path, megabytes in zip(paths, (5, 5, 12, 2), strict=True):
        write_words(path, path.name, megabytes * MB)
    mount = 'mount -t tmpfs -o size=8m none "$TMPDIR" && exec "$@"'
    command = ["unshare", "-m", "sh", "-c", mount, "sh", sys.executable, "-c", ON_A_SMALL_DISK, *paths]
    with tempfile.TemporaryDirectory() as disk:  # short enough for the paths of sockets
        environment = os.environ | {"TMPDIR": disk, BOUND_VARIABLE: "1"}
        printed = subprocess.check_output(command, env=environment, text=True, timeout=120)
    a, b, error, d = printed.splitlines()
    assert (a, b, d) == ("5000", "5000", "2000")  # the cache gave way
    assert "Engine 0" in error and "No space left on device. Free some space" in error


def test_the_least_recently_used_chunk_goes_first_and_so_does_a_dead_engines_draft(tmp_path, monkeypatch):
    shelf, manifests = Shelf(tmp_path), [Manifest.of([bytes([number]) * 100]) for number in range(3)]
    for number, manifest in enumerate(manifests):
        assert shelf.write(manifest, [bytes([number]) * 100])
        os.utime(shelf.folder / manifest.digest, (number, number))
    assert shelf.read(manifests[0]) == [bytes(100)]
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        (shelf.folder / f"{ended.pid}-a.draft").touch()
    monkeypatch.setenv(BOUND_VARIABLE, "2.5e-7")
    assert shelf.trim() == set(os.listdir(shelf.folder)) == {manifests[0].digest, manifests[2].digest}
    monkeypatch.setenv(BOUND_VARIABLE, "lots")
    with pytest.raises(tr.ClusterError, match="number of gigabytes"):
        shelf.trim()


def test_slices_span_frames_and_survive_compression():
    frames = Frames([b"", b"a" * 300, b"", Random(0).randbytes(300), b"c" * 7, b""])
    loan, whole = Loan(frames), b"".join(frames)
    assert pickle.loads(pickle.dumps(loan)) == Manifest.of(frames)
    for start, stop in [(0, 607), (0, 300), (299, 301), (300, 600), (600, 607)]:
        pull = Pull(1, 0, loan.manifest.digest, start, stop, compress=True)
        packed = pack(pull, loan.slice(pull))
        assert unpack(pull, packed) == whole[start:stop]
        assert (packed.nbytes < stop - start) == (start == 0)
    assert unpack(pull, Frames([b"junk"])) is None


@pytest.mark.parametrize(("link", "compressed"), [(12e6, 64), (110e6, 60), (1200e6, 4)])
def test_compression_is_used_where_it_is_faster(link, compressed):
    gauge, choices = Gauge(), []
    for _ in range(4 * RETRIAL_PERIOD):
        choices.append(gauge.compress())
        gauge.timed(choices[-1], 64 * MB, 64 * MB / (min(3 * link, 290e6) if choices[-1] else link))
    assert sum(choices) == compressed
