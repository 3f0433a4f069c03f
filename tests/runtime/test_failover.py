"""Masters and the tracker die on real engines (Ren and Lee, steps 4 to 6)."""

import os
import time
from collections import defaultdict

import psutil
import pytest

import treereduce as tr
from tests.runtime.support import LETTERS, concatenation, events, wait_for
from treereduce import faults
from treereduce.protocol import desk, presence
from treereduce.protocol.members import TRACKER

TEXT = "".join(LETTERS)
MASTERS = ["notebook", "engine"]


class Witness:
    """A job whose mappers sign a file as they start, and can be held in the middle of a record."""

    def __init__(self, folder):
        book, gate = self.book, self.gate = folder / "book", folder / "gate"
        book.touch()

        def sign(letter):
            with book.open("a") as file:
                print(letter, os.getpid(), file=file)
            while gate.exists() and letter in gate.read_text():
                time.sleep(0.005)
            yield "text", letter

        self.job = tr.Job(sign, concatenation().reduce)

    def hold(self, letters=TEXT):
        self.gate.write_text(letters)

    def release(self):
        self.gate.write_text("")

    def mappers(self):
        pids = defaultdict(list)
        for line in self.book.read_text().splitlines():
            pids[line[0]].append(int(line[2:]))
        return pids

    def redone_by(self):
        """The processes whose work on a record was not the last."""
        return {pid for pids in self.mappers().values() for pid in pids[:-1]}


@pytest.fixture
def witness(tmp_path):
    return Witness(tmp_path)


def submit(cluster, job, **options):
    # A backup task would map a held record a second time, and rightly so.
    return cluster.submit(job, LETTERS, **{"chunks": len(LETTERS), "backup_tasks": False} | options)


def masters(run):
    return [event["engine"] for event in events(run, "role", role="master")]


def pids_of(cluster, engines):
    return {cluster.engines[engine].pid for engine in engines if engine >= 0}


def leaves(run):
    return list({event["engine"]: len(event["leaves"]) for event in events(run, "ring")}.values())


def workers(run):
    return {event["engine"] for event in events(run, "begin")}


@pytest.mark.parametrize("master", MASTERS)
@pytest.mark.parametrize(
    "moments",
    [
        [("map", 0), ("sort", 0), ("merge", 0)],
        [("reduce", 0), ("send", 1), ("sort", 2)],
        [("merge", 1), ("reduce", 3), ("send", -1)],
    ],
)
def test_three_masters_are_killed_and_no_live_engines_map_is_redone(cluster, witness, master, moments):
    script = [faults.kill("master", phase=phase, round=None if n < 0 else n) for phase, n in moments]
    run = submit(cluster, witness.job, master=master, faults=script)
    assert run.result(60)["text"] == TEXT
    killed = [engine for event in events(run, "fault") for engine in event["engines"]]
    assert len(set(killed)) == 3
    assert run.trace.events[-1]["epoch"] == 4
    assert witness.redone_by() <= pids_of(cluster, killed)


@pytest.mark.parametrize("backups", [2, 0])
def test_running_maps_go_on_under_each_new_master_with_or_without_a_checkpoint(cluster, witness, backups):
    witness.hold(TEXT[1::2])
    run = submit(cluster, witness.job, master="engine", backups=backups)
    wait_for(lambda: len(witness.mappers()) == 12)  # each engine has finished one map and is in its second
    for deaths in range(3):
        wait_for(lambda: len(masters(run)) > deaths)  # noqa: B023
        psutil.Process(cluster.engines[masters(run)[-1]].pid).kill()
    wait_for(lambda: len(masters(run)) == 4)
    witness.release()
    assert run.result(60)["text"] == TEXT
    assert witness.redone_by() == pids_of(cluster, masters(run)[:3])
    assert bool(events(run, "checkpoint")) == bool(backups)


def test_a_backup_is_elected_and_a_fresh_one_recruited(cluster, witness):
    witness.hold()
    run = submit(cluster, witness.job, master="engine")
    before = wait_for(lambda: events(run, "checkpoint"))[-1]
    run.kill_master()
    after = wait_for(lambda: events(run, "checkpoint", epoch=2))[-1]
    witness.release()
    assert run.result(60)["text"] == TEXT
    assert after["engine"] in before["backups"]
    assert (len(after["backups"]), len(set(after["backups"]) - set(before["backups"]))) == (2, 1)


def test_a_master_frozen_past_the_election_is_not_obeyed_when_it_thaws(cluster, witness):
    witness.hold()
    run = submit(cluster, witness.job, master="engine")
    frozen = cluster.engines[wait_for(lambda: masters(run))[0]]
    frozen.freeze()
    wait_for(lambda: len(masters(run)) == 2)
    frozen.thaw()
    wait_for(lambda: events(run, "role", engine=frozen.id, role="slave", epoch=2))
    witness.release()
    assert run.result(60)["text"] == TEXT
    assert witness.redone_by() <= {frozen.pid}
    epochs = [event["epoch"] for event in run.trace.events]
    assert (epochs == sorted(epochs), epochs[-1]) == (True, 2)


