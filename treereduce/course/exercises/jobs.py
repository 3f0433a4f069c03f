"""Notebook 4: writing a job."""

from typing import Any, Final

from treereduce.course.marking import Wrong, as_set, call, same, show
from treereduce.jobs import Job
from treereduce.jobs.reducers import built_in

_SAFE: Final = {
    "largest": "The largest of the largest values is the largest of all.",
    "first": "The first of the first values is the first of all, as long as the order is kept.",
    "joined": "('a' + 'b') + 'c' is 'a' + ('b' + 'c'). The order matters, but the brackets do not.",
}
_UNSAFE: Final = {
    "how_many": "Try how_many([5, 5, 5, 5]) against how_many([how_many([5, 5]), how_many([5, 5])]).",
    "spread": "Try spread([1, 2, 8, 9]) against spread([spread([1, 2]), spread([8, 9])]).",
    "middle": "Try middle([1, 2, 3, 4, 9]) against middle([middle([1, 2, 3, 4]), middle([9])]).",
}


def check_associative(names: Any) -> None:
    chosen = as_set(names)
    for name in sorted(chosen - _SAFE.keys(), key=str):
        raise Wrong(f"Not {name}. {_UNSAFE.get(name, 'It is none of the six names.')}")
    if missing := [name for name in _SAFE if name not in chosen]:
        raise Wrong(f"Those are associative, and so is {missing[0]}. {_SAFE[missing[0]]}")


def _as_job(job: Any) -> Job:
    if not isinstance(job, Job) or job.map is None:
        raise Wrong(f"The answer should be a tr.Job with map= and reduce=, not {show(job)}.")
    return job


def _pairs(job: Job, *arguments: Any) -> list[tuple[Any, Any]]:
    pairs = call(job.map, *arguments)
    if not (isinstance(pairs, list) and all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs)):
        raise Wrong(f"The mapper should yield (key, value) pairs, but it gave {show(pairs)}.")
    return pairs


def _reduce(job: Job, key: str, values: list[Any]) -> Any:
    return call(built_in(job.reduce) or job.reduce, key, values)


def _finish(job: Job, key: str, value: Any) -> Any:
    return value if job.finish is None else call(job.finish, key, value)


def _expect_in_a_tree(job: Job, key: str, values: list[Any], right: Any, hint: str, in_steps: str) -> None:
    """The values must give `right` when reduced at once, and when reduced in two uneven shares first."""
    got = _finish(job, key, _reduce(job, key, values))
    if not same(got, right):
        raise Wrong(f"For {key!r}, {show(values)} ends as {show(got)}, and should be {show(right)}.\n{hint}")
    if built_in(job.reduce):  # these have partials of their own, and are right in any tree
        return
    try:
        partials = [_reduce(job, key, values[:-1]), _reduce(job, key, values[-1:])]
        got = _finish(job, key, _reduce(job, key, partials))
    except Wrong as wrong:
        raise Wrong(f"Right on one rank, but not up the tree: {wrong}\n{in_steps}") from wrong
    if not same(got, right):
        raise Wrong(
            f"Right on one rank, but not up the tree: the partials {show(partials)} end as {show(got)}, "
            f"and should be {show(right)}.\n{in_steps}"
        )
    if not job.is_associative:
        raise Wrong("The answers are right. Now declare the reducer, with @tr.associative above it.")


def check_mean(answer: Any) -> None:
    job = _as_job(answer)
    pairs = [pair for rain in (1, 2, 9) for pair in _pairs(job, ("ridge", rain))]
    if [key for key, _ in pairs] != ["ridge"] * 3:
        raise Wrong(f"Yield one pair for a reading, with the gauge as its key. It gave {show(pairs)}.")
    _expect_in_a_tree(
        job,
        "ridge",
        [value for _, value in pairs],
        4.0,
        "Add up the totals and the counts in the reducer, and divide only in finish.",
        "A partial may stand for many readings. Add up the counts that it is given, and divide in finish.",
    )


def check_index(answer: Any) -> None:
    job = _as_job(answer)
    lines = [("rain and more rain", "b.txt"), ("no sun", "c.txt"), ("rain", "c.txt"), ("rain", "a.txt")]
    pairs = [pair for line, file in lines for pair in _pairs(job, line, file)]
    if not (values := [value for key, value in pairs if key == "rain"]):
        raise Wrong(f"The index is looked up by word, so words are the keys. The mapper gave {show(pairs)}.")
    _expect_in_a_tree(
        job,
        "rain",
        values,
        ["a.txt", "b.txt", "c.txt"],
        "Each file's name should be there once, in a sorted list.",
        "The reducer is given its own outputs, so the mapper must yield the same kind of value: a list.",
    )
