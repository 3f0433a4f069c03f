"""An engine's part in one run: it evaluates the step that it is given, phase by phase."""

from dataclasses import dataclass
from typing import Any

from treereduce.errors import TreeReduceError
from treereduce.protocol.cache import ChunkCache
from treereduce.protocol.effects import Abort, Compute, Fetch, Proceed
from treereduce.protocol.holder import Holder
from treereduce.protocol.orders import (
    Blob,
    Data,
    Done,
    Drop,
    Evaluate,
    Failed,
    Open,
    Order,
    RunId,
    Spoilt,
    Unseen,
    Withdraw,
)
from treereduce.protocol.post import Post

PRINTED_CHARACTERS = 20_000  # of one run on one engine


@dataclass
class Task:
    """One attempt at a step."""

    id: int
    order: Evaluate
    lacking: set[int]
    started_at: float | None = None
    bar: str | None = None  # the phase under way
    bar_began_at: float = 0.0
    work_began_at: float = 0.0


class Worker(Holder):
    def __init__(self, post: Post, run: RunId, cache: ChunkCache) -> None:
        super().__init__(post, run)
        self.task: Task | None = None
        self._job: Any = None
        self._cache = cache
        self._printed = 0
        self._keys: dict[int, bytes] = {}
        self._fetching: dict[int, list[Data]] = {}  # several, if a source was given up while it was sending

    def gated(self) -> bool:
        """Whether anything might hold a phase back. If not, the driver need not ask before each."""
        controls = self.pacer.controls
        return bool(controls.pace or controls.paused or controls.traps or self.post.me.slowdown > 1)

    def opened(self, opening: Open) -> int | None:
        self._job, self._keys = opening.job, opening.keys
        self._fetching.clear()
        for chunk, key in self._keys.items():
            if blob := self._cache.get(key):
                self.held[chunk] = blob
        self.set_controls(opening.controls)
        task = self.task
        if (
            task
            and task.started_at is not None
            and opening.ask
            and task.order.step.outputs[0] < opening.first_part
        ):
            return task.order.number
        self._withdraw()
        return None

    def carry_out(self, order: Order) -> None:
        match order:
            case Evaluate():
                self._withdraw()
                lacking = set() if order.in_place else set(order.step.inputs) - self.held.keys()
                self.task = Task(next(self.post.serials), order, lacking)
                self._start_if_supplied()
            case Withdraw(number):
                if self.task and self.task.order.number == number:
                    self._withdraw()
            case Drop(value):
                super().carry_out(order)
                self._forget(value)
            case _:
                super().carry_out(order)

    def _forget(self, value: int) -> None:
        self.held.pop(value, None)
        if value in self._keys:
            self._cache.forget(self._keys[value])
        if self.task and self.task.started_at is None and value in self.task.order.step.inputs:
            self.task.lacking.add(value)

    def accept(self, data: Data) -> None:
        if data.blob.streamed:
            self._fetching.setdefault(data.value, []).append(data)
            self.post.effects.append(Fetch(data.note["source"], data))
        else:
            self.arrived(data)

    def arrived(self, data: Data, **facts: Any) -> None:
        super().arrived(data, **facts)
        if data.value in self._keys:
            self._cache.put(self._keys[data.value], data.blob)
        if self.task and self.awaits(data.value):
            self.task.lacking.remove(data.value)
            self._start_if_supplied()

    def awaits(self, value: int) -> bool:
        return self.task is not None and value in self.task.lacking

    def close(self) -> None:
        self._withdraw()
        super().close()

    def _start_if_supplied(self) -> None:
        task = self.task
        if task and not task.lacking:
            task.started_at = self.post.now
            inputs = [] if task.order.in_place else [self.held[value] for value in task.order.step.inputs]
            self.post.effects.append(Compute(self.run, task.id, self._job, task.order, inputs, self.gated))

    def _withdraw(self) -> None:
        task, self.task = self.task, None
        if task and task.started_at is not None:
            self.post.effects.append(Abort(task.id))
            if task.bar:
                self.note("end", id=task.bar, busy=self.post.now - task.work_began_at, abandoned=True)

    # Events from the driver, about a `Fetch` that is still wanted

    def fetches(self, data: Data) -> bool:
        return any(data is other for other in self._fetching.get(data.value, ()))

    def fetched(self, data: Data, carried: int) -> None:
        """The chunk is on disk and sound. `carried` bytes crossed the link for it."""
        del self._fetching[data.value]
        self.arrived(data, carried=carried)

    def fetch_failed(self, data: Data, error: TreeReduceError | None = None) -> None:
        """No error means that another try, or another source, may do better."""
        self._fetching[data.value] = [other for other in self._fetching[data.value] if other is not data]
        self.report(Spoilt(data.value, data.serial) if error is None else Failed(error))

    # Events from the driver, about the current task. With `waits`, it stands still until `Proceed`.

    def phase_began(self, task: Task, phase: str, at: float, waits: bool) -> None:
        def begin(at: float) -> None:
            task.bar, task.bar_began_at, task.work_began_at = self.new_id(), at, at
            self.note("begin", at, id=task.bar, engine=self.post.me.id, step=task.order.number, phase=phase)

        def past_gate() -> None:
            if self.task is task:
                begin(self.post.now)
                self.spring(phase, task.order.step.round, lambda: self._proceed(task))

        if waits:
            self.pacer.gate(past_gate)
        else:
            begin(at)

    def phase_ended(self, task: Task, facts: dict[str, Any], at: float, waits: bool) -> None:
        busy_s = max(0.0, at - task.work_began_at)

        def end(at: float) -> None:
            self.note("end", at, id=task.bar, busy=round(busy_s, 6), **facts)
            task.bar = None

        def padded() -> None:
            if self.task is task:
                end(self.post.now)
                self._proceed(task)

        if waits:
            self.pacer.pad(task.bar_began_at, padded, busy_s, self.post.me.slowdown)
        else:
            end(at)

    def printed(self, task: Task, text: str) -> None:
        if self._printed < PRINTED_CHARACTERS:
            self._printed += len(text)
            self.note("output", id=self.new_id(), engine=self.post.me.id, step=task.order.number, text=text)

    def computed(self, task: Task, outputs: list[Blob], keys: int, digest: int = 0) -> None:
        assert task.started_at is not None
        self.task = None
        self.held.update(zip(task.order.step.outputs, outputs, strict=True))
        sizes = tuple(blob.nbytes for blob in outputs)
        facts = {"step": task.order.number, "engine": self.post.me.id, "keys": keys, "bytes": sum(sizes)}
        self.note("done", id=self.new_id(), **facts)
        self.report(Done(task.order.number, sizes, self.post.now - task.started_at, digest))

    def failed(self, task: Task, error: TreeReduceError | None) -> None:
        """No error means that the chunk's file cannot be seen from here."""
        self._withdraw()
        self.report(Unseen(task.order.number) if error is None else Failed(error))

    def chunk_spoilt(self, task: Task) -> None:
        """The chunk on disk is gone or damaged. The map starts again when it has been sent again."""
        (chunk,) = task.order.step.inputs
        self._withdraw()
        self._forget(chunk)
        self.task = Task(next(self.post.serials), task.order, {chunk})
        self.report(Spoilt(chunk, None))

    def _proceed(self, task: Task) -> None:
        if self.task is task:
            task.work_began_at = self.post.now
            self.post.effects.append(Proceed(task.id))
