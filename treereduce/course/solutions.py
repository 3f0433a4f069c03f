"""The notebooks with their exercises solved, made from solutions.md."""

import re
from pathlib import Path
from typing import Any, Final, NamedTuple

import nbformat

EXERCISE: Final = "exercise-"  # an exercise's cell has this and the exercise's name as its id
_SECTION: Final = re.compile(r"^## (\S+)\n\n```python\n(.*?)\n```\n\n(.*?)(?=^## |\Z)", re.M | re.S)


class Solution(NamedTuple):
    """The code that replaces an exercise's blank, and why it is right."""

    code: str
    why: str


def solutions() -> dict[str, Solution]:
    """Every solution, by the name of its exercise."""
    text = Path(__file__).with_suffix(".md").read_text("utf-8")
    return {name: Solution(code, why.strip()) for name, code, why in _SECTION.findall(text)}


def solved(file: Path) -> bytes:
    """A notebook with each exercise solved and explained. Any other file is given as it is."""
    if file.suffix != ".ipynb":
        return file.read_bytes()
    notebooks: Any = nbformat  # which has no types
    notebook, known, cells = notebooks.read(file, as_version=4), solutions(), []
    for cell in notebook.cells:
        cells.append(cell)
        if cell.id.startswith(EXERCISE):
            code, why = known[cell.id.removeprefix(EXERCISE)]
            gap = "\n\n\n" if "def " in code else "\n\n"
            cell.source = code + gap + cell.source.splitlines()[-1]  # the last line calls the check
            cells.append(notebooks.v4.new_markdown_cell(f"**Solution.** {why}", id=f"why-{cell.id}"))
    notebook.cells = cells
    return f"{notebooks.writes(notebook)}\n".encode()
