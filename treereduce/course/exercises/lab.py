"""Notebook 8: the lab's PCs."""

from typing import Any

from treereduce.course.marking import expect_call


def check_spread(spread: Any) -> None:
    pcs = {0: "ada", 1: "ada", 2: "bob", 3: "bob", 4: "eve"}
    expect_call(
        spread,
        [pcs, 2],
        [0, 2],
        "Go through the engines, and pass over one whose PC has a copy already.",
        ([0, 1], "Both are on ada, so one plug takes both copies."),
        (["ada", "bob"], "Those are the PCs. Give the engines."),
        ([0, 2, 4], "Stop when you have enough copies."),
        ([1, 3], "Take the first engine of each PC, not the last."),
    )
    mixed = {0: "ada", 1: "bob", 2: "ada", 3: "eve"}
    expect_call(spread, [mixed, 3], [0, 1, 3], "Remember every PC that has a copy, not only the last one.")


def check_offset(offset: Any) -> None:
    expect_call(
        offset,
        [100, 5003, 106],
        4900.0,
        "The head read its clock about halfway between the question and the answer.",
        (4903, "That is as if the question had arrived at once."),
        (4897, "That is as if the answer had arrived at once."),
        (-4900, "The sign is the other way round: add the offset to this PC's time to get the head's."),
    )
    expect_call(offset, [50, 20, 51], -30.5, "A PC's clock can be ahead, too. Divide with /, not //.")
