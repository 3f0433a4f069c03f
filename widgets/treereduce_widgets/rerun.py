"""Running a small job again in the kernel: to follow a key up the tree, and to check the answer.

Engines free their partials when a run ends, and a trace keeps only samples. This runs the user's code
in the kernel, so it happens only on a click.
"""

from typing import Any, Final

from treereduce.errors import UsageError
from treereduce.jobs import evaluate, run_inline
from treereduce.jobs.agreement import agree
from treereduce.tables import Table, pack, unpack
from treereduce.tables.columns import take, to_list
from treereduce.tables.display import brief
from treereduce.tables.packed import key_list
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


def _value_of(table: Table, text: str) -> str | None:
    """As a sample would show it."""
    for row, key in enumerate(key_list(table.keys)):
        if text in (str(key), repr(key)):
            start, stop = (row, row + 1) if table.bounds is None else table.bounds[row : row + 2]
            values = to_list(take(table.values, slice(start, stop)))
            return brief(values[0] if table.bounds is None else values)
    return None


def check(run: Any) -> str:
    """A sentence on whether `run_inline` gives the run's answer, up to the rounding of floats."""
    _require_small(run)
    result, expected = dict(run.result()), dict(run_inline(run.job, run.input))
    for key in result | expected:
        if key not in result or key not in expected or not agree(result[key], expected[key]):
            here, there = (
                brief(answer[key]) if key in answer else "nothing" for answer in (result, expected)
            )
            return f"✗ For the key {brief(key)} this run gave {here}, and run_inline {there}. Try tr.check."
    return f"✓ run_inline gives the same answer: {counted(len(result), 'key')} compared."
