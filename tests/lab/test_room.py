"""A small room: three PCs over SSH, of which one is off, and a fourth that joins by ticket."""

import socket
import sys
import time

import ipyparallel
import pytest
import zmq

import treereduce as tr
from tests.lab.room import lacking
from tests.lab.scenes import (
    MARK,
    RECORDS,
    HeldRun,
    bait,
    capture,
    command,
    engines_on,
    open_ports,
    other_python,
    outcome,
    strangers_admitted,
)
from tests.runtime.support import events, wait_for
from treereduce.runtime.curve import dial
from treereduce.runtime.folder import connection_info
from treereduce.runtime.network import PORTS

FIREWALL = f"tcp dport {PORTS.start}-{PORTS.stop - 1}"
REJECT = "reject with tcp reset"  # which spares the test the wait that a silent firewall costs


@pytest.fixture(scope="module")
def _lab(room):
    room.pcs[2].unplug()
    (file := room.folder / "hosts.txt").write_text("# the front row\npc1 2\nroot@pc2:22 engines=1\npc3\n")
    with pytest.warns(UserWarning, match="pc3 is left out"):
        cluster = tr.Cluster(hosts=file, ssh=room.ssh, detector=tr.Detector(timeout=1, ping=2.5))
    with cluster:
        room.heal()
        yield cluster
    wait_for(lambda: not any(pc.pythons() for pc in room.pcs))
    assert [[file.name for file in pc.folder.glob("*/*")] for pc in room.pcs] == [[".bashrc"]] * 4


@pytest.fixture
def lab(_lab, room):
    yield _lab
    room.heal()
    wait_for(lambda: all(engine.state == "alive" for engine in _lab.engines if engine.host != "ada"))


def test_a_pc_that_is_off_is_named_and_the_rest_start(lab):
    assert sorted(engine.host for engine in lab.engines) == ["pc1", "pc1", "pc2"]
    assert list(lab.skipped) == ["pc3"]
    assert "Is it switched on?" in lab.skipped["pc3"]


# IPython remembers this machine's addresses from before the tests entered the head's network.
@pytest.mark.filterwarnings(r"ignore:\s+Controller appears")
def test_the_engines_are_ipyparallels(lab):
    with ipyparallel.Client(connection_info(lab._head.folder, "client"), context=zmq.Context()) as client:
        client.wait_for_engines(3, interactive=False)
        assert client[:].apply_sync(socket.gethostname) == [engine.host for engine in lab.engines]


def test_the_chart_is_right_although_the_clocks_are_a_thousand_seconds_apart(lab, tmp_path):
    clocks = tr.Job(lambda _: [(socket.gethostname(), time.monotonic())], max)
    read = lab.submit(clocks, range(3), chunks=3, steal=False, backup_tasks=False).result(60)
    assert read["pc2"] - 900 > read["pc1"] > time.monotonic() + 900

    began, held = time.monotonic(), HeldRun(lab, tmp_path)
    assert held.finish()
    bars = [bar for bar in held.run.trace.timeline().bars if bar.end is not None]
    assert {bar.engine for bar in bars} >= {0, 1, 2}
    assert all(0 < bar.end < time.monotonic() - began + 0.5 for bar in bars)


def test_faults_strike_remote_engines_and_reset_brings_them_back(lab, room, tmp_path):
    (killed, frozen), (isolated,) = engines_on(lab, "pc1"), engines_on(lab, "pc2")
    held, processes = HeldRun(lab, tmp_path), len(room.pcs[0].pythons())
    killed.kill()
    assert (killed.state, len(room.pcs[0].pythons())) == ("dead", processes - 1)
    frozen.freeze()
    isolated.isolate()
    wait_for(lambda: not frozen.alive and not isolated.alive)
    assert [process.status() for process in room.pcs[0].pythons()].count("stopped") == 1
    lab.reset()
    assert [(engine.host, engine.state) for engine in (killed, frozen)] == [("pc1", "alive")] * 2
    assert held.finish()