def test_controls_reach_a_master_that_is_still_being_elected(cluster):
    run = submit(cluster, concatenation(), pace=600)
    run.kill_master()
    wait_for(lambda: events(run, "delay", what="election"))
    run.set_pace(0)
    assert run.result(60)["text"] == TEXT


@pytest.mark.parametrize("backups", [2, 0])
def test_engines_beyond_the_ranks_stay_idle_through_an_election(cluster, backups):
    script = [faults.kill("master", phase="sort")]
    run = submit(cluster, concatenation(), ranks=3, backups=backups, faults=script)
    assert run.result(60)["text"] == TEXT
    idle = [{event["engine"] for event in events(run, "role", role="idle", epoch=epoch)} for epoch in (1, 2)]
    assert idle[0] == idle[1] == set(range(6)) - workers(run)
    assert len(idle[0]) == 3


@pytest.mark.parametrize(("engines", "survivors"), [(6, 3), (3, 1), (2, 1)])
def test_a_poison_record_does_not_kill_one_master_after_another(cluster, engines, survivors):
    def poisoned(letter):
        yield letter, os._exit(1) if letter == "a" else 1

    for engine in cluster.engines[engines:]:
        engine.kill()
    # The first chunk goes to the lowest engine, which is the master unless it is the more loaded.
    wait_for(lambda: all(engine.load < 0.1 for engine in cluster.engines.alive))
    run = cluster.submit(tr.Job(poisoned, sum), LETTERS, chunks=engines, master="engine")
    with pytest.raises(tr.JobError, match="mapping chunk 0"):
        run.result(60)
    assert len(cluster.engines.alive) >= survivors


def test_losing_every_copy_of_a_chunk_whose_file_is_gone_is_an_error(cluster, witness, tmp_path):
    path = tmp_path / "letters.txt"
    path.write_text("\n".join(LETTERS))
    witness.hold()
    run = cluster.submit(witness.job, tr.read_text(path), chunks=6, replicas=1, backup_tasks=False)
    wait_for(lambda: len(witness.mappers()) == 6)
    path.unlink()
    cluster.engines[2].kill()
    witness.release()
    with pytest.raises(tr.InputError, match=r"letters\.txt"):
        run.result(60)


def test_a_paced_run_and_its_failover_go_by_the_ring():
    with tr.Cluster(engines=5, b=1, leaf_set=2) as cluster:

        def routed():
            cluster.reset()
            run = submit(cluster, concatenation(), pace=600)
            wait_for(lambda: events(run, "route", action="put", name=f"checkpoint {run.id}"))
            wait_for(lambda: leaves(run) == [2] * 5)
            run.kill_master()
            run.set_pace(0)
            assert run.result(60)["text"] == TEXT
            return all(event["hops"] for event in events(run, "route")) and run  # none was too slow

        run = wait_for(routed)
    routes = {(event["action"], event["name"].split()[0]): event for event in events(run, "route")}
    assert {("carry", "request"), ("carry", "appointment"), ("put", "result")} < routes.keys()
    assert routes["carry", "election"]["hops"][-1] == masters(run)[1]
    assert routes["get", "checkpoint"]["answer"] == events(run, "checkpoint")[0]["backups"]
    assert {event["b"] for event in events(run, "ring")} == {1}


def test_without_the_tracker_a_run_finishes_unless_its_master_dies_too(witness, monkeypatch):
    monkeypatch.setattr(presence, "TRACKER_PATIENCE", 2)
    monkeypatch.setattr(desk, "MASTER_PATIENCE_S", 3)
    with tr.Cluster(engines=3) as cluster:
        witness.hold()
        lucky, doomed = (submit(cluster, witness.job, master=master) for master in MASTERS)
        wait_for(lambda: masters(lucky) and masters(doomed))
        psutil.Process(cluster._session.members[TRACKER].pid).kill()
        psutil.Process(cluster.engines[masters(doomed)[0]].pid).kill()
        witness.release()
        assert lucky.result(60)["text"] == TEXT
        with pytest.raises(tr.ClusterError, match="tracker and this run's master are both gone"):
            doomed.result(60)
        assert cluster.state == "tracker lost"
        with pytest.raises(tr.ClusterError, match="tracker is gone"):
            submit(cluster, witness.job)


@pytest.mark.parametrize("options", [{"b": 0}, {"leaf_set": 3}, {"leaf_set": "few"}])
def test_an_impossible_ring_is_refused(options):
    with pytest.raises(tr.UsageError, match=next(iter(options))):
        tr.Cluster(**options)
