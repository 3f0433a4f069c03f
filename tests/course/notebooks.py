"""The shipped notebooks, as the tests of the course read them."""

import nbformat

from treereduce.cli.lab import shipped_notebooks
from treereduce.course.solutions import EXERCISE, solved

FILES = sorted(shipped_notebooks().glob("*.ipynb"))


def read(file):
    return nbformat.read(file, as_version=4)


def read_solved(file):
    return nbformat.reads(solved(file).decode(), as_version=4)


def exercises(notebook):
    """The cells of the exercises, by name."""
    return {cell.id.removeprefix(EXERCISE): cell for cell in notebook.cells if cell.id.startswith(EXERCISE)}
