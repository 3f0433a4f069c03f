"""A room of lab PCs, made of Linux namespaces.

Each PC has its own network, host name, process ids, monotonic clock, sshd and folder. The head is the
calling thread, moved to a network of its own, so that no packet can leave the room. Every namespace is
held only by a process that ends when its input closes, so nothing outlives the test, even if that is killed.
"""

import contextlib
import ctypes
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

import treereduce as tr
from tests.runtime.support import wait_for

HEAD_ADDRESS = "10.77.0.1"
CLONE_NEWNET = 0x40000000
TOOLS = "ip", "nft", "unshare", "nsenter", "sshd", "ssh", "ssh-keygen"
CLOCK_STEP_S = 1000  # each PC's monotonic clock is this far ahead of the one before


def lacking(*more_tools):
    """Why no room can be built here, or None."""
    if sys.platform != "linux" or os.geteuid():
        return "a room of namespaces needs root on Linux"
    if missing := [tool for tool in (*TOOLS, *more_tools) if not shutil.which(tool)]:
        return f"a room of namespaces needs {', '.join(missing)}"
    if subprocess.run(["unshare", "--net", "--time", "true"], capture_output=True).returncode:
        return "this kernel or container allows no new namespaces"
    return None


class Machine:
    """A set of namespaces, which end with their holder."""

    def __init__(self, script="", *namespaces):
        command = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", *namespaces]
        script = f"ip link set lo up\n{script}\necho ready\ncat >/dev/null\nexit"
        self._holder = psutil.Popen(
            [*command, "sh", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        assert self._holder.stdout.readline() == "ready\n", f"cannot make namespaces for: {script}"
        (self.init,) = self._holder.children()

    def command(self, *words):
        return ["nsenter", f"--target={self.init.pid}", "--all", *map(str, words)]

    def sh(self, script):
        return subprocess.check_output(self.command("sh", "-ec", script), text=True)

    def drop(self, match, how="drop"):
        """Drop the arriving packets that an nftables expression matches, until `Room.heal`."""
        rules = (
            "add table inet faults; add chain inet faults in { type filter hook input priority 0; };"
            f"add rule inet faults in iif eth0 {match} counter {how}"
        )
        self.sh(f"nft {shlex.quote(rules)}")

    def dropped(self):
        """How many packets `drop` has dropped."""
        return sum(map(int, re.findall(r"counter packets (\d+)", self.sh("nft list ruleset"))))

    def power_off(self):
        """End every process here at once."""
        self._holder.stdin.close()
        self._holder.stdout.close()
        self._holder.wait(30)


class PC(Machine):
    """`folder` is what this PC sees at the path `room.folder`."""

    def __init__(self, room, number):
        self.name, self.address = f"pc{number}", f"10.77.0.{number + 10}"
        self.folder, self._room = room.folder / self.name, room
        for part in "home", "tmp":
            (self.folder / part).mkdir(parents=True)
        (self.folder / "home" / ".bashrc").write_text("echo 'Welcome; mind the cables'\n")
        for file in "key", "key.pub":
            shutil.copy(room.folder / file, self.folder)
        self.environment = {"HOME": room.folder / "home", "TMPDIR": room.folder / "tmp"}
        self.environment |= {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        (self.folder / "sshd_config").write_text(
            f"HostKey {room.folder}/key\nAuthorizedKeysFile {room.folder}/key.pub\n"
            "StrictModes no\nUsePAM no\nPidFile none\nPermitRootLogin prohibit-password\n"
            f"SetEnv {' '.join(f'{name}={value}' for name, value in self.environment.items())}\n"
        )
        script = f"""
            hostname {self.name}
            mount --bind {self.folder} {room.folder}
            mount -t tmpfs none /run
            mkdir /run/sshd
            {shutil.which("sshd")} -f {room.folder}/sshd_config
            until ss -Htln | grep -q :22; do sleep 0.01; done
        """
        super().__init__(script, "--uts", "--time", f"--monotonic={number * CLOCK_STEP_S}")

    def treereduce(self, *arguments, python=sys.executable):
        """Start the command line on this PC. Its two output streams are piped as one."""
        environment = [f"{name}={value}" for name, value in self.environment.items()]
        return psutil.Popen(
            self.command(
                "env",
                "-i",
                f"PATH={os.environ['PATH']}",
                *environment,
                python,
                "-m",
                "treereduce",
                *arguments,
            ),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def pythons(self):
        """The Python processes that run here."""
        mine, found = os.readlink(f"/proc/{self.init.pid}/ns/pid"), []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                here = os.readlink(f"/proc/{process.pid}/ns/pid") == mine
                if here and "python" in Path(process.exe()).name:
                    found.append(process)
        return found

    def unplug(self):
        """Cut its link at the switch, with no sign to either end, until `Room.heal`."""
        self._room.switch.sh(f"ip link set {self.name} nomaster")


class Room:
    """Inside `with Room(8) as room`, this thread and whatever it starts are on the room's network.

    The PCs are `room.pcs[0]`, named pc1, and so on. None of them sees the head's `room.folder`.
    """

    def __init__(self, pcs):
        self._count = pcs

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._stack = stack
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="room-")))
            subprocess.run(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / "key"], check=True
            )
            self.switch = self._own(Machine("ip link add lan up type bridge"))
            self.head = self._own(Machine())
            self.head.address = HEAD_ADDRESS
            self._plug(self.head, "head", HEAD_ADDRESS)
            self.pcs = [self._own(PC(self, number)) for number in range(1, self._count + 1)]
            self._bridges = dict.fromkeys(self.pcs, "lan")
            for pc in self.pcs:
                self._plug(pc, pc.name, pc.address)
            self._configure_ssh()
            stack.callback(_enter_network, stack.enter_context(open("/proc/thread-self/ns/net")))
            _enter_network(stack.enter_context(open(f"/proc/{self.head.init.pid}/ns/net")))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _own(self, machine):
        self._stack.callback(machine.power_off)
        return machine

    def _plug(self, machine, port, address):
        ends = f"{port} netns {self.switch.init.pid} type veth peer name eth0 netns {machine.init.pid}"
        subprocess.run(["ip", "link", "add", *ends.split()], check=True)
        self.switch.sh(f"ip link set {port} master lan up")
        machine.sh(f"ip address add {address}/24 dev eth0; ip link set eth0 up")

    def _configure_ssh(self):
        (self.folder / "known_hosts").write_text("* " + (self.folder / "key.pub").read_text())
        (self.folder / "ssh_config").write_text(
            "".join(f"Host {pc.name}\n  HostName {pc.address}\n" for pc in self.pcs)
            + f"Host *\n  IdentityFile {self.folder}/key\n  IdentityAgent none\n"
            + f"  UserKnownHostsFile {self.folder}/known_hosts\n"
        )
        self.ssh = ["ssh", "-F", str(self.folder / "ssh_config")]

    def cluster(self, pcs=None, engines=1, **options):
        """A cluster with `engines` engines on each of `pcs`, by default on every PC, and none on the head."""
        names = [pc.name for pc in (self.pcs if pcs is None else pcs)]
        return tr.Cluster(engines, hosts=names, ssh=self.ssh, **options)

    def sent_bytes(self, machine=None):
        """What the head's interface, or a PC's, has sent so far."""
        (link,) = json.loads((machine or self.head).sh("ip -json -stats link show eth0"))
        return link["stats64"]["tx"]["bytes"]

    # Faults

    def partition(self, one, other):
        """Keep two groups of machines from talking. The head reaches both, unless it is in one."""
        for pcs, strangers in (one, other), (other, one):
            for pc in pcs:
                pc.drop(f"ip saddr {{ {', '.join(stranger.address for stranger in strangers)} }}")

    def lose(self, percent):
        """Drop this share of the packets that reach each machine, the head too."""
        for machine in self.head, *self.pcs:
            machine.sh("ip link set eth0 gso_max_segs 1")  # or a "packet" is up to 64 KB
            machine.drop(f"numgen random mod 100 lt {percent}")

    def heal(self):
        for machine in self.head, *self.pcs:
            machine.sh("nft flush ruleset")
        for pc, bridge in self._bridges.items():
            self.switch.sh(f"ip link set {pc.name} master {bridge}")

    def delay(self, milliseconds):
        """From now on, delay each PC's link by this much in each direction. It needs vde's wirefilter."""
        for pc in self.pcs:
            near, far, bridge = f"{pc.name}a", f"{pc.name}b", f"{pc.name}br"
            hub, log = self.folder / f"{pc.name}.hub", self.folder / f"{pc.name}.log"
            self.switch.sh(f"""
                ip link add {bridge} up type bridge
                ip tuntap add {near} mode tap; ip link set {near} master {bridge} up
                ip tuntap add {far} mode tap; ip link set {far} master lan up
                ip link set {pc.name} master {bridge}
                vde_switch --daemon --hub --tap {near} --sock {hub} </dev/null >{log} 2>&1
                setsid -f sh -c 'sleep infinity | wirefilter -v {hub}:tap://{far} -d {milliseconds}' \
                    </dev/null >>{log} 2>&1
            """)
            self._bridges[pc] = bridge
        wait_for(lambda: "NO-CARRIER" not in self.switch.sh("ip link show type tun"))


def _enter_network(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")
