"""Running a small job again in the kernel: to follow a key up the tree, and to check the answer.

Engines free their partials when a run ends, and a trace keeps only samples. This runs the user's code
in the kernel, so it happens only on a click.
"""

import reprlib
from typing import Any, Final

from treereduce.errors import UsageError
from treereduce.jobs import evaluate, run_inline
from treereduce.tables import Result, Table, pack, unpack
from treereduce.trace.phases import Unwatched
from treereduce.trace.wording import counted, size

SMALL_BYTES: Final = 8_000_000
SMALL_STEPS: Final = 2_000


def possible(run: Any) -> bool:
    """Whether the kernel has the run's job and input, and they are small."""
    source = getattr(run, "input", None)
    if source is None or len(run.plan.steps) > SMALL_STEPS:
        return False
    return bool(sum(chunk.nbytes for chunk in source.chunks) <= SMALL_BYTES)


def _require_small(run: Any) -> None:
    if not possible(run):
        raise UsageError(
            f"Only a run whose input is at hand and under {size(SMALL_BYTES)} is run again here."
        )


def follow(run: Any, key: str) -> list[str | None]:
    """For each step of the plan, the value of the key that reads as `key` in its result, or None."""
    _require_small(run)
    held: dict[int, Table] = {}
    found: list[str | None] = []
    for step in run.plan.steps:
        final = step.outputs[0] not in run.plan.consumer
        if step.kind == "map":
            chunk, payload = run.input.chunks[step.inputs[0]], run.input.payloads.get(step.inputs[0])
            made = [evaluate.map_chunk(run.job, chunk, payload, Unwatched(), final=final)]
        elif step.kind == "combine":
            made = [evaluate.combine(run.job, [held.pop(v) for v in step.inputs], Unwatched(), final=final)]
        else:
            made = evaluate.split(held.pop(step.inputs[0]), len(step.outputs), Unwatched())
        held.update(zip(step.outputs, (unpack(pack(table)) for table in made), strict=True))
        found.append(next(filter(None, (_value_of(table, key) for table in made)), None))
    return found


def _value_of(table: Table, key: str) -> str | None:
    return next((reprlib.repr(v) for k, v in Result([table]).items() if key in (str(k), repr(k))), None)


def check(run: Any) -> str:
    """A sentence on whether `run_inline` gives the run's answer."""
    _require_small(run)
    result, expected = run.result(0), run_inline(run.job, run.input)
    if result == expected:
        return f"✓ run_inline gives the same answer for {counted(len(result), 'key')}."
    return "✗ run_inline gives another answer."
