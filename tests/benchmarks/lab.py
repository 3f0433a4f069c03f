"""A room of nine PCs made of namespaces: how soon it is ready, and what it survives. Run it as root.

python -m tests.benchmarks.lab [start]
"""

import collections
import contextlib
import sys
import tempfile
import time
import warnings
from pathlib import Path

import treereduce as tr
from tests.benchmarks.speed import data
from tests.lab.room import CLOCK_STEP_S, Room, lacking
from tests.lab.scenes import capture, engines_on, open_ports, other_python, strangers_admitted
from tests.runtime.support import events, wait_for

TEXT_BYTES = 8_000_000


def words(line):
    time.sleep(0.004 if len(line) % 16 == 0 else 0)  # so that a run lasts long enough to be struck
    for word in line.split():
        yield word, 1


def clock_offset(_):
    from ipyparallel.engine.app import IPEngine

    post = IPEngine.instance().service._reactor.node.post
    time.sleep(0.2)
    yield post.me.id, post.offset_s


@contextlib.contextmanager
def timed(what):
    began = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - began:.1f} s", flush=True)


class Bench:
    def __init__(self, room, cluster, scratch):
        self.room, self.cluster, self.scratch = room, cluster, scratch
        self.runs = 0

    @contextlib.contextmanager
    def run(self, what):
        """A word count that is under way inside the block, and exact after it."""
        self.runs += 1  # every chunk is new, so that none is found in a cache
        data.write_words(
            file := self.room.folder / "input.txt", data.vocabulary(50_000, self.runs), TEXT_BYTES
        )
        text = self.text = file.read_text()
        began = time.perf_counter()
        run = self.cluster.submit(tr.Job(words, sum), tr.read_text(file), chunks=64)
        wait_for(lambda: len(events(run, "done")) >= 8)
        yield run
        exact = dict(run.result(600)) == collections.Counter(text.split())
        seconds, dead = time.perf_counter() - began, events(run, "engine", state="dead")
        print(
            f"{what}: {'exact' if exact else 'WRONG'} after {seconds:.1f} s, {len(dead)} verdicts", flush=True
        )
        assert exact

    def all_alive(self):
        wait_for(lambda: all(engine.state == "alive" for engine in self.cluster.engines), 120)

    def clocks(self):
        count = len(self.cluster.engines)
        offsets = self.cluster.submit(tr.Job(clock_offset, max), range(count), chunks=count, steal=False)
        errors = [
            abs(offset + CLOCK_STEP_S * int(self.cluster.engines[engine].host[2:]))
            for engine, offset in offsets.result(120).items()
        ]
        print(
            f"Worst error of {len(errors)} corrected clocks, up to 7,000 s apart: {1000 * max(errors):.1f} ms"
        )

    def ninth_pc(self, stack):
        with self.run("A ninth PC joins by ticket mid-run") as run:
            run.pause()
            with timed("  `treereduce join` until its engine is listed"):
                ticket = self.cluster.ticket.text
                stack.enter_context(self.room.pcs[8].treereduce("join", ticket, "--engines", 1))
                (engine,) = wait_for(lambda: engines_on(self.cluster, "pc9"))
            run.resume()
        print(f"  It did {len(events(run, 'done', engine=engine.id))} steps of that run")

    def cut(self):
        with self.run("One PC's link is cut"):
            self.room.pcs[1].unplug()
        time.sleep(30)  # long enough for TCP to back off
        self.room.heal()
        with timed("  Plugged in again 30 s later, until its engine is back"):
            self.all_alive()

    def partitions(self):
        pcs = self.room.pcs
        with self.run("The PCs are split in two for 10 s, and the head reaches all"):
            self.room.partition(pcs[:4], pcs[4:])
            time.sleep(10)
            self.room.heal()
        self.all_alive()
        with self.run("Four PCs are split from the rest and the head for 10 s"):
            self.room.partition(pcs[:4], [*pcs[4:], self.room.head])
            time.sleep(10)
            self.room.heal()
        self.all_alive()

    def strangers(self):
        places = [place for machine in (self.room.head, *self.room.pcs) for place in open_ports(machine)]
        with capture(self.room, self.scratch / "wire"), self.run("Strangers try every port"):
            attempts, admitted = strangers_admitted(self.cluster, places, self.scratch / "unpickled")
        wire = (self.scratch / "wire").read_bytes()
        lines = [line.strip().encode() for line in self.text.splitlines() if len(line.strip()) > 20][::100]
        print(
            f"  {attempts} attempts on {len(places)} ports: {len(admitted)} admitted, "
            f"{int((self.scratch / 'unpickled').exists())} unpickled\n"
            f"  {sum(line in wire for line in lines)} of {len(lines)} input lines are in the "
            f"{len(wire) / 1e6:.0f} MB captured"
        )

    def other_python(self):
        if other := other_python():
            with self.run("A PC with another Python is added mid-run"):
                try:
                    self.cluster.add_hosts(["pc9"], ssh=self.room.ssh, python=other[0])
                except tr.ClusterError as error:
                    print(" ", str(error).splitlines()[-1])

    def bad_network(self):
        self.room.delay(50)
        self.room.lose(5)
        with self.run("5% of packets lost, and 50 ms of delay each way on each PC's link"):
            pass


def main(only=None):
    if reason := lacking("tcpdump", "wirefilter", "vde_switch"):
        sys.exit(f"Cannot run: {reason}.")
    warnings.simplefilter("ignore", UserWarning)  # of the PC that is off
    with Room(9) as room, tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as joined:
        room.pcs[7].sh("ip link set eth0 down")
        seconds, cluster = [], None
        for _ in range(3):
            if cluster:
                cluster.close()
                wait_for(lambda: not any(pc.pythons() for pc in room.pcs))
            began = time.perf_counter()
            cluster = room.cluster(room.pcs[:8])
            seconds.append(time.perf_counter() - began)
            assert (len(cluster.engines.alive), list(cluster.skipped)) == (7, ["pc8"])
        print(f"8 PCs over SSH, one off: ready in {', '.join(f'{s:.1f}' for s in seconds)} s")
        with cluster:
            if only == "start":
                return
            bench = Bench(room, cluster, Path(scratch))
            with bench.run("No fault"):
                pass
            bench.clocks()
            bench.other_python()
            bench.ninth_pc(joined)
            bench.strangers()
            bench.cut()
            bench.partitions()
            bench.bad_network()
            with timed("From close() until no process is left on any PC"):
                cluster.close()
                wait_for(lambda: not any(pc.pythons() for pc in room.pcs))


if __name__ == "__main__":
    main(*sys.argv[1:])
