"""The ticket: one line, short enough to copy from a projector, by which a PC joins a cluster."""

import base64
import binascii
import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import zmq
from zmq.utils import z85

from treereduce.errors import UsageError
from treereduce.runtime.curve import Keys

SECRET_BYTES = 16
FORM = re.compile(r"(\d{1,3}(?:\.\d{1,3}){3}):(\d{1,5})/([a-z0-9-]+)")
LOOKALIKES = str.maketrans("018", "olb", "-")  # base 32 has no 0, 1 or 8


def new_secret() -> bytes:
    return secrets.token_bytes(SECRET_BYTES)


def keys_of(secret: bytes) -> Keys:
    """The cluster's key pair. The label changes with the ticket's format."""
    key = z85.encode(hashlib.sha256(b"treereduce ticket 1" + secret).digest())
    return Keys(zmq.curve_public(key).decode(), key.decode())


@dataclass(frozen=True, repr=False)
class Ticket:
    """Where a cluster's door is, and its key. Whoever has it can run code on every PC of the cluster.

    A notebook shows it only while the cluster is open, and never saves it. Printing it hides the key.
    """

    interface: str
    port: int
    secret: bytes
    show: Callable[[], None] | None = field(default=None, compare=False)  # set by `Cluster.ticket`

    @property
    def keys(self) -> Keys:
        return keys_of(self.secret)

    @property
    def text(self) -> str:
        """The whole ticket, key and all, to give to `treereduce join`."""
        code = base64.b32encode(self.secret + self._checksum).decode().lower()
        return f"{self.place}/{'-'.join(re.findall('....', code))}"

    @property
    def place(self) -> str:
        return f"{self.interface}:{self.port}"

    @property
    def _checksum(self) -> bytes:
        return binascii.crc32(self.place.encode() + self.secret).to_bytes(4)

    @classmethod
    def parse(cls, text: str) -> "Ticket":
        if not (parts := FORM.fullmatch(text.strip().lower())):
            raise UsageError(
                "That is no ticket. One looks like 192.0.2.1:27100/ and then eight groups of four."
            )
        try:
            code = base64.b32decode(parts[3].translate(LOOKALIKES), casefold=True)
        except binascii.Error:
            code = b""
        ticket = cls(parts[1], int(parts[2]), code[:SECRET_BYTES])
        if code[SECRET_BYTES:] != ticket._checksum:
            raise UsageError("This ticket has a mistake in it. Compare it with the one that was handed out.")
        return ticket

    def _ipython_display_(self) -> None:
        self.show() if self.show else print(self)

    def __repr__(self) -> str:
        return f"<Ticket to {self.place}; its .text has the key>"