def test_a_pc_joins_mid_run_is_cut_off_and_comes_back(lab, room, tmp_path):
    held = HeldRun(lab, tmp_path)
    with room.pcs[3].treereduce("join", lab.ticket.text, "--engines", 1, "--name", "ada") as joined:
        try:
            (engine,) = wait_for(lambda: engines_on(lab, "ada"))
            wait_for(lambda: events(held.run, "engine", engine=engine.id))
            room.pcs[3].unplug()
            wait_for(lambda: not engine.alive)
            assert held.finish()
            room.heal()
            wait_for(lambda: engine.alive)
            held = HeldRun(lab, tmp_path, steal=False)
            assert held.finish()
            assert events(held.run, "done", engine=engine.id)
        finally:
            for process in joined.children():
                process.terminate()
    wait_for(lambda: not engine.alive and not room.pcs[3].pythons())


def test_the_result_is_exact_after_a_partition_that_heals(lab, room, tmp_path):
    held = HeldRun(lab, tmp_path)
    room.partition(room.pcs[:1], room.pcs[1:])
    held.release()
    wait_for(lambda: room.pcs[1].dropped() > 10)
    room.heal()
    assert held.finish()


def test_strangers_get_nothing_run_and_the_wire_shows_no_text(lab, room, tmp_path):
    if reason := lacking("tcpdump"):
        pytest.skip(reason)
    places = [place for machine in (room.head, *room.pcs) for place in open_ports(machine)]
    public = [(address, port) for address, port in places if address != "127.0.0.1"]
    assert len(public) == 15 + 6 + 4
    assert all(port in PORTS for _, port in public)
    assert not any(address == "127.0.0.1" for pc in room.pcs for address, _ in open_ports(pc))

    with capture(room, tmp_path / "wire"):
        held = HeldRun(lab, tmp_path)
        assert strangers_admitted(lab, places, tmp_path / "unpickled")[1] == []
        assert held.finish()
    assert not (tmp_path / "unpickled").exists()
    wire = (tmp_path / "wire").read_bytes()
    assert len(wire) > len("".join(RECORDS))
    assert MARK.encode() not in wire

    address = lab._session.members[0].address  # with the key, the same bait is taken
    with zmq.Context() as context, context.socket(zmq.PUSH) as member:
        dial(member, address.tcp[0], address.key, lab.ticket.keys)
        member.send(bait(tmp_path / "unpickled"))
        wait_for((tmp_path / "unpickled").exists)


def test_another_python_is_refused_by_name(lab, room):
    if not (other := other_python()):
        pytest.skip("there is no Python of another minor version here")
    ours = "{}.{}".format(*sys.version_info)
    with pytest.raises(tr.ClusterError, match=f"pc4 runs Python {other[1]} and the cluster runs {ours}"):
        lab.add_hosts(["pc4"], ssh=room.ssh, python=other[0])
    assert not room.pcs[3].pythons()


def test_the_doctor_names_each_pcs_trouble(lab, room):
    room.pcs[3].drop(FIREWALL, REJECT)
    (file := room.folder / "all.txt").write_text("pc2\npc3 python=/no/such/python\npc4\n")
    room.pcs[0].drop(f"ip saddr {room.pcs[2].address} {FIREWALL}", REJECT)
    by_ticket = room.pcs[2].treereduce("doctor", lab.ticket.text)
    status, output = outcome(command("doctor", "--hosts", file, "--engines", 1, "--ssh", " ".join(room.ssh)))
    pc2, pc3, pc4 = output.split("\npc")
    assert status == 1
    assert [line.split()[0] for line in pc2.splitlines()[1:] if "free" not in line] == ["ok"] * 4
    assert "fault    Cannot run /no/such/python on pc3" in pc3
    assert "The head cannot reach pc4 at 10.77.0.14:27100" in pc4
    assert "firewall on ports 27100-27163" in pc4
    status, output = outcome(by_ticket)
    assert (status, "warning  pc3 cannot reach pc1, so the head will relay" in output) == (0, True)


def test_a_late_pc_is_added_and_a_slow_lossy_network_changes_nothing(lab, room, tmp_path):
    if reason := lacking("wirefilter", "vde_switch"):
        pytest.skip(reason)
    lab.add_hosts({"pc3": 1}, ssh=room.ssh)
    lab.add_engines(1, host="pc3")
    assert (len(engines_on(lab, "pc3")), "pc3" in lab.skipped) == (2, False)
    room.delay(25)
    room.lose(5)
    assert HeldRun(lab, tmp_path).finish()
