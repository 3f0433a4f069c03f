"""The `treereduce` command. Each of its commands is a module of this package."""

import sys
import warnings
from typing import Any

import typer

from treereduce.cli import run
from treereduce.cli.doctor import doctor
from treereduce.cli.join import join
from treereduce.cli.lab import lab
from treereduce.cli.reproduce import reproduce
from treereduce.cli.stop import stop
from treereduce.errors import TreeReduceError

app = typer.Typer(
    help="MapReduce that you can watch, break and trust.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(run.app, name="run")
app.command()(lab)
app.command()(join)
app.command()(doctor)
app.command()(stop)
app.command()(reproduce)


def main() -> None:
    """Run the command line. An error of ours is one message, with no traceback, and exit status 1."""
    warnings.showwarning = _show_warning
    try:
        app(prog_name="treereduce")
    except TreeReduceError as error:
        _tell("\n".join([str(error), *getattr(error, "__notes__", ())]))
        sys.exit(1)


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    _tell(f"warning: {message}")


def _tell(message: str) -> None:
    print(f"treereduce: {run.printable(message)}", file=sys.stderr)
