"""Forcing one form of table, whatever the size of the data."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from hypothesis import HealthCheck, settings

from treereduce.jobs import words
from treereduce.tables import gathering, kernels, table

FORMS = ["plain", "kernels"]

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@contextmanager
def form(name):
    """`plain` never uses a kernel, and `kernels` does wherever the keys allow."""
    changes = [
        (words, "FEW_WORDS", 0),
        (words, "MANY_WORDS", 0),
        (kernels, "WORTH_CALLING", 2**62 if name == "plain" else 1),
    ]
    if name == "kernels":
        changes += [(kernels, "WORTH_LOADING", 0), (gathering, "SMALL_DICT", 0), (table, "FRAME_BYTES", 16)]
    with ExitStack() as stack:
        for module, constant, value in changes:
            stack.enter_context(patch.object(module, constant, value))
        yield
