"""`treereduce run`: one job on a cluster of its own, with the answer on standard output."""

import inspect
import io
import os
import re
import runpy
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

import treereduce as tr
from treereduce.errors import InputError, JobError, RunTimeout, TreeReduceError, UsageError

if TYPE_CHECKING:
    from treereduce.inputs import Reader

JOB_FILE = re.compile(r"(.+\.py)(?::(\w+))?")
CONTROL_CHARACTERS = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")
FIELD_BREAKS = re.compile(r"[\t\r\n]")


class Jobs(TyperGroup):
    """The jobs by name. A Python file in the place of the name is short for `job FILE`."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        return super().resolve_command(ctx, ["job", *args] if JOB_FILE.fullmatch(args[0]) else args)


class Format(StrEnum):
    """The readers, by the names that `--format` takes."""

    text = "text"
    csv = "csv"
    jsonl = "jsonl"
    parquet = "parquet"


app = typer.Typer(cls=Jobs, no_args_is_help=True, help="Run a built-in job, or your own FILE.py, on files.")

Paths = Annotated[list[str], Argument(metavar="PATH...", help="Files, folders or quoted globs.")]
Engines = Annotated[int | None, Option(min=1, metavar="N", help="How many engines. One a core by default.")]
Top = Annotated[int | None, Option(min=0, metavar="K", help="Print only the K largest.")]
Pattern = Annotated[str | None, Option(metavar="RE", help="What a word is. By default, spaces end words.")]
Output = Annotated[Path | None, Option(metavar="FILE", help="Save all to a .csv, .jsonl or .parquet file.")]
Encoding = Annotated[str | None, Option(help="The encoding of the files, if it is not UTF-8.")]
Errors = Annotated[str | None, Option(help="'replace' reads past bytes that cannot be decoded.")]
Formats = Annotated[Format | None, Option(help="How to read the files. By default, as their names say.")]
Separator = Annotated[str | None, Option(help="CSV: the character between values.")]
Header = Annotated[int | None, Option(min=1, metavar="LINE", help="CSV: the line that names the columns.")]
Decimal = Annotated[str | None, Option(help="CSV: ',' reads numbers such as 12,5.")]


@app.command()
def wordcount(
    paths: Paths,
    engines: Engines = None,
    top: Top = None,
    pattern: Pattern = None,
    lower: Annotated[bool, Option("--lower", help="Count in lower case.")] = False,
    output: Output = None,
    encoding: Encoding = None,
    errors: Errors = None,
) -> None:
    """Print each word and its count, the commonest first."""
    job = tr.jobs.word_count(pattern, lower)
    counts = _run(job, _read(paths, Format.text, encoding=encoding, errors=errors), engines)
    _give(counts, output, len(counts) if top is None and output is None else top)


@app.command()
def index(
    paths: Paths,
    engines: Engines = None,
    pattern: Pattern = None,
    output: Output = None,
    encoding: Encoding = None,
    errors: Errors = None,
) -> None:
    """Print each word and the files that contain it."""
    job = tr.jobs.inverted_index(pattern)
    _give(_run(job, _read(paths, Format.text, encoding=encoding, errors=errors), engines), output)


@app.command()
def grep(
    pattern: Annotated[str, Argument(metavar="RE", help="A Python regular expression.")],
    paths: Paths,
    engines: Engines = None,
    ignore_case: Annotated[bool, Option("--ignore-case", "-i", help="Match either case.")] = False,
    encoding: Encoding = None,
    errors: Errors = None,
) -> None:
    """Print each matching line after the name of its file."""
    job = tr.jobs.grep(pattern, ignore_case)
    found = _run(job, _read(paths, Format.text, encoding=encoding, errors=errors), engines)
    _print(f"{_field(file)}\t{line}" for file, lines in found.items() for line in lines)


@app.command()
def sort(paths: Paths, engines: Engines = None, encoding: Encoding = None, errors: Errors = None) -> None:
    """Print all lines in the order of their code points."""
    lines = _run(tr.jobs.sort(), _read(paths, Format.text, encoding=encoding, errors=errors), engines)
    _print(chain.from_iterable(lines.values()))


@app.command()
def groupby(
    paths: Paths,
    by: Annotated[list[str], Option(metavar="COLUMN", help="What to group by. It may be repeated.")],
    value: Annotated[str, Option(metavar="COLUMN", help="The numbers to summarise.")],
    engines: Engines = None,
    output: Output = None,
    format: Formats = None,
    separator: Separator = None,
    header: Header = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    errors: Errors = None,
) -> None:
    """Print each group with the count, sum, mean, min and max of a column."""
    job = tr.jobs.group_by(by if len(by) > 1 else by[0], value)
    options = {"separator": separator, "header": header, "decimal": decimal, "encoding": encoding}
    _give(_run(job, _read(paths, format, Format.csv, errors=errors, **options), engines), output)


@app.command()
def pagerank(
    paths: Paths,
    engines: Engines = None,
    top: Top = None,
    rounds: Annotated[int, Option(min=0, help="The most rounds to run.")] = 100,
    damping: Annotated[float, Option(min=0, max=1, help="The chance of following a link.")] = 0.85,
    output: Output = None,
    format: Formats = None,
) -> None:
    """Print each vertex and its rank, the highest first. An edge is a line of two words, or a row of two."""
    edges = _read(paths, format)
    with _cluster(engines) as cluster:
        ranks = tr.jobs.pagerank(cluster, edges, rounds, damping)
    _give(ranks, output, len(ranks) if top is None and output is None else top)


@app.command()
def job(
    file: Annotated[str, Argument(metavar="FILE.py[:NAME]", help="A file that defines a treereduce.Job.")],
    paths: Paths,
    engines: Engines = None,
    top: Top = None,
    output: Output = None,
    format: Formats = None,
    separator: Separator = None,
    header: Header = None,
    encoding: Encoding = None,
    errors: Errors = None,
) -> None:
    """Print each key and value of your own job. The word `job` may be left out."""
    own = _load_job(file)
    data = _read(paths, format, separator=separator, header=header, encoding=encoding, errors=errors)
    _give(_run(own, data, engines), output, top)


def _load_job(spelled: str) -> "tr.Job":
    match = JOB_FILE.fullmatch(spelled)
    if not match or not os.path.isfile(match[1]):
        raise UsageError(f"There is no Python file named {spelled}.")
    file, name = match.groups()
    sys.path.insert(0, os.path.dirname(os.path.abspath(file)))  # as Python does for a script
    try:
        defined = runpy.run_path(file, run_name="treereduce_job")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != file:
            frames = frames.tb_next
        report = "".join(traceback.format_exception(type(error), error, frames))
        raise JobError(f"{file} failed when it was loaded.\n{report.rstrip()}") from None
    jobs = {key: value for key, value in defined.items() if isinstance(value, tr.Job)}
    name = name or (next(iter(jobs)) if len(jobs) == 1 else "job")
    if not jobs:
        raise UsageError(f"{file} defines no job. Add a line such as job = tr.Job(map=words, reduce=sum).")
    if name not in jobs:
        raise UsageError(f"{file} defines {', '.join(jobs)}. Choose one, as in {file}:{next(iter(jobs))}.")
    return jobs[name]


def _read(paths: list[str], format: Format | None, usual: Format = Format.text, **options: Any) -> "Reader":
    """A reader of the files, in the format given, or else the one that their names say, or the usual."""
    if format is None:
        formats = {_format_of(name) or usual for name in tr.read_text(paths).files}
        if len(formats) > 1:
            raise UsageError(f"The files are of several formats: {', '.join(sorted(formats))}. Use --format.")
        (format,) = formats
    read = getattr(tr, f"read_{format}")
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - inspect.signature(read).parameters.keys():
        raise UsageError(f"--{name} does not apply to {format} files.")
    with _options_as_flags():
        reader: Reader = read(paths, **given)
    return reader


def _format_of(name: str) -> Format | None:
    known = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
    return next(
        (Format(known[suffix]) for suffix in Path(name.lower()).suffixes[-2:] if suffix in known), None
    )


@contextmanager
def _options_as_flags() -> Iterator[None]:
    """Add to an error that advises a reader's option how to spell that option here."""
    try:
        yield
    except InputError as error:
        if named := re.findall(r"\b(encoding|errors|separator|header|decimal)=", str(error)):
            error.add_note(f"On the command line, use {' or '.join(f'--{n}' for n in dict.fromkeys(named))}.")
        raise


