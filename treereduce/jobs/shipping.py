"""How a job reaches the engines."""

from treereduce.errors import JobError
from treereduce.jobs.job import Job
from treereduce.tables import pickling


def pack_job(job: Job) -> bytes:
    """The job with all that its functions use."""
    try:
        return pickling.dumps(job)
    except Exception as error:
        raise JobError(f"The job cannot be sent to the engines: {error}") from None


def unpack_job(data: bytes) -> Job:
    """The job that `pack_job` was given."""
    job: Job = pickling.loads(data)
    return job
