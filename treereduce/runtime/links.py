"""Direct ZeroMQ links between nodes.

Nodes of one site (a host process, its engines and its user) talk over IPC sockets in a folder that only
their owner can enter. Every TCP socket uses CurveZMQ and admits only the cluster's own key. So no byte
from a stranger ever reaches `pickle`.
"""

import contextlib
import os
import pickle
import secrets
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex

import zmq

from treereduce.protocol.channel import Packet
from treereduce.runtime.curve import Gatekeeper, Keys, dial, new_context, serve
from treereduce.runtime.network import LOOPBACK

LONGEST_IPC_PATH = 100
UNCOPIED_BYTES = 64 << 10  # frames from this size up are not copied into the packet's pickle
QUEUED_PACKETS = 10_000  # to one peer; more are dropped, and the channel sends them again


class Site(NamedTuple):
    """Where a node may listen."""

    folder: str | None  # for IPC
    interface: str | None  # for TCP; None if every peer is on this site
    ports: range | None = None  # None for any


class Address(NamedTuple):
    """Each pair is a node's inbox and its echo.

    Ports are reused, but `key` is the node's alone: what was meant for a dead node never reaches the next
    one on its port, and that one never answers its pings.
    """

    folder: str | None
    ipc: tuple[str, str] | None
    tcp: tuple[str, str] | None
    key: str | None


class Frames(list[Any]):
    """The content of a chunk or a partial. Its large buffers travel as frames of their own."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        views = [memoryview(frame) for frame in self]
        return Frames, (
            [pickle.PickleBuffer(v) if v.nbytes >= UNCOPIED_BYTES else v.tobytes() for v in views],
        )

    @property
    def nbytes(self) -> int:
        return sum(memoryview(frame).nbytes for frame in self)


class Links:
    """One thread at a time may send, and one may receive."""

    def __init__(self, keys: Keys, site: Site) -> None:
        self._keys = keys
        self._context = new_context()
        self._pushers: dict[Address, zmq.Socket[bytes]] = {}
        self._pingers: dict[Address, zmq.Socket[bytes]] = {}
        self._used: set[Address] = set()
        self._gatekeeper = Gatekeeper(self._context, keys)
        self._echo_context = new_context()  # apart, so that a ping's handshake does not wait for Python
        self.inbox = self._context.socket(zmq.PULL)
        echo = self._echo_context.socket(zmq.ROUTER)
        echo.maxmsgsize = 1024
        self.address = self._listen(site, (self.inbox, echo))
        threading.Thread(target=_echo, args=(echo,), name="treereduce echo", daemon=True).start()

    def _listen(self, site: Site, sockets: tuple["zmq.Socket[bytes]", "zmq.Socket[bytes]"]) -> Address:
        stem = os.path.join(site.folder or "", secrets.token_hex(4))
        ipc = tcp = key = None
        if site.folder and sys.platform != "win32" and len(os.fsencode(stem)) < LONGEST_IPC_PATH:
            ipc = f"ipc://{stem}.in", f"ipc://{stem}.echo"
            for socket, url in zip(sockets, ipc, strict=True):
                socket.bind(url)
        if site.interface or not ipc:
            own, interface = Keys.new(), site.interface or LOOPBACK
            inbox, echo = (f"tcp://{interface}:{serve(s, own, interface, site.ports)}" for s in sockets)
            tcp, key = (inbox, echo), own.public
        return Address(site.folder, ipc, tcp, key)

    def _connect(self, kind: int, address: Address, which: int) -> "zmq.Socket[bytes] | None":
        near = address.ipc if address.folder == self.address.folder and self.address.ipc else None
        if not (urls := near or address.tcp):
            return None
        socket = self._context.socket(kind)
        socket.sndhwm = QUEUED_PACKETS
        socket.connect(urls[which]) if near else dial(socket, urls[which], address.key or "", self._keys)
        return socket

    # Sending

    def send(self, address: Address, packet: Packet) -> None:
        socket = self._pushers.get(address) or self._connect(zmq.PUSH, address, 0)
        if socket is None:
            return
        self._pushers[address] = socket
        self._used.add(address)
        frames: list[pickle.PickleBuffer] = []
        head = pickle.dumps(packet, protocol=5, buffer_callback=frames.append)
        with contextlib.suppress(zmq.Again):
            if frames:
                socket.send_multipart([head, *frames], zmq.DONTWAIT, copy=False)
            else:
                socket.send(head, zmq.DONTWAIT)

    def ping(self, address: Address) -> bool:
        """Send a ping. Returns whether an earlier one has been answered, which ends the exchange."""
        socket = self._pingers.get(address) or self._connect(zmq.DEALER, address, 1)
        if socket is None:
            return False
        self._pingers[address] = socket
        self._used.add(address)
        if socket.poll(0):
            self._pingers.pop(address).close()
            return True
        with contextlib.suppress(zmq.Again):
            socket.send(b"", zmq.DONTWAIT)
        return False

    def hang_up(self, address: Address) -> None:
        for sockets in (self._pushers, self._pingers):
            if socket := sockets.pop(address, None):
                socket.close()

    def hang_up_unused(self) -> None:
        """Close the sockets that nothing has been sent on since the last call."""
        for address in (self._pushers.keys() | self._pingers.keys()) - self._used:
            self.hang_up(address)
        self._used.clear()

    # Receiving

    def register(self, poller: zmq.Poller) -> None:
        poller.register(self.inbox, zmq.POLLIN)
        poller.register(self._gatekeeper.socket, zmq.POLLIN)

    def receive(self, ready: dict[Any, int], most: int = 64) -> Iterator[Packet]:
        if self._gatekeeper.socket in ready:
            self._gatekeeper.answer()
        for _ in range(most if self.inbox in ready else 0):
            try:
                frames = [self.inbox.recv(zmq.DONTWAIT, copy=False)]
            except zmq.Again:
                return
            while frames[-1].more:
                frames.append(self.inbox.recv(copy=False))
            yield pickle.loads(frames[0].buffer, buffers=[frame.buffer for frame in frames[1:]])

    def close(self) -> None:
        self._context.destroy()
        self._echo_context.term()
        for url in self.address.ipc or ():
            Path(url.removeprefix("ipc://")).unlink(missing_ok=True)


def _echo(socket: "zmq.Socket[bytes]") -> None:
    """Send every ping back. This loop runs in C without the GIL, so only a stopped process fails it."""
    with socket, contextlib.suppress(zmq.ContextTerminated):
        zmq.proxy(socket, socket)
