"""`treereduce reproduce`, on smaller grids. The full run is too long for CI."""

import re
import subprocess
import sys

import pytest
from treereduce_widgets.report import report_page

from treereduce.sim.papers import EXPERIMENTS, Finding, p2p, substrate, tree


def treereduce(*arguments, cwd):
    command = [sys.executable, "-c", "from treereduce.cli import main; main()", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8")


def test_the_command_writes_one_offline_page(tmp_path):
    done = treereduce("reproduce", "--only=gossip", "--only=six-ranks", "--repeats=1", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^agrees +(\w+ \w+)", done.stdout, re.MULTILINE) == ["Six ranks", "Three ways"]
    (report,) = tmp_path.iterdir()
    body = report.read_text("utf-8").partition("</head>")[2]
    assert [body.count(f"<th>{row}<") for row in ("The claim", "Ours", "Verdict", "Assumptions")] == [2] * 4
    assert body.count("Plotly.newPlot") == 2
    assert "src=" not in body


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only=figure-9"], "no experiment 'figure-9'"),
        (["--repeats=0"], "--repeats must be"),
        (["nowhere/report.html"], "Cannot write"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(arguments, message, tmp_path):
    done = treereduce("reproduce", *arguments, cwd=tmp_path)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("name", "held"),
    [
        ("workers", "input already on the workers: the tree's time falls"),
        ("failures", "from submission: the tree takes less time than Hadoop-style (600 s)"),
        ("departures", "with failover, every run finishes"),
        ("pastry", "1,000 nodes: within 5%"),
    ],
)
def test_each_experiment_on_a_small_grid(name, held, monkeypatch):
    monkeypatch.setattr(tree, "WORKERS", (8, 40))
    monkeypatch.setattr(tree, "FAILURES", (20,))
    monkeypatch.setattr(tree, "OTHER_MAP_S_PER_MB", (0.25,))
    monkeypatch.setattr(p2p, "NODES", (25,))
    monkeypatch.setattr(p2p, "RATES", {p2p.HARSH: p2p.RATES[p2p.HARSH]})
    monkeypatch.setattr(substrate, "PUBLISHED_HOPS", {1000: substrate.PUBLISHED_HOPS[1000]})
    finding = EXPERIMENTS[name](1)[0]
    assert [holds for check, holds in finding.checks.items() if check.startswith(held)] == [True]
    assert finding.figures and "nan" not in " ".join(finding.ours)


@pytest.mark.parametrize(
    ("held", "verdict"), [("yy", "Agrees</b>"), ("yn", "Agrees in part</b>"), ("nn", "Disagrees</b>")]
)
def test_the_verdict_follows_the_checks(held, verdict):
    checks = {f"<i>{n}": letter == "y" for n, letter in enumerate(held)}
    body = report_page([Finding("title", "source", "claim", [], [], checks)]).partition("</head>")[2]
    assert verdict in body and body.count("✗ Fails") == held.count("n") and "<i>" not in body
