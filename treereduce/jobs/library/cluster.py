"""What an algorithm of several jobs needs from a cluster."""

from typing import Any, Protocol

from treereduce.jobs.job import Job
from treereduce.tables import Result


class Run(Protocol):
    """A job that has been submitted."""

    def result(self) -> Result: ...


class Cluster(Protocol):
    """Something that runs jobs, and can keep their input from one to the next."""

    def submit(self, job: Job, data: Any) -> Run: ...

    def store(self, data: Any) -> Any: ...
