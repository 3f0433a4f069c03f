"""Notebook 3: the rank-parity tree, and the fault in its pseudocode."""

from typing import Any

from treereduce.course.marking import Wrong, call, expect_call, expect_value, same, show, written
from treereduce.plan import parent, schedule


def check_parent(answer: Any) -> None:
    for rank in (6, 12, *range(1, 300), 2**40 + 2**20):
        expect_call(
            answer,
            [rank],
            parent(rank),
            f"{rank} is {rank:b} in binary, and its parent is {parent(rank):b}. What happened to the last 1?",
            (rank - 1, f"That is right for odd ranks only. Compare {rank:b} and {rank - 1:b} in binary."),
            (rank // 2, "That is the parent in a heap. Here the last 1 is cleared, and nothing is shifted."),
            (rank & -rank, "That is the last 1 by itself. Take it away from the rank."),
        )


def check_rounds(rounds: Any) -> None:
    expect_value(
        rounds,
        len(schedule(1000)),
        "Each round halves the number of ranks that still hold a partial.",
        (999, "That is the number of sends, but many of them happen in the same round."),
        (9, "Nine rounds are enough for 512 ranks. Round up."),
    )


def check_endless(rank: Any) -> None:
    expect_value(rank, 0, "Call printed(rank, 6) for each rank, and see whose last step is not a send.")


def check_hunt(answer: Any) -> None:
    if not (isinstance(answer, tuple | list) and len(answer) == 2):
        raise Wrong(f"Give two numbers, as (processes, rank), not {show(answer)}.")
    processes, rank = answer
    if same(rank, 0):
        raise Wrong("Rank 0 is the fault that you have found already. Leave it out of the search.")
    expect_value(
        processes,
        12,
        "For each size and rank, compare the number of 'receive' steps with len(senders(rank, processes)).",
        *[(size, "That size fails too, but a smaller one does first.") for size in (20, 21, 22, 23, 24, 28)],
    )
    expect_value(rank, 8, "The size is right. Which rank receives more often than it has senders?")


def check_repair(receives: Any) -> None:
    for processes in (6, 12, *range(2, 34)):
        for branch, pairs in enumerate(schedule(processes)):
            receivers = {receiver for _, receiver in pairs}
            for rank in range(0, processes, 2 << branch):  # the ranks that are still in the loop
                got = call(receives, rank, branch, processes)
                if not same(got, rank in receivers):
                    raise Wrong(
                        f"{written(receives, [rank, branch, processes])} gave {show(got)}. In that round "
                        f"rank {rank} would hear from rank {rank + 2**branch}, and the ranks are 0 to "
                        f"{processes - 1}."
                    )
