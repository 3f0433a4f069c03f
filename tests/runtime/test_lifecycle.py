"""Nothing is left behind, and nothing of the user's is touched."""

import gc
import os
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

import treereduce as tr
from tests.runtime.support import LETTERS, concatenation, running, script, wait_for


@pytest.fixture
def home():
    """An environment whose home and temporary folders are new. The path is short, for IPC."""
    with tempfile.TemporaryDirectory() as folder:
        names = [name for name in os.environ if name.startswith(("XDG_", "IPYTHON", "JUPYTER"))]
        environment = {name: value for name, value in os.environ.items() if name not in names}
        yield Path(folder), {**environment, "HOME": folder, "TMPDIR": folder}


def site_of(cluster):
    host = cluster._head.process
    return [host, *host.children(recursive=True)]


def test_an_exception_inside_with_ends_every_process_and_file():
    with pytest.raises(ZeroDivisionError), tr.Cluster(engines=2) as cluster:
        processes, folder = site_of(cluster), cluster._head.folder
        assert {engine.pid for engine in cluster.engines} < {process.pid for process in processes}
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        cluster.engines[0].freeze()
        run = cluster.submit(concatenation(), LETTERS)
        raise ZeroDivisionError
    assert not running(processes)
    assert not folder.exists()
    assert cluster.state == "closed"
    with pytest.raises(tr.ClusterError, match="closed"):
        run.result(10)
    with pytest.raises(tr.ClusterError, match="closed"):
        cluster.submit(concatenation(), LETTERS)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM, "returns", "host killed"])
def test_nothing_outlives_the_owner(home, how):
    folder, environment = home
    source = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        cluster = tr.Cluster(engines=2)
        cluster.client[:].apply_sync(abs, -1)
        cluster.engines[1].freeze()
        print(cluster._head.process.pid)
        input()
    """
    with script(source, env=environment, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as owner:
        host = psutil.Process(int(owner.stdout.readline()))
        processes = owner.children(recursive=True)
        assert len(processes) > 4
        if how == "returns":
            print(file=owner.stdin, flush=True)
        elif how == "host killed":
            host.kill()
        else:
            owner.send_signal(how)
        wait_for(lambda: not running(processes))
    assert list(folder.iterdir()) == []


def test_a_cluster_that_nothing_refers_to_closes_once_its_run_ends():
    cluster = tr.Cluster(engines=1)
    processes, run = site_of(cluster), cluster.submit(concatenation(0.01), LETTERS)
    del cluster
    gc.collect()
    assert run.result(30)["text"] == "".join(LETTERS)
    del run
    wait_for(lambda: (gc.collect(), not running(processes))[1])


def test_no_socket_listens_beyond_loopback(cluster):
    listening = [c for p in site_of(cluster) for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


def test_the_client_is_ipyparallels_own_and_follows_deaths(cluster):
    assert cluster.client[:].apply_sync(os.getpid) == [engine.pid for engine in cluster.engines]
    cluster.engines[2].kill()
    wait_for(lambda: cluster.client.ids == [0, 1, 3, 4, 5])
    cluster.reset()
    assert cluster.client[2].apply_sync(os.getpid) == cluster.engines[2].pid


def test_a_dead_controller_is_a_clear_state_and_runs_go_on():
    with tr.Cluster(engines=2) as cluster:
        processes = site_of(cluster)  # with the controller's own child, which is about to be an orphan
        psutil.Process(int((cluster._head.folder / "controller.pid").read_text())).kill()
        wait_for(lambda: cluster.state == "controller lost")
        assert cluster.submit(concatenation(), LETTERS).result(30)["text"] == "".join(LETTERS)
        with pytest.raises(tr.ClusterError, match="controller is gone"):
            cluster.add_engines(1)
        with pytest.raises(tr.ClusterError, match="controller is gone"):
            cluster.client  # noqa: B018
    assert not running(processes)


def test_someone_elses_cluster_is_used_and_left_running(home):
    source = """
        import ipyparallel, os, time
        with ipyparallel.Cluster(n=3, log_level=50, engine_timeout=120) as client:
            with tr.Cluster(client=client) as cluster:
                assert cluster.client is client
                job = tr.Job(map=lambda n: [(n % 2, n)], reduce=sum)
                print(dict(cluster.submit(job, range(10)).result(60)))
                kill = tr.faults.kill(1, phase="map")
                print(dict(cluster.submit(job, range(10), faults=[kill]).result(60)))
            print(client[:].apply_sync(abs, -7))
    """
    with script(source, env={**home[1], "IPP_NONINTERACTIVE": "1"}) as owner:
        lines = owner.communicate(timeout=150)[0].splitlines()
    assert lines[-3:] == ["{0: 20, 1: 25}", "{0: 20, 1: 25}", "[7, 7]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engines": 0}, "engines must be a whole number"),
        ({"engines": 10**6}, "from 1 to 256"),
        ({"detach": True}, "needs a name"),
        ({"name": "../x"}, "name"),
        ({"client": "profile"}, "ipyparallel Client"),
    ],
)
def test_impossible_clusters_are_refused(options, message):
    with pytest.raises(tr.UsageError, match=message):
        tr.Cluster(**options)
