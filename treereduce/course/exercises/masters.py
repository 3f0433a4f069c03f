"""Notebook 6: masters and Pastry."""

from typing import Any

from treereduce.course.marking import expect_call, expect_value


def check_choose(choose: Any) -> None:
    loads = {0: 0.9, 1: 0.4, 2: 0.1, 3: 0.7, 4: 0.2}
    expect_call(
        choose,
        [loads, 2],
        [2, 4, 1],
        "Sort the engines by their load, and take the master and its backups from the front.",
        ([0, 3, 1], "Those are the busiest. A master should have time to spare."),
        ([2, 4], "There are k backups besides the master."),
        ([0.1, 0.2, 0.4], "Those are the loads. Give the engines that have them."),
        ([0, 1, 2], "That is by number. Sort with key=loads.get."),
    )
    expect_call(choose, [loads, 0], [2], "With k = 0 there is only the master.")


def check_fence(obeyed: Any) -> None:
    expect_call(
        obeyed,
        [[(1, "a"), (1, "b"), (2, "c"), (1, "d"), (1, "e"), (2, "f")]],
        ["a", "b", "c", "f"],
        "Remember the highest epoch so far, and skip any order below it.",
        (list("abcdef"), "d and e come from a master that has been replaced."),
        (["c", "f"], "An engine cannot see ahead. When a and b came, epoch 1 was the newest."),
        (["a", "c"], "A master gives many orders in one epoch, so an equal epoch is fine."),
        (list("abcef"), "Compare with the highest epoch so far, not with the order before."),
    )


def check_closest(closest: Any) -> None:
    ids = [10, 40, 70, 85]
    expect_call(
        closest,
        [45, ids],
        40,
        "Find the id at the least distance from the key.",
        (70, "That is the next id clockwise, as in Chord. Pastry looks both ways."),
        (5, "That is the distance. Give the id."),
    )
    for key, nodes, right in (99, ids, 10), (2, [20, 60, 95], 95), (60, ids, 70):
        expect_call(
            closest, [key, nodes], right, "The ids lie on a ring: after 99 comes 0. Try both ways round."
        )


def check_hops(hops: Any) -> None:
    expect_value(
        round(hops) if isinstance(hops, float) and 0 < hops < 100 else hops,
        5,
        "Each hop leaves a sixteenth of the nodes in question. How often until one is left?",
        (20, "That is with one bit a hop. A hexadecimal digit has four."),
        (32, "An id has 32 digits, but far fewer are enough to tell a million nodes apart."),
        (6, "That is with decimal digits. These are hexadecimal."),
    )
