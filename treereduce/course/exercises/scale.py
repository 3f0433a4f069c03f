"""Notebook 7: topologies, and the papers' experiments."""

from typing import Any

from treereduce.course.marking import expect_call, expect_value


def check_into_root(into_root: Any) -> None:
    for ranks, rounds, keys in (8, 3, 1000), (64, 6, 10):
        expect_call(
            into_root,
            [ranks, keys, True],
            rounds * keys,
            "Rank 0 receives one partial in each round. With the same keys everywhere, none of them grows.",
            ((ranks - 1) * keys, "That is the star. In the tree, rank 0 hears from only one rank a round."),
        )
        expect_call(
            into_root,
            [ranks, keys, False],
            (ranks - 1) * keys,
            "No two keys are equal, so Reduce removes nothing: the partials double in each round.",
            (ranks * keys, "Rank 0's own keys are there already."),
        )


def check_floor(seconds: Any) -> None:
    expect_value(
        seconds,
        400.0,
        "Every byte has to leave the master once, through its one link. Take 5 GB as 5,000 MB.",
        (50.0, "A link's speed is in bits, and a byte has eight."),
        (10.0, "The workers have 40 links, but the master has one."),
        (1200.0, "The master sends each chunk once. The workers pass the other two replicas on."),
    )
