"""`treereduce lab`: copy the notebooks to a working folder and open JupyterLab on the first."""

import os
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from treereduce.errors import UsageError


def shipped_notebooks() -> Path:
    """The folder of notebooks: inside the widgets package in a wheel, two levels above it in a checkout."""
    spec = find_spec("treereduce_widgets")
    assert spec and spec.origin
    package = Path(spec.origin).parent
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parents[1] / "notebooks"


def copy_notebooks(source: Path, folder: Path, read: Callable[[Path], bytes] = Path.read_bytes) -> Path:
    """Copy the files that `folder` lacks, and give the first notebook. What is there is the user's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for original in sorted(source.rglob("*")):
            name = original.relative_to(source)
            hidden = any(part.startswith((".", "__")) for part in name.parts)
            if original.is_file() and not hidden and not os.path.lexists(folder / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(read(original))
    except OSError as error:
        raise UsageError(f"Cannot copy the notebooks to {folder}: {error}. Name another folder.") from error
    return folder / min(source.glob("*.ipynb")).name


def lab(
    folder: Annotated[Path, typer.Argument(help="Where your copies go.")] = Path("treereduce-lab"),
    browser: Annotated[bool, typer.Option(help="Open a browser, or only print the address.")] = True,
    port: Annotated[int | None, typer.Option(help="JupyterLab's port.", min=1, max=65535)] = None,
    solutions: Annotated[bool, typer.Option(help="Add solved copies, in the subfolder solutions.")] = False,
) -> None:
    """Copy the notebooks to a folder, keeping any that you have edited, and open the tour in JupyterLab."""
    first = copy_notebooks(shipped_notebooks(), folder.resolve())
    if solutions:
        from treereduce.course.solutions import solved

        copy_notebooks(shipped_notebooks(), first.parent / "solutions", solved)
    typer.echo(f"Your notebooks are in {first.parent}. Delete one to get a fresh copy next time.", err=True)
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{first.name}"]
    command += [] if browser else ["--no-browser"]
    command += [] if port is None else [f"--port={port}"]
    # Containers often have no other user, and Jupyter refuses root unless told.
    command.append("--allow-root")
    os.chdir(first.parent)
    if sys.platform == "win32":  # where exec would return to the prompt while the server runs on
        raise typer.Exit(subprocess.call(command))
    os.execv(sys.executable, command)
