"""Every notebook, in a real kernel, as a student would take it: Run All, and then back to the exercises."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.course.notebooks import FILES, exercises, read, read_solved
from treereduce.cli.lab import copy_notebooks, shipped_notebooks

# The only differences from what a student runs: less added delay, and fewer simulated PCs.
SHORTCUTS = {r"\bpace=[\d.]+": "pace=0.02", r"\bengines=10_000": "engines=200"}

# What the prose says will happen, as far as the notebook's own assertions leave it open.
CLAIMS = {
    "02": """
assert rows["map"][0].tolist() == [len(mapped), 7]
first_bars = [bar for bar in run.trace.timeline().bars if bar.engine == 0 and bar.after][:4]
by_hand = mapped, in_order, merged, partial
assert [bar.after for bar in first_bars] == [[[key, str(value)] for key, value in rows] for rows in by_hand]
""",
    "03": """
assert [trial.trace.to_pandas()["round"].max() for trial in runs] == [3, 5]
assert printed(0, 6).count("receive") == 5 and senders(8, 12) == [9, 10]
""",
    "04": """
assert run.result() == means == {"ridge": 4, "valley": 5}
assert trial.summary().bytes_moved["partials"] < 1000
assert indexing.summary().steps_redone and len(set(index["fog"]) & set(index["sun"])) == 1
""",
    "05": """
dead = {event["engine"] for event in run.trace.events if event.get("state") == "dead"}
assert dead == {3, 5}, dead
""",
    "06": """
assert sum(event.get("role") == "master" for event in run.trace.events) == 2
assert run.summary().steps_redone == 0
assert len(path) <= 5 and 1 < mean_hops[100] < mean_hops[1000] < 3
""",
    "07": """
load = traffic.table.set_index(["job", "topology"])["busiest_bytes"]
same, different = load["same keys"], load["different keys"]
assert same["tree"] < 0.6 * same["star"]
assert different["tree"] > 0.9 * different["star"] > 2 * different["shuffle"]
seconds = growing.table.set_index(["workload", "topology", "engines"])["seconds"]
same, different = seconds["same keys"], seconds["different keys"]
assert same["star", 32] > same["star", 16] > same["tree", 16] > same["tree", 32] > same["shuffle", 32]
assert different["tree", 32] > different["star", 32] > 2 * different["shuffle", 32]
assert 400 < figure_5.table["seconds"].min() < figure_5.table["seconds"].max() < 550
assert saving > 0
""",
    "08": """
assert {"ada", "bob"} < {engine.host for engine in cluster.engines} and not bob.is_on
assert copied.summary().bytes_moved["input"] > 0
""",
}

NOTHING_LEFT = """
import psutil
from multiprocessing.resource_tracker import _resource_tracker  # Python's own; it ends with the kernel
children = [p for p in psutil.Process().children(recursive=True) if p.pid != _resource_tracker._pid]
_, left = psutil.wait_procs(children, timeout=20)
assert not left, left
"""


def shortened(source):
    for pattern, replacement in SHORTCUTS.items():
        source = re.sub(pattern, replacement, source)
    return source


def text_of(cell):
    return "".join(output.get("data", {}).get("text/plain", "") for output in cell.outputs)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_run_all_and_then_solve_the_exercises(file, tmp_path, monkeypatch):
    for variable in "IPYTHONDIR", "XDG_STATE_HOME":
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    copy_notebooks(shipped_notebooks(), tmp_path)
    notebook = read(file)
    blanks = exercises(notebook)
    answers = [nbformat.v4.new_code_cell(cell.source) for cell in exercises(read_solved(file)).values()]
    notebook.cells += [*answers, nbformat.v4.new_code_cell(CLAIMS.get(file.name[:2], "") + NOTHING_LEFT)]
    for cell in notebook.cells:
        cell.source = shortened(cell.source)

    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()

    assert [text_of(cell)[:12] for cell in blanks.values()] == ["○ Your turn."] * len(blanks)
    assert [text_of(cell) for cell in answers] == ["✓ Right."] * len(blanks)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_notebook_is_shipped_clean_and_leads_to_the_next(file):
    notebook = read(file)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    links = {link for cell in notebook.cells for link in re.findall(r"\]\((\S+\.ipynb)\)", cell.source)}
    names = [one.name for one in FILES]
    assert set(names[names.index(file.name) + 1 :][:1]) <= links <= set(names)
