"""Notebook 2: map, sort, merge and reduce."""

from typing import Any

from treereduce.course.marking import expect_call, expect_value


def check_lengths(lengths: Any) -> None:
    expect_call(
        lengths,
        ["to the sea"],
        [(2, 1), (3, 1), (3, 1)],
        "Yield one (key, value) pair for each word. The key is what you count by.",
        ([("to", 2), ("the", 3), ("sea", 3)], "Equal keys meet in Reduce, so the length must be the key."),
        ([(2, 1), (3, 2)], "Leave the adding to Reduce: one pair for each word."),
        ((2, 1), "return ends the function at the first word. Use yield."),
        ([(1, 1)] * 10, "A loop over a string gives its letters. Use line.split()."),
    )
    expect_call(lengths, ["a  drop"], [(1, 1), (4, 1)], "split() with no argument skips extra spaces.")


def check_combine(combine: Any) -> None:
    mine, theirs = [("a", 2), ("sea", 1), ("the", 3)], [("rain", 1), ("the", 4)]
    expect_call(
        combine,
        [mine, theirs],
        [("a", 2), ("rain", 1), ("sea", 1), ("the", 7)],
        "Put the two lists together, and do what the cells for Sort, Merge and Reduce did.",
        ([("a", 1), ("rain", 1), ("sea", 1), ("the", 2)], "The values are counts now. Add them, not ones."),
        ([("a", 2), ("rain", 1), ("sea", 1), ("the", 4)], "One count of 'the' has replaced the other."),
        (mine + theirs, "groupby only joins neighbours, so sort first."),
        (sorted(mine + theirs), "That is Sort. Merge and Reduce are still to come."),
        ([("a", 2), ("sea", 1), ("the", 7), ("rain", 1)], "The counts are right. Put them in key order."),
        ({"a": 2, "rain": 1, "sea": 1, "the": 7}, "The counts are right. Give them as a list of pairs."),
    )
    expect_call(combine, [[], theirs], theirs, "A rank whose chunk is empty has an empty partial.")


def check_pairs_sent(pairs: Any) -> None:
    expect_value(
        pairs,
        20_000,
        "Which phase comes last before the send, and how many rows does it leave?",
        (1_000_000, "That many come out of Map. But a rank reduces before it sends."),
        (40_000, "Only one of the two ranks sends."),
        (1, "That is one partial. How many pairs are in it?"),
    )
