"""Chunks between PCs: four of them, with two engines each."""

import shutil
import time
from collections import Counter
from random import Random

import pytest

import treereduce as tr
from tests.runtime.support import events, wait_for

MB = 10**6
PCS = 4
LENGTHS = tr.Job(lambda line: [("characters", len(line))], sum)
WORDS = tr.Job(lambda line: Counter(line.split()).items(), sum)


def shelved(pc):
    return list(pc.folder.glob("tmp/*/chunks/*"))


@pytest.fixture(scope="module")
def cluster(room):
    with room.cluster(engines=2) as cluster:
        yield cluster
        assert any(shelved(pc) for pc in room.pcs)
    wait_for(lambda: not any(shelved(pc) for pc in room.pcs))


def carried(run):
    return sum(event.get("carried", 0) for event in events(run, "arrive"))


def prose(seed):
    """About 4 MB of lines, and their word counts."""
    random = Random(seed)
    lines = [" ".join(random.choices(["tree", "map", "reduce", f"{seed}"], k=200)) for _ in range(4000)]
    return lines, Counter(" ".join(lines).split())


def test_the_input_leaves_the_head_once_and_reaches_each_pc_once(room, cluster):
    noise = Random(0).randbytes(16 * MB).replace(b"\r", b" ")
    (room.folder / "noise").write_bytes(noise)
    sent, runs = [room.sent_bytes()], []
    for _ in range(2):
        runs.append(
            cluster.submit(LENGTHS, tr.read_text(room.folder / "noise", encoding="latin-1"), replicas="all")
        )
        assert runs[-1].result(60)["characters"] == len(noise) - noise.count(b"\n")
        sent.append(room.sent_bytes())
    assert len(noise) < sent[1] - sent[0] < 1.2 * len(noise)
    assert sent[2] - sent[1] < 0.05 * len(noise)  # heartbeats and orders
    assert sum(path.stat().st_size for path in shelved(room.pcs[0])) < 1.01 * len(noise)
    assert not [event for event in events(runs[1], "send") if event["source"] < 0]
    crossings = Counter(e["value"] for e in events(runs[0], "arrive") if e.get("carried"))
    assert 1 < max(crossings.values()) <= PCS


def test_text_is_compressed_and_a_list_is_known_by_its_content(room, cluster):
    lines, counts = prose(1)
    options = {"replicas": 1, "steal": False, "backup_tasks": False}
    for least, most in (1, 2 * MB), (0, 0):
        run = cluster.submit(WORDS, list(lines), **options)
        assert run.result(60) == counts
        assert least <= carried(run) <= most


def test_replicas_go_to_distinct_pcs_and_are_made_again_when_their_engines_die(room, cluster):
    def endless(line):
        while True:
            time.sleep(0.05)

    def pcs_by_chunk(pcs):
        return Counter(path.name for pc in pcs for path in shelved(pc) if path.name not in before)

    before = {path.name for pc in room.pcs for path in shelved(pc)}
    run = cluster.submit(tr.Job(endless, sum), prose(2)[0], chunks=8, backup_tasks=False)
    wait_for(lambda: list(pcs_by_chunk(room.pcs).values()) == [3] * 8)
    for engine in cluster.engines:
        if engine.host == room.pcs[0].name:
            engine.kill()
    wait_for(lambda: list(pcs_by_chunk(room.pcs[1:]).values()) == [3] * 8)
    run.cancel()
    cluster.reset()


def test_a_pcs_own_file_at_the_same_path_is_not_the_input(room, cluster):
    (room.folder / "same.txt").write_text("head\n" * 8)
    for pc in room.pcs:
        (pc.folder / "same.txt").write_text("mine\n" * 8)
        shutil.copystat(room.folder / "same.txt", pc.folder / "same.txt")
    assert cluster.submit(WORDS, tr.read_text(room.folder / "same.txt")).result(60) == {"head": 8}


def test_pcs_that_lose_each_other_for_good_finish_through_the_head(room, cluster):
    lines, counts = prose(3)
    room.partition(room.pcs[:2], room.pcs[2:])
    try:
        run = cluster.submit(WORDS, lines, topology="star", steal=False, backup_tasks=False)
        assert run.result(60) == counts
    finally:
        room.heal()
    assert not events(run, "engine", state="dead")
