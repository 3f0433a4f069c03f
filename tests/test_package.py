"""The package as a whole: what it imports is declared, and what it offers is documented."""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import treereduce as tr
from treereduce.runtime.handles import Engine

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PARTS_OF_OTHERS = {"ipython", "jupyter_client", "llvmlite", "traitlets"}  # of ipyparallel and numba


def imported_modules():
    for path in [*ROOT.glob("treereduce/**/*.py"), *ROOT.glob("widgets/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]} | PARTS_OF_OTHERS
    foreign = set(imported_modules()) - sys.stdlib_module_names - {"treereduce", "treereduce_widgets"}
    providers = packages_distributions()
    assert {name for name in foreign if not declared & set(map(str.lower, providers.get(name, ())))} == set()


def test_importing_the_package_loads_no_library():
    source = "import sys, treereduce; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout
    assert {"numpy", "pyarrow", "zmq", "numba", "plotly"} & set(loaded.split()) == set()


def public_things():
    things = {name: getattr(tr, name) for name in tr.__all__} | {"Engine": Engine}
    for name, thing in things.items():
        yield name, thing
        for inner in getattr(thing, "__all__", None) or dir(thing):
            member = None if inner.startswith("_") else inspect.getattr_static(thing, inner, None)
            member = member.fget if isinstance(member, property) else member
            home = getattr(member, "__module__", None) or ""
            mine = hasattr(thing, "__all__") or not inspect.ismodule(thing) or home == thing.__name__
            if callable(member) and home.startswith("treereduce") and mine:
                yield f"{name}.{inner}", member


def test_every_public_name_has_a_docstring():
    things = dict(public_things())
    assert {"Cluster.submit", "Run.gantt", "jobs.word_count", "faults.kill"} < things.keys()
    assert [name for name, thing in things.items() if not inspect.getdoc(thing)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_manuals_links_lead_somewhere(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
