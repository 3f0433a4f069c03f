"""Joining by ticket, on this machine alone: these tests need neither root nor a network."""

import contextlib
import os
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import treereduce as tr
from tests.lab.scenes import HeldRun, command, engines_on, outcome
from tests.runtime.support import LETTERS, concatenation, events, running, script, wait_for
from treereduce.runtime import visit
from treereduce.runtime.checks import faults, survey
from treereduce.runtime.head import Head
from treereduce.runtime.ticket import Ticket, new_secret

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def lab():
    with tr.Cluster(1, listen=LOOPBACK) as cluster:
        yield cluster


@contextlib.contextmanager
def joined(ticket, *options, **popen):
    """A `treereduce join` that has said so, and every process of it."""
    with command("join", ticket, "--engines", 1, *options, **popen) as process:
        try:
            assert any("has joined" in line for line in process.stdout)
            yield process, [process, *process.children(recursive=True)]
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def test_a_named_engine_joins_mid_run_and_leaves_with_ctrl_c(lab, tmp_path):
    held, ticket = HeldRun(lab, tmp_path), lab.ticket
    hear_ctrl_c = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with joined(ticket.text, "--name", "<ada>", **hear_ctrl_c) as (process, processes):
        (engine,) = wait_for(lambda: engines_on(lab, "<ada>"))
        wait_for(lambda: events(held.run, "begin", engine=engine.id))
        code = ticket.text.partition("/")[2]
        assert not any(code in " ".join(process.cmdline()) for process in processes)
        assert code not in str(psutil.Process(engine.pid).environ().get("TREEREDUCE_TICKET"))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        wait_for(lambda: not running(processes))
    assert held.finish()
    assert events(held.run, "engine", engine=engine.id, state="dead", cause="exit")

    held.run.trace.save(tmp_path / "run.trace")
    written = [repr(lab), repr(ticket), str(ticket), str(held.run.trace.events)]
    written.append((lab._head.folder / "log.txt").read_text())
    assert not any(secret in text for secret in (code, *ticket.keys) for text in written)


def test_files_with_keys_are_the_owners_alone(lab):
    files = [file for file in lab._head.folder.rglob("*.json") if file.name != "engines.json"]
    assert len(files) >= 4
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


def test_another_python_is_refused_before_it_learns_anything(lab, monkeypatch):
    monkeypatch.setattr(visit, "survey", lambda: survey() | {"python": "3.99"})
    report = visit.examine(lab.ticket, "old-pc", 1, joins=True, peers=True)
    assert report.entry is None
    assert lab.skipped == {"old-pc": faults(report.findings)}
    assert "old-pc runs Python 3.99" in lab.skipped["old-pc"]
    assert lab.submit(concatenation(), LETTERS).result(60)["text"] == "".join(LETTERS)


def test_the_door_gives_out_nothing_of_the_clients_and_survives_nonsense(lab):
    with visit.Visit(lab.ticket) as door:
        for request in {"ask": "dance"}, {"ask": "check", "name": None}, {"ask": "hello", "format": 2}:
            with pytest.raises(tr.ClusterError, match="did not understand"):
                door.ask(**request)
    controller = visit.examine(lab.ticket, None, 1, joins=False, peers=False).entry["controller"]
    assert "hb_ping" in controller
    assert "notification" not in controller


def test_two_pcs_cannot_share_a_name(lab, monkeypatch):
    def name_at(interface):
        with visit.Visit(lab.ticket) as door:
            return door.ask("check", name="clone", interface=interface, ports=[], facts=survey(), joins=True)

    first, second, again = (name_at(interface) for interface in (LOOPBACK, "127.0.0.2", LOOPBACK))
    assert [answer["name"] for answer in (first, second, again)] == ["clone", "clone-2", "clone"]
    assert "behind NAT" in str(second["findings"])


def test_the_doctor_and_wrong_tickets(lab):
    stale = Ticket(LOOPBACK, lab.ticket.port, new_secret()).text
    asked = ("doctor", lab.ticket.text), ("doctor",), ("join", stale), ("join", stale[:-1]), ("join",)
    right, alone, *wrong = map(outcome, [command(*arguments) for arguments in asked])
    assert (right[0], alone[0]) == (0, 0)
    assert "the head reaches it at 127.0.0.1" in right[1]
    assert "ok       Python 3." in alone[1]
    for (status, output), words in zip(wrong, ["not for the cluster", "a mistake", "Give the"], strict=True):
        assert (status, words in output, len(output.splitlines())) == (1, True, 1), output


def test_engines_load_neither_jupyterlab_nor_plotly(lab):
    lab.submit(tr.jobs.word_count(), ["a b"]).result(120)
    job = tr.Job(lambda _: [(name.partition(".")[0], 1) for name in list(sys.modules)], sum)
    loaded = set(lab.submit(job, [0]).result(60))
    assert "ipyparallel" in loaded
    assert not loaded & {"jupyterlab", "jupyter_server", "plotly", "anywidget", "treereduce_widgets"}


