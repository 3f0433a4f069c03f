"""Healthy runs on real engines."""

import asyncio
import gc
import os
import sys
import threading
import weakref
from collections import Counter

import pytest

import treereduce as tr
from tests.runtime.support import LETTERS, concatenation, events, wait_for

TEXT = "".join(LETTERS)


def published_top_ten(shared_data):
    lines = (shared_data / "mit-6824" / "mr-testout.txt").read_text().splitlines()
    return [(word, int(count)) for word, count in (line.split(": ") for line in reversed(lines))]


@pytest.mark.parametrize("engines", [1, 2, 6, 7, 12, 40])
def test_the_books_give_the_published_top_ten_with_and_without_a_kill(shared_data, engines):
    job, books = tr.jobs.word_count(pattern="[A-Za-z]+"), tr.read_text(shared_data / "mit-6824" / "pg-*.txt")
    with tr.Cluster(engines=engines) as cluster:
        counts = cluster.submit(job, books).result(120)
        assert counts.top(10) == published_top_ten(shared_data)
        assert (len(counts), sum(counts.values())) == (22_107, 623_948)
        run = cluster.submit(job, books, faults=[tr.faults.kill(engines // 2, phase="sort")])
        if engines == 1:
            wait_for(lambda: events(run, "waiting"))
            cluster.add_engines(1)
        assert run.result(120) == counts
        assert events(run, "engine", engine=engines // 2, state="dead", cause="exit")


def test_six_engines_show_the_papers_example(cluster):
    run = cluster.submit(concatenation(), LETTERS, pace=0.05)
    assert run.result(60)["text"] == TEXT
    sends = events(run, "send", why="pair")
    rounds = [run.plan.steps[run.plan.consumer[event["value"]]].round for event in sends]
    pairs = sorted((round, e["source"], e["target"]) for round, e in zip(rounds, sends, strict=True))
    assert pairs == [(1, 1, 0), (1, 3, 2), (1, 5, 4), (2, 2, 0), (3, 4, 0)]
    # Rank 4 has nothing to do in round 2: it sends only once rank 0 has finished with rank 2's partial.
    order = [event["seq"] for event in (events(run, "done", engine=0)[-2], sends[rounds.index(3)])]
    assert order == sorted(order)
    own, pairing = ["map", "sort", "merge", "reduce"], ["sort", "merge", "reduce"]
    for engine, pairings in enumerate([3, 0, 1, 0, 1, 0]):
        assert [event["phase"] for event in events(run, "begin", engine=engine)] == own + pairing * pairings


@pytest.mark.parametrize(("replicas", "copies"), [(None, 0), (1, 1), (2, 2), ("all", 6)])
def test_chunks_are_read_in_place_placed_or_broadcast(cluster, tmp_path, replicas, copies):
    (tmp_path / "in.txt").write_text("\n".join(LETTERS))
    options = {"replicas": replicas, "chunks": 6, "backup_tasks": False}
    run = cluster.submit(
        concatenation(), tr.read_text(tmp_path / "in.txt"), pace=0.02 if replicas else None, **options
    )
    assert run.result(60)["text"] == TEXT
    sent = [event for event in events(run, "send") if event["value"] < 6]
    assert Counter(event["value"] for event in sent if event["source"] < 0) == Counter(
        range(6 * bool(copies))
    )
    assert len(sent) <= 6 * copies
    assert (len(sent) > 6) == (copies > 1)


def test_stored_data_is_sent_once(cluster):
    stored, options = cluster.store([letter * 3 for letter in LETTERS]), {"backup_tasks": False}
    first = cluster.submit(concatenation(), stored, **options)
    assert first.result(60)["text"] == "".join(letter * 3 for letter in LETTERS)
    second = cluster.submit(concatenation(), stored, **options)
    assert second.result(60) == first.result()
    assert (len(events(first, "send", why="chunk")), events(second, "send", why="chunk")) == (6, [])


@pytest.mark.parametrize("ranks", [1, 2, 5, 12, 21])
def test_any_number_of_ranks(cluster, ranks):
    run = cluster.submit(concatenation(), LETTERS, ranks=ranks)
    assert run.result(60)["text"] == TEXT
    assert len(events(run, "role", role="idle")) == max(0, 6 - ranks)


def test_empty_chunks_and_more_engines_than_chunks(cluster, tmp_path):
    for name, text in {"1": "", "2": "a\n", "3": ""}.items():
        (tmp_path / name).write_text(text)
    job = tr.jobs.word_count()
    assert cluster.submit(job, tr.read_text(tmp_path), ranks=8).result(60) == {"a": 1}
    assert cluster.submit(job, tr.read_text([tmp_path / "1", tmp_path / "3"]), ranks=8).result(60) == {}
    assert cluster.submit(job, [], replicas="all").result(60) == {}


def test_notebook_code_travels_with_its_globals_and_can_be_redefined(cluster):
    notebook = {"__name__": "__main__", "tr": tr}
    cell = "class Scale:\n def of(self, n): return n * FACTOR\ndef scaled(n): yield 'sum', Scale().of(n)\n"
    for factor in (2, 3):
        exec(f"FACTOR = {factor}\n{cell}", notebook)
        assert cluster.submit(tr.Job(notebook["scaled"], sum), range(10)).result(60) == {"sum": 45 * factor}


def test_several_runs_share_a_cluster_even_while_one_is_paused(cluster):
    paused = cluster.submit(concatenation(), LETTERS, paused=True)
    runs = [cluster.submit(concatenation(0.005), LETTERS[start:]) for start in range(5)]
    assert [run.result(60)["text"] for run in runs] == [TEXT[start:] for start in range(5)]
    assert not events(paused, "begin")
    with pytest.raises(tr.RunTimeout, match="paused"):
        paused.result(0.01)
    paused.resume()
    assert paused.result(60)["text"] == TEXT


def test_a_result_is_freed_with_its_run_without_the_garbage_collector(cluster):
    gc.disable()
    try:
        run = cluster.submit(concatenation(), LETTERS)
        assert run.result(60)["text"] == TEXT
        frames = weakref.ref(run._outcome.result()[0].content)
        del run
        wait_for(lambda: frames() is None)
    finally:
        gc.enable()


def test_a_run_can_be_awaited(cluster):
    async def main():
        return await cluster.submit(concatenation(), LETTERS)

    assert asyncio.run(main())["text"] == TEXT


def test_a_breakpoint_holds_the_run(cluster):
    run = cluster.submit(concatenation(), LETTERS, paused=True)
    run.break_at(phase="merge", round=2)
    run.resume()
    wait_for(lambda: events(run, "control", why="a breakpoint on engine 0"))
    assert max(run.plan.steps[event["step"]].round for event in events(run, "done")) < 2
    run.resume()
    assert run.result(60)["text"] == TEXT


def test_cancel_stops_an_endless_mapper(cluster):
    def endless(record):
        while True:
            pass

    def stepping():
        import sys

        return sum(frame.f_code.co_name == "endless" for frame in sys._current_frames().values())

    run = cluster.submit(tr.Job(endless, sum), [1], ranks=1)
    wait_for(lambda: sum(cluster.client[:].apply_sync(stepping)))
    run.cancel()
    assert run.state == "cancelled"
    with pytest.raises(tr.RunCancelled):
        run.result()
    wait_for(lambda: not sum(cluster.client[:].apply_sync(stepping)))


def test_what_a_mapper_prints_is_labelled_and_bounded(cluster, capsys):
    def chatty(record):
        for _ in range(10_000 if record else 1):
            print("seen", record)
        yield record, 1

    run = cluster.submit(tr.Job(chatty, sum), [0, 1], ranks=2, backup_tasks=False)
    run.result(60)
    (short,) = events(run, "output", step=0)
    assert short["text"] == "seen 0\n"
    assert 100 < sum(len(event["text"]) for event in events(run, "output", step=1)) < 3000
    run.result()
    assert capsys.readouterr().err.count(f"[engine {short['engine']}, chunk 0] seen 0") == 1


def raises(record):
    return [(record, 1 / (record != "b"))]


@pytest.mark.parametrize(
    ("mapper", "content", "error", "said"),
    [
        (raises, b"a\nb\n", tr.JobError, ["in.txt", "line 2", "ZeroDivisionError", 'record != "b"']),
        (lambda line: [line], b"ab\n", tr.JobError, ["in.txt", "line 1", "pair"]),
        (raises, b"a\nc\n\xff\n", tr.InputError, ["in.txt", "line 3", "encoding="]),
    ],
)
def test_bad_input_gives_one_error_and_the_cluster_runs_the_next_job(
    cluster, tmp_path, mapper, content, error, said
):
    (tmp_path / "in.txt").write_bytes(content)
    with pytest.raises(error) as caught:
        cluster.submit(tr.Job(mapper, sum), tr.read_text(tmp_path / "in.txt")).result(60)
    assert [words for words in said if words not in str(caught.value)] == []
    assert cluster.submit(concatenation(), LETTERS).result(60)["text"] == TEXT
    assert len(cluster.engines.alive) == 6


@pytest.mark.parametrize("replicas", [None, 2])
def test_a_file_that_changes_mid_run_is_an_error(cluster, tmp_path, replicas):
    (tmp_path / "in.txt").write_text("a\n" * 100)
    stored = cluster.store(tr.read_text(tmp_path / "in.txt"))
    (tmp_path / "in.txt").write_text("b\n" * 101)
    with pytest.raises(tr.InputError, match="changed"):
        cluster.submit(concatenation(), stored, replicas=replicas).result(60)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs between processes")
def test_a_file_that_the_engines_cannot_see_is_sent_to_them(cluster, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(LETTERS))
    with (tmp_path / "in.txt").open() as file:
        run = cluster.submit(concatenation(), tr.read_text(f"/dev/fd/{os.dup2(file.fileno(), 900)}"))
    try:
        assert run.result(60)["text"] == TEXT
    finally:
        os.close(900)
    assert {event["value"] for event in events(run, "send", why="chunk")} == set(range(6))


def test_something_unpicklable_fails_before_dispatch(cluster):
    lock = threading.Lock()
    with pytest.raises(tr.JobError, match="lock"):
        cluster.submit(tr.Job(lambda record: [(record, lock.locked())], sum), LETTERS)


@pytest.mark.parametrize(
    "options",
    [
        {"ranks": 0},
        {"replicas": "most"},
        {"pace": -1},
        {"pace": "slow"},
        {"topology": "ring"},
        {"master": "me"},
        {"redundancy": 0},
        {"faults": ["kill"]},
        {"faults": [tr.faults.kill(99)]},
        {"chunks": 0},
    ],
)
def test_impossible_options_are_refused_at_once(cluster, options):
    with pytest.raises(tr.UsageError, match=next(iter(options)).rstrip("s")):
        cluster.submit(concatenation(), LETTERS, **options)
