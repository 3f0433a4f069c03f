import os
import subprocess

import pytest
import typer
from typer.testing import CliRunner

from treereduce.cli.lab import copy_notebooks, lab, shipped_notebooks
from treereduce.errors import UsageError


def test_the_tour_comes_first(tmp_path):
    first = copy_notebooks(shipped_notebooks(), tmp_path / "new" / "lab")
    assert first == tmp_path / "new" / "lab" / "01-tour.ipynb"
    assert first.read_bytes() == (shipped_notebooks() / "01-tour.ipynb").read_bytes()


def test_edits_are_kept_and_what_is_missing_comes_back(tmp_path):
    source, folder = tmp_path / "source", tmp_path / "lab"
    for name in "01.ipynb", "02.ipynb", "data/words.txt", ".ipynb_checkpoints/01.ipynb":
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text("shipped")
    copy_notebooks(source, folder).write_text("edited")
    (folder / "02.ipynb").unlink()
    copy_notebooks(source, folder)
    files = {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*.*")}
    assert files == {"01.ipynb": "edited", "02.ipynb": "shipped", "data/words.txt": "shipped"}


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="Name another folder"):
        copy_notebooks(shipped_notebooks(), tmp_path / "file")


def test_solutions_are_handed_out_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "execv", lambda *_: None)  # no JupyterLab
    monkeypatch.setattr(subprocess, "call", lambda *_: 0)
    app = typer.Typer()
    app.command()(lab)

    def holding(text, *options):
        assert CliRunner().invoke(app, [str(tmp_path), *options]).exit_code == 0
        files = [file for file in tmp_path.rglob("*.*") if text in file.read_text("utf-8")]
        return sorted(file.relative_to(tmp_path).as_posix() for file in files)

    assert holding("rank & (rank - 1)") == []
    assert holding("rank & (rank - 1)", "--solutions") == ["solutions/03-tree.ipynb"]
    assert holding("sun at last") == ["data/notes/wednesday.txt", "solutions/data/notes/wednesday.txt"]
