"""Chunks on their way through a room of 8 PCs, which are network namespaces. It needs root.

    python -m tests.benchmarks.broadcast traffic     what the master's interface sends, beside BroadcastView
    python -m tests.benchmarks.broadcast paper [GB]  the memory of the paper's job, calm and with a kill
    python -m tests.benchmarks.broadcast slow        what compression buys at 100 Mbps

`paper` needs four times its input in free disk.
"""

import contextlib
import gzip
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from random import Random

import psutil

import treereduce as tr
from tests.benchmarks.speed.data import GCIDE, MB, vocabulary, write_words
from tests.lab.room import Room, lacking
from tests.runtime.support import events, wait_for

PCS = 8
LENGTHS = tr.Job(lambda line: [("characters", len(line))], sum)


def write_noise(path, nbytes):
    """Lines that no compression shrinks, so that it cannot hide a second copy."""
    path.write_bytes(Random(0).randbytes(nbytes).replace(b"\r", b" "))


def write_english(path):
    path.write_bytes(gzip.decompress(GCIDE.read_bytes()))


def broadcast(room, cluster, path, **options):
    """Returns what the head sent, as a multiple of the file's size, and the run."""
    before, data = room.sent_bytes(), path.read_bytes()
    run = cluster.submit(LENGTHS, tr.read_text(path, encoding="latin-1"), replicas="all", **options)
    assert run.result(600)["characters"] == len(data) - data.count(b"\n")
    return (room.sent_bytes() - before) / len(data), run


def traffic(room):
    write_noise(noise := room.folder / "noise", 64 * MB)
    write_english(english := room.folder / "english")
    with room.cluster() as cluster:
        for path in noise, english:
            first, again = (broadcast(room, cluster, path)[0] for _ in range(2))
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            print(f"{path.name}, {size}: the head sent {first:.3f} times the input, and then {again:.2%}")
        before, data = room.sent_bytes(), noise.read_bytes()
        assert cluster.client.broadcast_view().apply_sync(len, data) == [len(data)] * PCS
        print(f"noise, BroadcastView: {(room.sent_bytes() - before) / len(data):.3f} times the input")


def slow(room):
    write_english(english := room.folder / "english")
    write_noise(noise := room.folder / "noise", english.stat().st_size)
    for machine in room.head, *room.pcs:
        machine.sh("tc qdisc add dev eth0 root tbf rate 100mbit burst 128kb latency 50ms")
    with room.cluster() as cluster:
        for path in noise, english:
            run = broadcast(room, cluster, path, chunk_bytes=MB)[1]
            seconds = max(events(run, "arrive", value=chunk)[0]["t"] for chunk in range(run.plan.chunks))
            print(f"{path.name}, {path.stat().st_size / 1e6:.0f} MB: it left the head in {seconds:.1f} s")


class Peaks:
    """The most that this process and each below it has had resident, as the kernel records it."""

    def __enter__(self):
        Path("/proc/self/clear_refs").write_text("5")
        self.by_pid, self._ended = {}, threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._thread.join()

    def _watch(self):
        ended = False
        while not ended:
            ended = self._ended.wait(0.5)
            for process in psutil.Process(), *psutil.Process().children(recursive=True):
                with contextlib.suppress(OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    self.by_pid[process.pid] = 1024 * int(status.split("VmHWM:")[1].split()[0])


def write_corpus(path, nbytes):
    """One block of Zipf text over and over, each time after a word of its own. Returns the word counts."""
    write_words(path, vocabulary(1_100_000), 48 * MB)
    block, counts = path.read_bytes(), Counter()
    copies = round(nbytes / len(block))
    with path.open("wb") as file:
        for number in range(copies):
            file.write(b"Block%d\n" % number + block)
    for line in block.decode().splitlines():
        counts.update(line.split())
    return {word: count * copies for word, count in counts.items()} | {f"Block{n}": 1 for n in range(copies)}


def paper(room, gigabytes=5):
    expected = write_corpus(path := room.folder / "corpus", float(gigabytes) * 2**30)
    print(f"{path.stat().st_size / 1e9:.2f} GB, {len(expected):,} distinct words")
    for kills in False, True:
        with room.cluster() as cluster, Peaks() as peaks:
            before, began = room.sent_bytes(), time.monotonic()
            run = cluster.submit(tr.jobs.word_count(), tr.read_text(path), chunk_bytes=64 * MB, replicas=3)
            if kills:
                wait_for(lambda run=run: len(events(run, "begin", phase="map")) > run.plan.chunks / 2, 3600)
                cluster.engines[2].kill()
            result, seconds = run.result(3600), time.monotonic() - began
            sent = (room.sent_bytes() - before) / path.stat().st_size
        assert dict(result) == expected
        head, other = peaks.by_pid.pop(psutil.Process().pid), max(peaks.by_pid.values())
        print(
            f"{'one kill' if kills else 'calm'}: exact in {seconds:.0f} s, "
            f"{len(events(run, 'engine', state='dead'))} dead; the head sent {sent:.2f} times the input; "
            f"peak memory {head / 1e6:.0f} MB in the master, {other / 1e6:.0f} MB elsewhere"
        )
        del result, run


if __name__ == "__main__":
    if reason := lacking():
        raise SystemExit(reason)
    with Room(PCS) as room:
        {"traffic": traffic, "paper": paper, "slow": slow}[sys.argv[1]](room, *sys.argv[2:])
