import math

import pytest

from treereduce.jobs import run_inline
from treereduce.jobs.library import monte_carlo_pi


def test_it_is_near_pi_and_repeatable(answer):
    estimate = answer(monte_carlo_pi(darts=100_000), range(10))
    assert estimate == {"pi": pytest.approx(math.pi, abs=0.007)}  # four standard errors
    assert estimate == dict(run_inline(monte_carlo_pi(darts=100_000), range(10)))
    assert estimate != answer(monte_carlo_pi(darts=100_000, seed=1), range(10))