def _cluster(engines: int | None) -> Any:
    return tr.Cluster(engines=engines)


def _run(job: "tr.Job", data: "Reader", engines: int | None) -> "tr.Result":
    with _cluster(engines) as cluster, _options_as_flags():
        run = cluster.submit(job, data)
        if sys.stderr.isatty():
            _show_progress(run, job.name)
        result: tr.Result = run.result()
    return result


def _show_progress(run: Any, name: str) -> None:
    """A bar of the plan's steps, until the run ends. A step that is done twice counts once."""
    from tqdm import tqdm

    done: set[int] = set()
    seen = 0
    with tqdm(desc=name, unit=" steps", leave=False) as bar:
        while not run.done():
            for event in run.trace.events[seen:]:
                seen += 1
                if event["kind"] == "run":
                    bar.total = len(event["steps"])
                elif event["kind"] == "done":
                    done.add(event["step"])
            bar.n = len(done)
            bar.refresh()
            with suppress(RunTimeout):
                run.result(timeout=0.1)


def _give(result: "tr.Result", output: Path | None, top: int | None = None) -> None:
    """Save the result if asked. Print its `top` pairs or, with neither request, all in key order."""
    if output is not None:
        result.save(output)
    if top is not None or output is None:
        pairs = result.items() if top is None else result.top(top) if top else ()
        _print(f"{_fields(key)}\t{_fields(value)}" for key, value in pairs)


def _fields(value: Any) -> str:
    if type(value) in (str, int):
        return _field(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    elif isinstance(value, set | frozenset):
        value = sorted(map(str, value))
    return "\t".join(map(_field, value)) if isinstance(value, list | tuple) else _field(value)


def _field(value: Any) -> str:
    return "" if value is None else FIELD_BREAKS.sub(_escaped, str(value))


def printable(text: str) -> str:
    """The text with control characters spelled out, since a terminal would obey them."""
    return CONTROL_CHARACTERS.sub(_escaped, text)


def _escaped(match: re.Match[str]) -> str:
    return repr(match[0])[1:-1]


def _print(lines: Iterable[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    remaining = iter(lines)
    try:
        while some := list(islice(remaining, 4096)):
            text = "\n".join(some) + "\n"
            sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # which only means that `head` has seen enough
            raise TreeReduceError(f"Cannot write the result: {error.strerror}.") from None
