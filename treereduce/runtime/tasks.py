"""Carries out an engine's `Compute` effects: each step on a thread, so that the links stay served."""

import ctypes
import io
import pickle
import sys
import threading
import time
import traceback
import zlib
from collections.abc import Callable, MutableSequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from treereduce.errors import InputError, JobError, TreeReduceError
from treereduce.jobs import Job
from treereduce.jobs.evaluate import combine, map_chunk, split
from treereduce.jobs.shipping import unpack_job
from treereduce.protocol.effects import Abort, Compute, Effect, Fetch, Proceed, Release, Serve
from treereduce.protocol.orders import Blob, RunId
from treereduce.protocol.worker import Task, Worker
from treereduce.runtime.depot import Depot
from treereduce.runtime.links import Frames
from treereduce.runtime.reactor import Reactor
from treereduce.runtime.shelf import Shelf
from treereduce.runtime.slices import Pull
from treereduce.tables import Table, pack, unpack
from treereduce.trace.phases import Sample

PRINTED_CHARACTERS = 2000  # of one step
SAMPLED_STEPS = 2000  # of one run
INTERRUPT_PERIOD_S = 0.1
NOT_TO_INTERRUPT = ("importlib", "_frozen_importlib", "numba", "llvmlite")  # they would stay half done

_current = threading.local()


class Withdrawn(BaseException):
    """Ends the thread of a step that nobody needs any more."""


class Evaluation:
    """One task, on its thread. It is the `Phases` that the job's evaluation reports to."""

    def __init__(
        self,
        reactor: Reactor,
        compute: Compute,
        running: MutableSequence[int],
        shelf: Shelf | None,
        near: bool,
    ) -> None:
        """`shelf` is given for a streamed chunk."""
        self.compute, self._shelf, self._near = compute, shelf, near
        self.proceed = threading.Semaphore(0)
        self.withdrawn = False
        self.thread: int | None = None  # set only while the job's own work is going on
        self.guard = threading.Lock()
        self._reactor, self._running = reactor, running
        self._printed, self._line = 0, ""

    def run(self, job: Callable[[], Job]) -> None:
        _current.evaluation = self
        try:
            try:
                self._run(job)
            except TreeReduceError as error:
                self._fail(error)
            except Withdrawn:
                raise
            except BaseException as error:
                self._fail(JobError(f"The job failed on an engine: {error!r}\n{traceback.format_exc()}"))
        except Withdrawn:
            pass
        finally:
            _current.evaluation = None
            if self._running[0] == self.compute.run and not self.withdrawn:
                self._running[0] = 0

    def _run(self, job: Callable[[], Job]) -> None:
        order, inputs = self.compute.order, [blob.content for blob in self.compute.inputs]
        self._running[0], self._running[2] = self.compute.run, order.number
        digest = 0
        if order.step.kind == "map":
            chunk = pickle.loads(order.chunk)
            if order.in_place and not self._near:
                return self._fail(None)
            payload = inputs[0] if inputs else None
            if self._shelf and (payload := self._shelf.read(inputs[0])) is None:
                return self._tell(Worker.chunk_spoilt)
            try:
                tables = [map_chunk(job(), chunk, payload, self, final=order.final)]
            except InputError:
                # Reading checks each file, so this is asked only once that has failed.
                if order.in_place and not chunk.visible():
                    return self._fail(None)
                raise
        else:
            evaluated, partials = job(), [unpack(content) for content in inputs]
            if order.step.kind == "combine":
                tables = [combine(evaluated, partials, self, final=order.final)]
            else:
                tables = split(partials[0], len(order.step.outputs), self)
        outputs = [_blob(table) for table in tables]
        for frame in [frame for blob in outputs for frame in blob.content] if len(outputs) > 1 else ():
            digest = zlib.crc32(frame, digest)
        keys = sum(map(len, tables))
        self._running[0] = 0
        return self._tell(lambda worker, task: worker.computed(task, outputs, keys, digest))

    def _fail(self, error: TreeReduceError | None) -> None:
        order = self.compute.order
        first, newline, rest = str(error).partition("\n")
        place = f" [chunk {order.number}]" if order.step.kind == "map" else ""
        plain = error and type(error)(first + place + newline + rest)  # with no frames to hold on to data
        self._tell(lambda worker, task: worker.failed(task, plain))

    def _tell(self, event: Callable[[Worker, Task], None], waits: bool = False) -> None:
        with self.guard:
            self.thread = None
        with self._reactor as node:
            if working := node.working_on(self.compute.run, self.compute.task):
                if self._line:
                    working[0].printed(working[1], self._line)
                    self._line = ""
                event(*working)
        if working and waits:
            self.proceed.acquire()
        if self.withdrawn or not working:
            raise Withdrawn

    # Phases

    def begin(self, name: str) -> None:
        now, waits = time.monotonic(), self.compute.gated()
        self._tell(lambda worker, task: worker.phase_began(task, name, now, waits), waits)
        self._running[0] = self.compute.run
        self.thread = threading.get_ident()

    def end(
        self,
        count: int,
        nbytes: int | None = None,
        before: Callable[[], Sample] | None = None,
        after: Callable[[], Sample] | None = None,
    ) -> None:
        now, waits = time.monotonic(), self.compute.gated()
        facts: dict[str, Any] = {"count": count} if nbytes is None else {"count": count, "bytes": nbytes}
        if self.compute.order.number < SAMPLED_STEPS or self.compute.order.step.round:
            facts |= {name: sample() for name, sample in (("before", before), ("after", after)) if sample}
        self._tell(lambda worker, task: worker.phase_ended(task, facts, now, waits), waits)

    def write(self, text: str) -> None:
        room = PRINTED_CHARACTERS - self._printed
        if room > 0:
            self._printed += len(text)
            self._line += text if len(text) < room else text[:room] + "\n[the rest is not shown]\n"
            if self._line.endswith("\n"):
                thread = self.thread
                self._tell(lambda worker, task: None)
                self.thread = thread