def test_stop_ends_a_detached_cluster_and_those_who_joined_it(cluster_name):
    with script(
        f"print(tr.Cluster(0, listen={LOOPBACK!r}, name={cluster_name!r}, detach=True).ticket.text)"
    ) as owner:
        ticket = owner.communicate(timeout=90)[0].strip()
    head = Head.find(cluster_name)
    with joined(ticket, "--name", "ada") as (process, processes):
        cluster = tr.attach(cluster_name)
        wait_for(lambda: cluster.engines.alive)
        assert cluster.submit(concatenation(), LETTERS).result(60)["text"] == "".join(LETTERS)
        processes += [head.process, *head.process.children(recursive=True)]
        assert outcome(command("stop", cluster_name)) == (0, f"The cluster {cluster_name!r} has ended.\n")
        assert outcome(process) == (0, "ada has left the cluster.\n")
        wait_for(lambda: not running(processes) and cluster.state == "closed")
    assert not head.folder.exists()
    status, output = outcome(command("stop", cluster_name))
    assert (status, "No cluster named" in output) == (1, True)


def test_a_pc_leaves_when_the_head_dies_without_a_word():
    with tr.Cluster(0, listen=LOOPBACK) as cluster, joined(cluster.ticket.text) as (process, processes):
        cluster._head.process.kill()
        assert outcome(process)[0] == 0
        wait_for(lambda: not running(processes))


def test_ipyparallels_launchers_start_engines_too(tmp_path, monkeypatch):
    """The batch system is a stand-in that runs Slurm's script at once, with one task."""
    for tool, body in {
        "sbatch": f'cp "$1" {tmp_path}/script; sh "$1" >/dev/null 2>&1 & echo Submitted batch job 7',
        "srun": 'exec "$@"',
        "scancel": f'echo "$1" > {tmp_path}/cancelled',
    }.items():
        (tmp_path / tool).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / tool).chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with tr.Cluster(1, launcher="slurm", listen=LOOPBACK) as cluster:
        assert "#SBATCH --ntasks=1" in (tmp_path / "script").read_text()
        assert cluster.ticket.text not in (tmp_path / "script").read_text()
        assert cluster.submit(concatenation(), LETTERS).result(60)["text"] == "".join(LETTERS)
        engine = psutil.Process(cluster.engines[0].pid)
    wait_for(lambda: not running([engine]))
    assert (tmp_path / "cancelled").read_text() == "7\n"
    assert list((tmp_path / "treereduce").iterdir()) == []


def test_the_way_of_windows_spawned_processes_and_tcp_alone(tmp_path):
    """A long temporary folder rules out Unix sockets, and with them the fork server. The ports are
    pinned, so that a new engine takes those of the dead one, whose verdict must still come."""
    (tmp_path / "sitecustomize.py").write_text("import os; del os.fork")
    source = """
        import os, socket, time
        with socket.create_server(("127.0.0.1", 0)) as probe:
            first = min(probe.getsockname()[1], 65000)
        with tr.Cluster(2, listen="127.0.0.1", ports=range(first, first + 64)) as cluster:
            members = cluster._session.members
            print(hasattr(os, "fork"), {member.address.ipc for member in members.values()})
            cluster.engines[1].power_cut()
            cluster.add_engines(1)
            job = tr.Job(map=lambda n: [(n % 2, n)], reduce=sum)
            result = cluster.submit(job, range(10)).result(90)
            cluster._session.wait_until(lambda: not cluster.engines[1].alive, 60)
            print(dict(result), [e.alive for e in cluster.engines])
    """
    with tempfile.TemporaryDirectory(prefix="too-long-for-a-unix-socket" * 4) as folder:
        path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": path, "TMPDIR": folder}
        with script(source, env=environment, stderr=subprocess.STDOUT) as owner:
            output = owner.communicate(timeout=170)[0]
        assert output == "False {None}\n{0: 20, 1: 25} [True, False, True]\n"
        assert list(Path(folder).iterdir()) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hosts": ["pc1"], "launcher": "mpi"}, "only one"),
        ({"listen": "0.0.0.0"}, "an address of this machine"),
        ({"listen": LOOPBACK, "ports": range(30000, 30004)}, "needs 15 ports"),
        ({"listen": LOOPBACK, "ports": [30000]}, "takes a range"),
        ({"ports": range(30000, 30064)}, "ports= is for"),
        ({"launcher": "carrier pigeon"}, "engine launcher or its name"),
        ({"python": "python3"}, "for the PCs of hosts="),
        ({"launcher": "ssh"}, "give hosts="),
        ({"hosts": ["pc1"], "ssh": []}, "ssh= takes a command"),
    ],
)
def test_impossible_labs_are_refused(options, message):
    with pytest.raises(tr.UsageError, match=message):
        tr.Cluster(**options)


def test_a_cluster_has_no_ticket_unless_asked(cluster):
    assert cluster.listens is None
    with pytest.raises(tr.UsageError, match="listen=True"):
        cluster.ticket  # noqa: B018
    with pytest.raises(tr.UsageError, match="no machine named 'pc9'"):
        cluster.add_engines(1, host="pc9")
