"""Starting more engines on a cluster's machines, and bringing a cluster back to full strength."""

from functools import partial

from treereduce.errors import ClusterError, UsageError
from treereduce.protocol import faults
from treereduce.protocol.members import HEAD, TRACKER, Member
from treereduce.protocol.node import Node
from treereduce.protocol.orders import Peer
from treereduce.runtime.host import START_S, Launch
from treereduce.runtime.session import Session

REJOIN_S = 10


def host_named(session: Session, name: str | None) -> Peer:
    """The host process on the machine of that name; with None, on this one."""
    hosts = {m.host: m.id for m in session.members.values() if m.kind == "host" and m.state != "dead"}
    if name is not None and name not in hosts:
        raise UsageError(f"This cluster has no machine named {name!r}. It has {', '.join(sorted(hosts))}.")
    return HEAD if name is None else hosts[name]


def launch(session: Session, ids_by_host: dict[Peer, tuple[int | None, ...]]) -> None:
    """Have all those hosts start engines at once, and wait until the engines have joined."""
    answers: dict[Peer, list[int] | ClusterError] = {}

    def ask(node: Node) -> None:
        for host, ids in ids_by_host.items():
            node.post.call(host, Launch(ids), partial(answers.__setitem__, host))

    def have_joined() -> bool:
        if len(answers) < len(ids_by_host):
            return False
        started = {(host, pid) for host, pids in answers.items() if isinstance(pids, list) for pid in pids}
        return started <= {(member.warden, member.pid) for member in session.members.values()}

    session.soon(ask)
    if not session.wait_until(have_joined, START_S):
        raise ClusterError(f"The engines were not ready within {START_S:g} s. Try fewer of them.")
    for answer in answers.values():
        if isinstance(answer, ClusterError):
            raise answer


def reset(session: Session) -> None:
    """The engines of a PC that is off or out of reach are left as they are."""
    session.call(TRACKER, faults.heal())  # its answer also brings the news of every earlier fault
    for engine in _engines_in_reach(session):
        try:
            for cure in _cures(engine):
                session.call(TRACKER, cure)
        except ClusterError:
            if session.ended or engine.id in {other.id for other in _engines_in_reach(session)}:
                raise
    gone: dict[Peer, tuple[int | None, ...]] = {}
    for engine in _engines_in_reach(session):
        if engine.exit and engine.warden is not None and session.members[engine.warden].kind == "host":
            gone[engine.warden] = (*gone.get(engine.warden, ()), engine.id)
    launch(session, gone)
    session.wait_until(
        lambda: all(e.exit or e.state == "alive" for e in _engines_in_reach(session)), REJOIN_S
    )


def _cures(engine: Member) -> list[faults.Fault]:
    if engine.exit:
        return []
    if engine.fault in ("kill", "power_cut") or engine.state == "dead":
        return [faults.kill(engine.id)]
    thaw = [faults.thaw(engine.id)] if engine.fault == "freeze" else []
    return [*thaw, faults.slow(engine.id, 1)] if engine.slowdown > 1 else thaw


def _engines_in_reach(session: Session) -> list[Member]:
    members = session.members
    wardens = {member.id for member in members.values() if member.state != "dead"}
    return [
        member
        for _, member in sorted(members.items())
        if member.kind == "engine" and member.warden in wardens
    ]
