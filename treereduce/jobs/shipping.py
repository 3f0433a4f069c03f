"""How a job reaches the engines, with its globals, its local modules and its source."""

import dis
import importlib.util
import inspect
import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from treereduce.errors import JobError
from treereduce.jobs.failures import USER_ERRORS, failure
from treereduce.jobs.job import Job, name_of
from treereduce.tables import pickling

_TOKEN = os.urandom(8)


def pack_job(job: Job) -> bytes:
    """The job with all that its functions use, as it is now. A `JobError` names what cannot be sent."""
    try:
        return _pack(job, {})
    except Exception as error:
        problem = error
    parts = {"mapper": job.map or job.map_batch, "reducer": job.reduce, "finish": job.finish}
    named = {f"the {role} {name_of(part)}": part for role, part in parts.items()} | {"side=": job.side}
    for name, part in named.items():
        if path := _culprit(name, part, frozenset(), set()):
            raise JobError(
                f"The job cannot be sent to the engines: {', which uses '.join(path)}, and that cannot be "
                f"pickled ({problem}). Create it inside the function, or do without it."
            )
    try:
        # What is left are things in local modules that the job never mentions.
        return _pack(job, {"keep": _picklable})
    except Exception:
        raise JobError(f"The job cannot be sent to the engines: {problem}.") from None


def unpack_job(data: bytes) -> Job:
    """The job that `pack_job` was given, ready to run in this process."""
    try:
        sender, pickled, sources = pickling.loads(data)
        job, modules = pickling.loads(pickled)
    except USER_ERRORS as error:
        hint = "Install the same packages on every engine." if isinstance(error, ImportError) else ""
        raise failure("An engine cannot load the job", error, hint) from None
    if sender != (_TOKEN, os.getpid()):
        sys.modules.update(modules)
        for file, lines in sources.items():
            linecache.cache[file] = (len(lines), None, lines, file)  # no mtime: never read from disk again
    assert isinstance(job, Job)
    return job


def _pack(job: Job, options: dict[str, Any]) -> bytes:
    modules: dict[str, ModuleType] = {}
    while True:
        pickler = pickling.Pickler(**options)
        pickled = pickler.dumps((job, modules))
        imported = {name: module for code in pickler.code for name, module in _local_imports(code)}
        if imported.keys() <= modules.keys():
            break
        modules |= imported
    files = {code.co_filename for code in pickler.code}
    own = [file for file in files if pickling.is_local_file(file) or not os.path.isfile(file)]
    sources = {file: lines for file in own if (lines := linecache.getlines(file))}
    return pickling.dumps(((_TOKEN, os.getpid()), pickled, sources))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _local_imports(function: CodeType) -> Iterator[tuple[str, ModuleType]]:
    """The local modules that a function imports when it runs, with the loaded parts of their packages."""
    for code in _with_nested(function):
        for imported in _imported_names(code):
            package = imported.partition(".")[0]
            if not _is_local_name(package):
                continue
            with suppress(ImportError):
                # The names may include submodules, as in `from package import module`.
                __import__(imported, fromlist=code.co_names)
            for name, module in list(sys.modules.items()):
                if name.partition(".")[0] == package and pickling.is_local(module):
                    yield name, module


def _imported_names(code: CodeType) -> Iterator[str]:
    if dis.opmap["IMPORT_NAME"] not in code.co_code[::2]:
        return
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, step in zip(steps, steps[2:], strict=False):  # the level and the names are pushed first
        if step.opname == "IMPORT_NAME":
            package = getattr(inspect.getmodule(code), "__package__", None) if level.argval else None
            with suppress(ImportError):
                yield importlib.util.resolve_name("." * level.argval + step.argval, package)


def _is_local_name(name: str) -> bool:
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name):
            return pickling.is_local_source(spec.origin, spec.submodule_search_locations or ())
    return False


def _picklable(value: object) -> bool:
    """Whether the value can be sent, leaving aside the contents of any local module in it."""
    with suppress(Exception):
        return bool(pickling.Pickler(keep=lambda item: False).dumps(value))
    return False


def _culprit(name: str, value: Any, mentioned: frozenset[str], seen: set[int]) -> list[str]:
    """The chain of names that leads from this value to something that cannot be pickled, if any does."""
    if id(value) in seen:
        return []
    seen.add(id(value))
    if isinstance(value, FunctionType):
        mentioned = frozenset(name for code in _with_nested(value.__code__) for name in code.co_names)
    with suppress(Exception):
        pickling.dumps(value)
        return []
    for inner_name, inner in _parts(value, mentioned):
        if path := _culprit(inner_name, inner, mentioned, seen):
            return [name, *path]
    return [] if _picklable(value) else [name]


def _parts(value: Any, mentioned: frozenset[str]) -> Iterator[tuple[str, Any]]:
    """What would be pickled along with the value, under the names that the user knows."""
    if isinstance(value, FunctionType):
        used = sorted(mentioned & value.__globals__.keys())
        yield from ((f"the global `{name}`", value.__globals__[name]) for name in used)
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                yield f"the variable `{name}`", cell.cell_contents
    elif isinstance(value, MethodType):
        yield f"an object of class {type(value.__self__).__name__}", value.__self__
    elif isinstance(value, partial):
        yield f"the function {name_of(value.func)}", value.func
    elif isinstance(value, ModuleType):
        used = sorted(mentioned & vars(value).keys())
        yield from ((f"`{value.__name__}.{name}`", vars(value)[name]) for name in used)
    elif hasattr(value, "__dict__"):
        yield from (
            (f"the attribute `{name}`", item) for name, item in vars(value).items() if name[:2] != "__"
        )
        if not isinstance(value, type):
            yield f"the class {type(value).__name__}", type(value)
