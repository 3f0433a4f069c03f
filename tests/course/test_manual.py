"""Every Python example in the manual. A page's examples run in order, in a process and folder of their own.

An example that needs other machines has the line `<!-- needs a lab -->` above it, and is only compiled.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^(<!-- needs a lab -->\n+)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if b"```python" in page.read_bytes()
]


def script_of(text):
    """A page's examples as one program, in which each line has the number that it has on the page."""
    script = ""
    for example in EXAMPLE.finditer(text):
        needs_a_lab, code = example.groups()
        compile(code, "example", "exec")
        if not needs_a_lab:
            script += "\n" * (text.count("\n", 0, example.start(2)) - script.count("\n")) + code
    return script


def test_only_marked_examples_are_left_out():
    page = "Text\n```python\na = 1\n```\n<!-- needs a lab -->\n```python\nb = 2\n```\n```python\nc = 3\n```\n"
    assert script_of(page) == "\n\na = 1\n" + "\n" * 6 + "c = 3\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path):
    text = page.read_text("utf-8")
    assert len(EXAMPLE.findall(text)) == text.count("```python"), "an example's fence must start its line"
    script = tmp_path / f"{page.name}.py"
    script.write_text(script_of(text), "utf-8")
    environment = os.environ | {"XDG_STATE_HOME": str(tmp_path)}  # where named clusters are listed
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
