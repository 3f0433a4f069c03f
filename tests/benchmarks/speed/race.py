"""Runs the contestants of one row in turns, each in a process of its own, and compares their answers."""

import contextlib
import multiprocessing
import statistics
import time
import zlib
from typing import NamedTuple

import numpy as np
import psutil

from tests.benchmarks.speed.contestants import CONTESTANTS


class Score(NamedTuple):
    median_s: float
    first_s: float
    peak_mb: float


def fingerprint(answer):
    """A few numbers that change if any key or value does, whatever the answer's form and order."""
    import polars as pl

    if isinstance(answer, np.ndarray):
        return answer.ravel()
    if hasattr(answer, "items") and not isinstance(next(iter(answer.items()), "  ")[0], str):
        answer = {repr(key): value for key, value in answer.items()}
    if isinstance(answer, dict):
        values = np.array(list(answer.values()), float).reshape(len(answer), -1)
        keys = pl.Series(list(answer))
    else:
        table = (
            answer
            if isinstance(answer, pl.DataFrame)
            else pl.from_arrow(answer.to_arrow() if hasattr(answer, "top") else answer)
        )
        keys, values = table[:, 0], table[:, 1].to_numpy().astype(float)[:, None]
    weights = (keys.hash(zlib.crc32(b"seed")) % 1021).to_numpy().astype(float) + 1
    return np.array([len(keys), *values.sum(0), *(weights @ values)])


def serve(name, pipe):
    contestant = CONTESTANTS[name]()
    pipe.send(None)
    while request := pipe.recv():
        method, arguments = request
        start = time.perf_counter()
        answer = getattr(contestant, method)(*arguments)
        pipe.send(time.perf_counter() - start)
        pipe.send(fingerprint(answer))
        del answer
    getattr(contestant, "close", int)()


class Lane:
    def __init__(self, name):
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(target=serve, args=(name, theirs))
        self.process.start()
        theirs.close()
        self.pipe.recv()

    def run(self, method, arguments, weigh=False):
        """Seconds, the answer's fingerprint and, since watching takes time, peak memory only if asked."""
        await_quiet()
        self.pipe.send((method, arguments))
        peak = 0
        while weigh:
            peak, weigh = max(peak, megabytes(psutil.Process(self.process.pid))), not self.pipe.poll(0.01)
        return self.pipe.recv(), self.pipe.recv(), peak

    def close(self):
        with contextlib.suppress(OSError):
            self.pipe.send(None)
        self.process.join(30)


def await_quiet(tries=30):
    """After its turn a system goes on compiling or giving back memory, at the next one's cost."""
    for _ in range(tries):
        if psutil.cpu_percent(0.1) < 12:
            return


def megabytes(root):
    """Of a process and all below it, counting shared pages once."""
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total / 2**20


def race(names, method, arguments, repeats):
    with contextlib.ExitStack() as stack:
        lanes = {name: stack.enter_context(contextlib.closing(Lane(name))) for name in names}
        laps = {name: [] for name in names}
        for lap in range(repeats + 2):
            for name, lane in lanes.items():
                laps[name].append(lane.run(method, arguments, weigh=lap > repeats))
    expected = laps[names[-1]][0][1]
    for name, runs in laps.items():
        for _, answer, _ in runs:
            if answer.shape != expected.shape or not np.allclose(answer, expected, rtol=1e-12, atol=1e-9):
                raise SystemExit(f"{name} and {names[-1]} disagree: {answer} against {expected}")
    return {
        name: Score(statistics.median(run[0] for run in runs[1:-1]), runs[0][0], runs[-1][2])
        for name, runs in laps.items()
    }
