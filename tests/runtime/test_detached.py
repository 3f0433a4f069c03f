"""A detached cluster and its runs outlive the process that started them."""

import subprocess

import pytest

import treereduce as tr
from tests.runtime.support import LETTERS, concatenation, events, running, script, wait_for
from treereduce.runtime.head import Head

TEXT = "".join(LETTERS)
SUBMITTER = """
    import pathlib, time
    gate, suffix = pathlib.Path({gate!r}), ""  # globals of a process that will be gone

    def held(letter):
        while letter > "h" and not gate.exists():
            time.sleep(0.005)
        yield "text", letter + suffix

    job = tr.Job(held, tr.associative(lambda key, values: "".join(values)))
    cluster = tr.Cluster(engines=3, name={name!r}, detach=True)
    finished = cluster.submit(job, list("abc"))
    finished.result(60)
    runs = [cluster.submit(job, list({text!r}), chunks=12, master=m) for m in ("notebook", "engine")]
    while not all(any(event["kind"] == "done" for event in run.trace.events) for run in runs):
        time.sleep(0.005)
    print(*(f"{{run.id}}:{{len(run.trace.events)}}" for run in [finished, *runs]))
    input()
"""


def test_runs_outlive_a_submitter_that_is_killed(cluster_name, tmp_path):
    source = SUBMITTER.format(name=cluster_name, gate=str(tmp_path / "gate"), text=TEXT)
    with script(source, stdin=subprocess.PIPE) as submitter:
        seen = dict(word.split(":") for word in submitter.stdout.readline().split())
        submitter.kill()
    with tr.attach(cluster_name) as cluster:
        runs = cluster.runs
        assert [run.id for run in runs] == list(seen)
        (tmp_path / "gate").touch()
        assert [run.result(60)["text"] for run in runs] == ["abc", TEXT, TEXT]
        for run in runs:
            trace = run.trace.events
            assert [event["seq"] for event in trace] == list(range(len(trace)))
            assert (trace[0]["kind"], trace[-1]["kind"]) == ("run", "finish")
            assert len(trace) >= int(seen[run.id])
            assert {event["step"] for event in events(run, "done")} == set(range(len(trace[0]["steps"])))
            assert all(bar.end is not None for bar in run.trace.timeline().bars)
        assert [len(events(run, "role", role="master")) for run in runs] == [1, 2, 1]
        assert cluster.runs == runs
        assert cluster.submit(concatenation(), LETTERS).result(60)["text"] == TEXT
    with pytest.raises(tr.ClusterError, match="No cluster named"):
        tr.attach(cluster_name)


def test_the_lease_runs_only_while_nobody_needs_the_cluster(cluster_name, tmp_path):
    source = f"""
        import time
        cluster = tr.Cluster(engines=1, name={cluster_name!r}, detach=True, lease=1)
        job = tr.Job(lambda path: [(time.sleep(6), open(path, "w").close())], max)
        cluster.submit(job, [{str(tmp_path / "mapped")!r}], master="engine")
    """
    with script(source) as submitter:
        assert submitter.wait(60) == 0
    head = Head.find(cluster_name)
    processes = [head.process, *head.process.children(recursive=True)]
    with pytest.raises(tr.UsageError, match="is running"):
        tr.Cluster(name=cluster_name, detach=True)
    wait_for(lambda: not running(processes))
    assert (tmp_path / "mapped").exists()
    assert (head.folder.exists(), cluster_name in Head.names()) == (False, False)


def test_the_ring_locates_a_run_that_another_user_keeps(cluster_name):
    with tr.Cluster(engines=2, name=cluster_name) as cluster:
        run = cluster.submit(concatenation(), LETTERS, paused=True)
        visitor = tr.attach(cluster_name)
        (found,) = wait_for(lambda: visitor.runs)
        found.resume()
        assert found.result(60)["text"] == run.result(60)["text"] == TEXT
        assert found.trace.events[1:] == run.trace.events[1:]
