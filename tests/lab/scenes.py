"""What the lab's tests and its benchmark both do to a cluster."""

import contextlib
import glob
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import zmq
from zmq.utils.monitor import recv_monitor_message

import treereduce as tr
from tests.runtime.support import events, wait_for
from treereduce.protocol.channel import Packet
from treereduce.runtime.curve import Keys, dial

MARK = "plainly-legible"
RECORDS = [f"{MARK}-{number}," for number in range(96)]


class HeldRun:
    """A run that spells out its input, and whose last two thirds wait until `finish`."""

    def __init__(self, cluster, folder, **options):
        self._gate = gate = Path(folder) / f"gate-{os.urandom(4).hex()}"

        def held(numbered):
            while numbered[0] % 12 >= 4 and not gate.exists():
                time.sleep(0.02)
            time.sleep(0.01)
            yield "text", numbered[1]

        job = tr.Job(held, tr.associative(lambda key, values: "".join(values)))
        self.run = cluster.submit(job, list(enumerate(RECORDS)), chunks=24, **options)
        wait_for(lambda: self.run.done() or events(self.run, "done"))

    def release(self):
        self._gate.touch()

    def finish(self):
        """Whether the result is exact."""
        self.release()
        return dict(self.run.result(150)) == {"text": "".join(RECORDS)}


def engines_on(cluster, name):
    return [engine for engine in cluster.engines if engine.host == name]


def command(*arguments, **options):
    """Start the command line on this machine, with its two output streams piped as one."""

    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return psutil.Popen(
        [sys.executable, "-m", "treereduce", *map(str, arguments)], text=True, **streams | options
    )


def outcome(process):
    output = process.communicate(timeout=90)[0]
    return process.returncode, output


def other_python():
    """A Python 3 of another minor version, and that version; or None."""
    places = [*glob.glob(os.path.expanduser("~/.pyenv/versions/3.1*/bin/python3"))]
    places += filter(None, (shutil.which(f"python3.{minor}") for minor in range(9, 16)))
    for python in sorted(places, reverse=True):
        said = subprocess.run([python, "-V"], capture_output=True, text=True).stdout
        if (version := re.match(r"Python (3\.(\d+))", said)) and int(version[2]) != sys.version_info.minor:
            return python, version[1]
    return None


# Strangers


class Bait:
    """Unpickling this makes a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.makedirs, (self.path, 0o700, True)


def bait(path):
    return pickle.dumps(Packet(0, 0, -1, None, [Bait(path)]))


def open_ports(machine):
    """Every TCP address on which one of a room's machines listens, but for sshd's."""
    places = [line.split()[3].rsplit(":", 1) for line in machine.sh("ss -Htln").splitlines()]
    return [(address, int(port)) for address, port in places if port != "22"]


def strangers_admitted(cluster, places, marker):
    """Try each place with no key and with wrong keys. Gives the attempts, and those that got in."""
    inboxes = [member.address for member in cluster._session.members.values()]
    server_keys = {address.tcp[0]: address.key for address in inboxes}
    server_keys[f"tcp://{cluster.ticket.place}"] = cluster.ticket.keys.public
    context, attempts = zmq.Context(), []
    context.linger, context.max_sockets = 0, 4096
    for address, port in places:
        with socket.create_connection((address, port), 10) as bare, contextlib.suppress(ConnectionError):
            bare.sendall(bait(marker))
        url = f"tcp://{address}:{port}"
        # The last kind knows the server's public key, and still lacks the cluster's secret one.
        for server_key in None, Keys.new().public, *([server_keys[url]] if url in server_keys else []):
            stranger = context.socket(zmq.DEALER if port == cluster.ticket.port else zmq.PUSH)
            monitor = stranger.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | HANDSHAKE_FAILURES)
            dial(stranger, url, server_key, Keys.new()) if server_key else stranger.connect(url)
            with contextlib.suppress(zmq.Again):
                stranger.send(bait(marker), zmq.DONTWAIT)
            assert monitor.poll(30_000), f"{url} never answered"
            attempts.append((url, recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED))
            stranger.disable_monitor()
            monitor.close()
            stranger.close()
    context.term()
    return len(attempts), [url for url, admitted in attempts if admitted]


HANDSHAKE_FAILURES = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)


@contextlib.contextmanager
def capture(room, file):
    """Record all that crosses the room's switch. A marker sent in the clear proves that the capture works."""
    tcpdump = ["tcpdump", "-Z", "root", "-U", "--immediate-mode", "-B", "32768", "-i", "lan", "-w", file]
    inside = ["nsenter", f"--target={room.switch.init.pid}", "--net"]
    with psutil.Popen([*inside, *tcpdump], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "listening on lan" in process.stderr.readline()
            yield
            with socket.socket(type=socket.SOCK_DGRAM) as clear:
                clear.sendto(b"sent-in-the-clear", (room.pcs[0].address, 9))
            wait_for(lambda: b"sent-in-the-clear" in Path(file).read_bytes())
        finally:
            process.terminate()
