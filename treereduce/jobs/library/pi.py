"""A job with almost no input and much work."""

from collections.abc import Iterator

import numpy as np

from treereduce.errors import whole_number
from treereduce.jobs import reducers
from treereduce.jobs.job import Job

DARTS_AT_ONCE = 1 << 15


def monte_carlo_pi(darts: int = 1_000_000, seed: int = 0) -> Job:
    """A job that gives "pi" → an estimate. Submit it with `range(n)`: each number throws `darts` darts.

    The darts land in the unit square, and a quarter of a circle covers π/4 of that.
    """
    darts, seed = whole_number("darts", darts), whole_number("seed", seed, least=0)

    def throw(number: int) -> Iterator[tuple[str, tuple[int, int]]]:
        # Seeded by the record, so that a chunk which is mapped again after a failure gives the same.
        random = np.random.default_rng([seed, number])
        for thrown in range(0, darts, DARTS_AT_ONCE):
            x, y = random.random((2, min(DARTS_AT_ONCE, darts - thrown)))
            yield "pi", (int(np.count_nonzero(x * x + y * y < 1)), len(x))

    return Job(throw, reducers.fields(sum, sum), lambda key, hits: 4 * hits[0] / hits[1], name="pi")
