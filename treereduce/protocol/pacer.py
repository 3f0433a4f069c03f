"""Pace, pause and step: the added delay that lets people follow a run."""

from collections.abc import Callable

from treereduce.protocol.orders import Controls
from treereduce.protocol.post import Alarms, Post

Then = Callable[[], None]


class Pacer:
    def __init__(self, post: Post, alarms: Alarms, controls: Controls) -> None:
        self.controls = controls
        self._post, self._alarms = post, alarms
        self._padding: dict[int, tuple[float, float, float, Then]] = {}
        self._at_gate: list[Then] = []

    def pad(self, since: float, then: Then, busy_s: float = 0.0, slowdown: float = 1.0) -> None:
        """Call `then` after `slowdown` times the pace, or `busy_s` if longer, counted from `since`."""
        serial = next(self._post.serials)
        self._padding[serial] = since, busy_s, slowdown, then
        self._check(serial)

    def gate(self, then: Then) -> None:
        """Call `then` now or, if the run is paused, at the next step."""
        if self.controls.paused:
            self._at_gate.append(then)
        else:
            then()

    def set(self, controls: Controls) -> None:
        stepped, self.controls = controls.steps > self.controls.steps, controls
        for serial in list(self._padding):
            self._check(serial, cut_short=stepped)
        if stepped or not controls.paused:
            waiting, self._at_gate = self._at_gate, []
            for then in waiting:
                then()

    def _check(self, serial: int, cut_short: bool = False) -> None:
        if serial in self._padding:
            since, busy_s, slowdown, then = self._padding[serial]
            left_s = since + slowdown * max(self.controls.pace, busy_s) - self._post.now
            if left_s > 1e-6 and not cut_short:
                self._alarms.after(left_s, lambda: self._check(serial))
            else:
                del self._padding[serial]
                then()