class Tasks:
    """`running` has the run being evaluated at 0 and its step at 2, to explain this process's death by.

    `near` says that the engine is on the desk's site. Elsewhere no file is taken for the desk's, since a
    host's name, a path and even an inode can be the same on two PCs.
    """

    reactor: Reactor

    def __init__(self, running: MutableSequence[int], folder: str | None, near: bool) -> None:
        self._running, self._folder, self._near = running, folder, near
        self._pool = ThreadPoolExecutor(max_workers=256, thread_name_prefix="treereduce step")
        self._evaluations: dict[int, Evaluation] = {}
        self._closed = False
        self._jobs: dict[RunId, list[Job]] = {}

    @cached_property
    def _depot(self) -> Depot:
        return Depot(self.reactor, self._folder)

    def handle(self, effect: Effect) -> None:
        match effect:
            case Compute():
                shelf = self._depot.use(effect.run) if effect.inputs and effect.inputs[0].streamed else None
                evaluation = Evaluation(self.reactor, effect, self._running, shelf, self._near)
                self._evaluations[effect.task] = evaluation
                self._pool.submit(self._run, evaluation, self._jobs.setdefault(effect.run, []))
            case Proceed(task):
                self._evaluations[task].proceed.release()
            case Abort(task) if task in self._evaluations:
                self._abort(self._evaluations[task])
            case Fetch():
                self._depot.fetch(effect)
            case Serve(Pull() as pull, reply):
                self._depot.serve(pull, reply)
            case Release(run):
                self._jobs.pop(run, None)
                self._depot.release(run)

    def close(self) -> None:
        self._closed = True
        for evaluation in list(self._evaluations.values()):
            self._abort(evaluation)
        self._pool.shutdown(wait=False)
        self._depot.close()

    def _run(self, evaluation: Evaluation, unpacked: list[Job]) -> None:
        def job() -> Job:
            if not unpacked:
                unpacked.append(unpack_job(evaluation.compute.job))
            return unpacked[0]

        try:
            evaluation.run(job)
        finally:
            del self._evaluations[evaluation.compute.task]

    def _abort(self, evaluation: Evaluation) -> None:
        """It stops at its next phase, and sooner if it is running Python code, such as an endless loop."""
        evaluation.withdrawn = True
        evaluation.proceed.release()
        with evaluation.guard:
            if evaluation.thread is not None and _may_interrupt(evaluation.thread):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(evaluation.thread), ctypes.py_object(Withdrawn)
                )
                evaluation.thread = None
        if evaluation.compute.task in self._evaluations and not self._closed:
            self.reactor.node.post.alarms.after(INTERRUPT_PERIOD_S, lambda: self._abort(evaluation))


class Printed(io.TextIOBase):
    """Stands in for `sys.stdout` or `sys.stderr`: what a step prints goes to its run's trace."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        (getattr(_current, "evaluation", None) or self.stream).write(text)
        return len(text)

    def flush(self) -> None:
        if not getattr(_current, "evaluation", None):
            self.stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _blob(table: Table) -> Blob:
    frames = Frames(pack(table))
    return Blob(frames.nbytes, frames)


def _may_interrupt(thread: int) -> bool:
    frames = traceback.walk_stack(sys._current_frames().get(thread))
    return not any(str(frame.f_globals.get("__name__")).startswith(NOT_TO_INTERRUPT) for frame, _ in frames)
