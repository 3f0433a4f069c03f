"""The circular space of 128-bit ids, which nodes and keys share."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Final, NamedTuple

from treereduce.errors import UsageError
from treereduce.protocol.pastry.settings import Settings

ID_BITS: Final = 128
RING: Final = 1 << ID_BITS


class Contact(NamedTuple):
    """How one node is known to another."""

    id: int
    peer: int
    host: str


def key_of(name: str) -> int:
    """Where `name` lies on the ring. Every process gets the same answer."""
    if not isinstance(name, str):
        raise UsageError(f"A name must be a str, not {name!r}.")
    return int.from_bytes(blake2b(name.encode(errors="surrogatepass"), digest_size=ID_BITS // 8).digest())


def node_id(peer: int, settings: Settings) -> int:
    """Where a node lies on the ring. The paper draws it at random; a hash lets a seed repeat an overlay."""
    return key_of(f"node {peer} of overlay {settings.seed}")


def checked_key(key: object) -> int:
    """`key`, if it is a point on the ring."""
    if not isinstance(key, int) or not 0 <= key < RING:
        raise UsageError(f"A key must be an int from 0 to 2**128 - 1, not {key!r}.")
    return key


def distance(one: int, other: int) -> int:
    """How far apart two ids are, the shorter way round."""
    return min((one - other) % RING, (other - one) % RING)


def by_closeness(key: int, contacts: Iterable[Contact]) -> list[Contact]:
    """The contacts, numerically closest to `key` first. The lower id wins a tie."""
    return sorted(contacts, key=lambda contact: (distance(contact.id, key), contact.id))


def shared_digits(one: int, other: int, b: int) -> int:
    """How many leading digits of `b` bits two ids have in common."""
    return (ID_BITS - (one ^ other).bit_length()) // b


def digit(id: int, place: int, b: int) -> int:
    """The digit of `b` bits at `place`, counting from 0 at the left."""
    return (id << place * b) % RING >> ID_BITS - b
