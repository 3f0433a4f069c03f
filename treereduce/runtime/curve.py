"""CurveZMQ: who may connect to our TCP sockets, and how they are bound and dialled."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import zmq
from zmq.utils import z85

from treereduce.runtime.network import too_few

# TCP alone doubles its pauses up to two minutes, and would sit them out after the network has come back.
STALLED_MS = 8000
REDIAL_MS = 4000
KEEPALIVE_S = 30


class Keys(NamedTuple):
    """A key pair. Whoever has the cluster's is a member."""

    public: str
    secret: str

    @classmethod
    def new(cls) -> "Keys":
        public, secret = zmq.curve_keypair()
        return cls(public.decode(), secret.decode())

    def __repr__(self) -> str:
        return "Keys(...)"


def new_context() -> "zmq.Context[zmq.Socket[bytes]]":
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    context.linger = 0
    return context


def serve(socket: "zmq.Socket[bytes]", keys: Keys, interface: str, ports: Sequence[int] | None) -> int:
    """Listen on the first of `ports` that is free, or with None on any. Returns the port."""
    socket.curve_server, socket.curve_secretkey = True, keys.secret.encode()
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, KEEPALIVE_S  # or a PC switched off stays connected
    if ports is None:
        return socket.bind_to_random_port(f"tcp://{interface}")
    for port in ports:
        with contextlib.suppress(zmq.ZMQError):
            socket.bind(f"tcp://{interface}:{port}")
            return port
    raise too_few(ports)


def dial(socket: "zmq.Socket[bytes]", url: str, server_key: str, keys: Keys) -> None:
    socket.curve_serverkey = server_key.encode()
    socket.curve_publickey, socket.curve_secretkey = keys.public.encode(), keys.secret.encode()
    socket.tcp_maxrt, socket.connect_timeout = STALLED_MS, REDIAL_MS
    socket.connect(url)


class Gatekeeper:
    """Answers ZeroMQ's question whether to admit a connection to a socket of `context` (ZAP, its RFC 27)."""

    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]", member: Keys) -> None:
        self._key = z85.decode(member.public)
        self.socket = context.socket(zmq.REP)
        self.socket.bind("inproc://zeromq.zap.01")

    def answer(self) -> None:
        version, request, _domain, _address, _identity, _mechanism, *key = self.socket.recv_multipart()
        self.socket.send_multipart(
            [version, request, b"200" if key == [self._key] else b"400", b"", b"", b""]
        )
