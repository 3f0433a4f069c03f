"""Trying a job on a small sample, to find what would go wrong on a cluster."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treereduce.errors import JobError, UsageError
from treereduce.inputs import Reader
from treereduce.jobs.agreement import agree
from treereduce.jobs.associativity import counter_example
from treereduce.jobs.inline import answer, group_values
from treereduce.jobs.job import Job
from treereduce.jobs.mapping import snapshot
from treereduce.jobs.reducers import built_in
from treereduce.jobs.shipping import pack_job, unpack_job
from treereduce.tables import Table, pack
from treereduce.tables.display import brief
from treereduce.tables.keys import sort_order

KEYS_TESTED = 256

Groups = dict[Any, list[Any]]


@dataclass(frozen=True)
class Finding:
    """Whether one property holds, and the evidence. Its truth value is `holds`."""

    holds: bool
    detail: str

    def __bool__(self) -> bool:
        return self.holds


@dataclass(frozen=True, repr=False)
class Report:
    """What `check` found. It is true if nothing would go wrong on a cluster."""

    picklable: Finding
    deterministic: Finding
    associative: Finding
    declared_associative: bool

    @property
    def ok(self) -> bool:
        """Whether the job is fit to run. A reducer need be associative only if it is declared so."""
        return bool(
            self.picklable and self.deterministic and (self.associative or not self.declared_associative)
        )

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        findings = {name: getattr(self, name) for name in ("picklable", "deterministic", "associative")}
        lines = [f"{name}: {'yes' if found else 'NO'}. {found.detail}" for name, found in findings.items()]
        return "\n".join(
            [*lines, "The job is fit to run." if self.ok else "Mend this before you run the job."]
        )


def check(job: Job, sample: Any) -> Report:
    """Run the job twice on a small sample, here, and report on what a cluster relies on.

    A sample can show that a property fails, but not prove that it holds.
    """
    if hasattr(sample, "__next__") and not isinstance(sample, Reader):
        sample = list(sample)
    groups, again = group_values(job, sample), group_values(job, sample)
    if not groups:
        raise UsageError(
            "The mapper gave no pairs for this sample, so nothing was checked. Use a larger one."
        )
    keys = list(groups)
    answers = [answer(job, key, snapshot(groups[key])) for key in keys]
    picklable = _picklable(job, Table(keys, [*groups.values(), *answers]))
    deterministic = _deterministic(job, groups, again, answers)
    return Report(picklable, deterministic, _associative(job, groups), job.is_associative)


def _picklable(job: Job, everything: Table) -> Finding:
    try:
        unpack_job(pack_job(job))
        sort_order(everything.keys)  # type: ignore[arg-type]
        pack(everything)
    except JobError as error:
        return Finding(False, str(error))
    return Finding(True, "The job, its keys and its values can be sent to engines.")


def _deterministic(job: Job, groups: Groups, again: Groups, answers: list[Any]) -> Finding:
    why = "Work that is redone after a failure would change the answer. Seed any randomness from the record."
    for key in groups | again:
        first, second = groups.get(key, []), again.get(key, [])
        if not agree(first, second):
            return Finding(False, f"The mapper gave {brief(key)} {brief(first)}, then {brief(second)}. {why}")
    for (key, values), first in zip(groups.items(), answers, strict=True):
        if not agree(first, second := answer(job, key, snapshot(values))):
            return Finding(
                False, f"The reducer gave {brief(key)} {brief(first)}, then {brief(second)}. {why}"
            )
    return Finding(True, "Two runs gave the same pairs and the same answer.")


def _associative(job: Job, groups: Groups) -> Finding:
    if built_in(job.reduce):
        return Finding(True, "The reducer is built in.")
    bounds = np.cumsum([0, *map(len, groups.values())])
    table = Table(list(groups), [value for values in groups.values() for value in values], bounds)
    # Without the declaration, `finish` is no excuse for partials that differ.
    example = counter_example(job if job.is_associative else replace(job, finish=None), table, KEYS_TESTED)
    if example is None:
        advice = "" if job.is_associative else " If that always holds, @associative will make the job faster."
        return Finding(True, f"Reducing in two steps gave the same as in one.{advice}")
    advice = "Remove the declaration." if job.is_associative else "It is not declared so, and that is right."
    return Finding(False, f"{example} {advice}")
