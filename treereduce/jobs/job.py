"""A job: the user's functions, and what is known about them."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any

from treereduce.errors import UsageError, whole_number
from treereduce.inputs import Columns
from treereduce.jobs.reducers import built_in, fields, top

Function = Callable[..., Any]


class Associative:
    """A reducer that its author has declared associative."""

    def __init__(self, reduce: Function) -> None:
        self.reduce = reduce
        update_wrapper(self, reduce, updated=())

    def __call__(self, key: Any, values: list[Any]) -> Any:
        return self.reduce(key, values)


def associative(reduce: Function) -> Function:
    """Declare that `reduce(key, values)` may be given its own outputs as values.

    It then runs at every node of the tree. For any lists a and b, `reduce(key, a + b)` must equal
    `reduce(key, [reduce(key, a), reduce(key, b)])`, and every run checks that on some of its own values.
    """
    if not callable(reduce):
        raise UsageError(f"associative() takes a function reduce(key, values), not {reduce!r}.")
    return reduce if built_in(reduce) or isinstance(reduce, Associative) else Associative(reduce)


@dataclass(frozen=True, eq=False)
class Job:
    """What to compute.

    map: `map(record)` yields (key, value) pairs. With a parameter named `file` it is also given the
        name of the record's file, and with one named `side` the side data.
    reduce: `reduce(key, values)` gives a key's value from the list of its values, in input order. It
        runs once on all of them, unless it is built in or declared `associative`.
    finish: `finish(key, value)` runs once for each key, last.
    map_batch: instead of `map`, a function from a batch of records (Arrow or numpy) to a column of
        keys and a column of values. It can ask for `file` and `side` too.
    columns: the columns of a table that the batch mapper needs, so that the rest are never read. A
        dict such as {"city": object, "price": float} also has text parsed as numbers.
    side: data that every mapper needs, sent once to each engine.
    name: what displays call the job; the mapper's name by default.
    memory_bytes: the most that an engine may use while it works on this job.
    usual_bytes, per_rank: the size of a chunk, and the chunks for each rank, that suit this job.
    """

    map: Function | None = None
    reduce: Function | None = None
    finish: Function | None = None
    _: KW_ONLY
    map_batch: Function | None = None
    columns: Columns | None = field(default=None, repr=False)
    side: Any = field(default=None, repr=False)
    name: str = ""
    memory_bytes: int | None = field(default=None, repr=False)
    usual_bytes: int = field(default=32 << 20, repr=False)
    per_rank: int = field(default=2, repr=False)
    _asks_for: tuple[str, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if (self.map is None) == (self.map_batch is None):
            raise UsageError("A job needs one mapper: either map= or map_batch=.")
        mapper = self.map_batch if self.map is None else self.map
        object.__setattr__(self, "_asks_for", self._check_mapper(mapper))
        object.__setattr__(self, "name", self.name or name_of(mapper))
        if not built_in(self.reduce):
            _check_reducer(self.reduce)
        if self.finish is not None:
            _require(self.finish, "finish", ("key", "value"))
        if self.memory_bytes is not None:
            whole_number("memory_bytes", self.memory_bytes)
        if self.columns is not None and (self.map is not None or isinstance(self.columns, str)):
            raise UsageError(
                "columns= is a list of the names that map_batch= needs; map= gets whole records."
            )

    def _check_mapper(self, mapper: Function | None) -> tuple[str, ...]:
        signature = _signature(mapper)
        later = list(signature.parameters)[1:] if signature else []
        asks_for = ("file",) if "file" in later else ()
        extras = asks_for if self.side is None else (*asks_for, "side")
        role, argument = ("map_batch", "batch") if self.map is None else ("map", "record")
        advice = " A mapper may also have a parameter named file, and one named side if the job has side=."
        _require(mapper, role, (argument,), extras, advice)
        return extras

    @property
    def is_associative(self) -> bool:
        """Whether the reducer runs at every node of the tree."""
        return isinstance(self.reduce, Associative) or built_in(self.reduce) is not None

    def mapper_for(self, file: str | None) -> Function:
        """The mapper as a function of one record, or one batch, of this file."""
        mapper = self.map_batch if self.map is None else self.map
        assert mapper is not None
        extras = {"file": file, "side": self.side}
        return (
            partial(mapper, **{name: extras[name] for name in self._asks_for}) if self._asks_for else mapper
        )


def name_of(function: object) -> str:
    """What messages call a function."""
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _signature(function: Any) -> inspect.Signature | None:
    """The function's own signature, or that of the one it wraps if it only passes on its arguments."""
    function = function.reduce if isinstance(function, Associative) else function
    names_arguments = isinstance(function, FunctionType) and function.__code__.co_argcount > 0
    try:
        return inspect.signature(function, follow_wrapped=not names_arguments)
    except (TypeError, ValueError):
        return None


def _check_reducer(reduce: object) -> None:
    advice = " Or use one from treereduce.reducers."
    if reduce is top or reduce is fields:
        raise UsageError(f"Call {name_of(reduce)} to make a reducer, as in top(3) or fields(sum, max).")
    _require(reduce, "reduce", ("key", "values"), advice=advice)
    signature = _signature(reduce)
    if signature is not None and list(signature.parameters)[1:2] == ["axis"]:
        raise UsageError(f"Write reduce=lambda key, values: np.{name_of(reduce)}(values).{advice}")


def _require(
    function: object, role: str, arguments: tuple[str, ...], named: tuple[str, ...] = (), advice: str = ""
) -> None:
    """Refuse a function that cannot be called with these arguments."""
    call = f"{role}({', '.join(arguments + named)})"
    if not callable(function):
        raise UsageError(f"{role}= must be a function {call}, not {function!r}.{advice}")
    signature = _signature(function)
    try:
        if signature is not None:
            signature.bind(*arguments, **dict.fromkeys(named))
    except TypeError:
        raise UsageError(
            f"{name_of(function)}{signature} cannot be called as {call}. Change its parameters.{advice}"
        ) from None
