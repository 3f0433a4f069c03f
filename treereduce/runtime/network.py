"""Which address and ports a cluster uses, and whether a machine can be reached on them."""

import contextlib
import ipaddress
import socket
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from treereduce.errors import ClusterError, UsageError

LOOPBACK = "127.0.0.1"
PORTS = range(27100, 27164)  # below every system's range for outgoing connections
NODE_PORTS = 2  # an inbox and an echo
CONTROLLER_PORTS = 8
HEAD_PORTS = 1 + CONTROLLER_PORTS + 3 * NODE_PORTS  # the door; then the tracker, the host and the user
CONNECT_S = 5.0  # long enough for two lost SYNs


def is_loopback(interface: str) -> bool:
    return ipaddress.ip_address(interface).is_loopback


def own_interfaces() -> dict[str, str]:
    """This machine's IPv4 addresses on cards that are up, each with its card's name. Loopback is left out."""
    cards = psutil.net_if_stats()
    return {
        address.address: card
        for card, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if address.family == socket.AF_INET and card in cards and cards[card].isup
        if not is_loopback(address.address) and not address.address.startswith("169.254.")
    }


def interface_for(listen: Any) -> str:
    """The address that `listen=` means: itself, or for True this machine's only one."""
    own = own_interfaces()
    choices = ", ".join(f"{address!r} ({card})" for address, card in own.items())
    if listen is True and len(own) == 1:
        return next(iter(own))
    if listen is True and own:
        raise UsageError(f"This machine is on several networks. Give listen= the lab's: one of {choices}.")
    if listen is True:
        raise ClusterError(
            f"This machine is on no network. Connect it, or rehearse with listen={LOOPBACK!r}."
        )
    if isinstance(listen, str) and listen in (LOOPBACK, *own):
        return listen
    raise UsageError(
        f"listen= takes True or an address of this machine ({choices or LOOPBACK}), not {listen!r}."
    )


def interface_towards(host: str) -> str:
    """The address of this machine from which it would reach `host`."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))  # this only picks a route: nothing is sent
        return str(probe.getsockname()[0])


def checked_ports(ports: Any) -> range:
    if not (isinstance(ports, range) and ports.step == 1 and ports.start >= 1024 and ports.stop <= 65536):
        raise UsageError(f"ports= takes a range of ports from 1024 up, such as {PORTS}, not {ports!r}.")
    if len(ports) < HEAD_PORTS:
        raise UsageError(f"The head of a cluster needs {HEAD_PORTS} ports, and {ports} has {len(ports)}.")
    return ports


def spell(ports: Sequence[int]) -> str:
    return f"{min(ports)}-{max(ports)}"


def too_few(ports: Sequence[int]) -> ClusterError:
    return ClusterError(
        f"Too few of the ports {spell(ports)} are free on {socket.gethostname()}: each engine takes "
        f"{NODE_PORTS}. Start fewer engines there, close another cluster, or give Cluster a wider ports=."
    )


@contextlib.contextmanager
def listening(interface: str, ports: Sequence[int] | None, count: int) -> Iterator[list[int]]:
    """Hold the first `count` free ports open, and give their numbers. Nothing is ever read from them."""
    with contextlib.ExitStack() as stack:
        held: list[int] = []
        for port in ports or [0] * count:
            with contextlib.suppress(OSError):
                if len(held) < count:
                    server = socket.create_server((interface, port), backlog=4)
                    held.append(stack.enter_context(server).getsockname()[1])
        if len(held) < count:
            raise too_few(ports or [0])
        yield held


def free_ports(interface: str, ports: Sequence[int] | None, count: int) -> list[int]:
    with listening(interface, ports, count) as free:
        return free


def connect_error(place: tuple[str, int]) -> OSError | None:
    """Why a TCP connection cannot be made, or None if it can."""
    try:
        socket.create_connection(place, CONNECT_S).close()
    except OSError as error:
        return error
    return None


def unreachable(places: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    """Those of `places` that take no connection. All are tried at once."""
    places = list(places)
    with ThreadPoolExecutor(len(places) or 1) as pool:
        return [place for place, error in zip(places, pool.map(connect_error, places), strict=True) if error]
