"""What the course's notebooks need: checks for their exercises, and engines that never pile up."""

from treereduce.course.engines import fresh_cluster
from treereduce.course.exercises import check
from treereduce.course.marking import Verdict
from treereduce.course.pcs import pretend_pc

__all__ = ["Verdict", "check", "fresh_cluster", "pretend_pc"]
