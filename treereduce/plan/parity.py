"""The rank-parity rule (Tang and He, section 3).

This departs from the paper's pseudocode, in which rank 0 never leaves its loop and, with 12 ranks,
rank 8 waits for a child that does not exist. It follows the paper's prose and its Figure 3.
"""

from treereduce.errors import whole_number


def parent(rank: int) -> int:
    """The rank that `rank` sends to: itself with its lowest set bit cleared."""
    return rank & (rank - 1)


def rounds(ranks: int, fan_in: int) -> list[list[range]]:
    """Who meets in each round. The first rank of a group receives from the others.

    With a fan-in of 2 this is the paper's rule: in round b, a multiple of 2^(b+1) receives from the
    rank 2^b above it, if there is one.
    """
    result = []
    stride = 1
    while stride < ranks:
        width = stride * fan_in
        groups = (range(first, min(first + width, ranks), stride) for first in range(0, ranks, width))
        result.append([group for group in groups if len(group) > 1])
        stride = width
    return result


def schedule(ranks: int) -> list[list[tuple[int, int]]]:
    """The rounds of the rank-parity tree, as (sender, receiver) pairs.

    >>> schedule(6)
    [[(1, 0), (3, 2), (5, 4)], [(2, 0)], [(4, 0)]]
    """
    ranks = whole_number("ranks", ranks, most=1_000_000)
    return [[(sender, receiver) for receiver, sender in groups] for groups in rounds(ranks, 2)]
