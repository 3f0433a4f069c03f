"""Two nodes that have lost each other, while both still reach the tracker, talk through the tracker.

Neither is dead, so no verdict would ever end the wait. Silence alone proves nothing, since an answer can
queue behind a large partial. A ping has a link of its own, and decides.
"""

from functools import partial

from treereduce.protocol.channel import Detour
from treereduce.protocol.effects import HangUp
from treereduce.protocol.gossip import Pinger
from treereduce.protocol.members import TRACKER
from treereduce.protocol.orders import Peer
from treereduce.protocol.post import Post

RECHECK_S = 2.0  # between a failed ping and the next, which may find the direct link back


class Detours:
    def __init__(self, post: Post, pinger: Pinger) -> None:
        self._post, self._pinger = post, pinger
        self._checking: set[Peer] = set()
        post.on_silence = self.doubt

    def doubt(self, peer: Peer) -> None:
        if TRACKER not in (peer, self._post.me.id) and peer not in self._checking:
            self._checking.add(peer)
            self._check(peer)

    def pass_on(self, detour: Detour) -> bool:
        """Returns False if the packet is for this node, whose answer may need the same way back."""
        if detour.target == self._post.me.id:
            self.doubt(detour.packet.source)
            return False
        self._post.tell(detour.target, detour)
        return True

    def _check(self, peer: Peer) -> None:
        self._pinger.check(peer, partial(self._checked, peer))

    def _checked(self, peer: Peer, answers: bool) -> None:
        post, member = self._post, self._post.members.get(peer)
        if member and member.state != "dead" and not answers:
            post.detoured.add(peer)
            post.alarms.after(RECHECK_S, partial(self._check, peer))
            return
        self._checking.remove(peer)
        if peer in post.detoured:
            post.detoured.remove(peer)
            if member and answers:  # the old connection may be deep in TCP's back-off
                post.effects.append(HangUp(member.address))
