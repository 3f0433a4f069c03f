"""Notebook 5: gossip, time-outs, recovery and replicas."""

from typing import Any

from treereduce.course.marking import Wrong, as_set, expect_call, expect_value


def check_gossip(hear: Any) -> None:
    mine, theirs = {0: 7, 1: 3, 2: 5}, {0: 6, 1: 8, 2: 5}
    expect_call(
        hear,
        [mine, theirs],
        {0: 7, 1: 8, 2: 5},
        "For each engine, keep the newer of the two counters.",
        (theirs, "Their news of engine 0 is older than yours. A counter must never go back."),
        (mine, "They have newer news of engine 1."),
        ({0: 13, 1: 11, 2: 10}, "Added counters would go on rising after their engine had died."),
        ({0: 6, 1: 3, 2: 5}, "Counters only rise, so the larger one is the newer."),
    )
    expect_call(
        hear, [{0: 2, 1: 1}, {0: 1, 3: 4}], {0: 2, 1: 1, 3: 4}, "Keep engines that only one table has."
    )


def check_timeout(seconds: Any) -> None:
    if not isinstance(seconds, int | float):
        raise Wrong("Give a number of seconds, such as 2.5.")
    if not seconds > 4.1:
        raise Wrong(
            f"With {seconds:g} s, a living PC is suspected. Look for the longest gap, not the usual one."
        )
    if seconds > 5:
        raise Wrong(
            f"Nobody is wrongly suspected, but each death goes unnoticed for {seconds:g} s. Go lower."
        )


def check_redone(chunks: Any) -> None:
    expect_value(
        sorted(as_set(chunks), key=str),
        [4],
        "Whose counts had engine 4 received by then, and does anybody else still have them?",
        ([4, 5, 6, 7], "Their counts were on engine 4. But engines 5 and 6 still have what they sent."),
        ([4, 5], "Engine 5 still has the partial that it sent in round 1."),
        (list(range(8)), "Ranks 0 to 3 have had nothing to do with rank 4 yet."),
        ([], "The engine had not sent anything yet, so nobody else has the counts of its own chunk."),
    )


def check_replicas(all_safe: Any) -> None:
    for down, replicas, chunks in (0.1, 3, 80), (0.5, 1, 1), (0.2, 2, 10):
        lost = down**replicas
        expect_call(
            all_safe,
            [down, replicas, chunks],
            (1 - lost) ** chunks,
            "First find the chance that one chunk has lost every replica.",
            (1 - lost, "That is the chance for one chunk. All of them have to be safe."),
            (lost, "That is the chance that one chunk is lost."),
            (1 - (1 - lost) ** chunks, "That is the chance that some chunk is lost."),
            ((1 - down) ** (replicas * chunks), "A chunk does not need all its replicas. One is enough."),
            (1 - lost * chunks, "Close, but chances of independent events multiply."),
        )
