"""Jobs: how to write one, how engines evaluate it, and those that are built in."""

from treereduce.jobs import reducers
from treereduce.jobs.inline import run_inline
from treereduce.jobs.job import Job, associative
from treereduce.jobs.words import word_count

__all__ = ["Job", "associative", "reducers", "run_inline", "word_count"]
