"""The dashboard of a run: fed by deltas while the run lasts, then left in the notebook as a replay."""

import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Final

from IPython.core.getipython import get_ipython
from IPython.display import display, update_display

from treereduce.errors import UsageError
from treereduce.trace.events import Event
from treereduce.trace.fold import fold
from treereduce.trace.summary import summarise
from treereduce.trace.trace import Trace
from treereduce_widgets import rerun
from treereduce_widgets.cluster import CLUSTER_COMMANDS
from treereduce_widgets.link import Command, Link, in_kernel
from treereduce_widgets.page import frame, handout, replay

FRAME_S: Final = 0.025  # events that come closer together than this share one message
HURRIED_FRAME_S: Final = 0.06  # the same in a run at full speed, whose engines need the processors
PULSE_S: Final = 1.0  # a frame goes this often even with no news, so a view can tell that its kernel lives
EXPORTS: Final[dict[str, Callable[[Trace], str]]] = {
    "html": handout,
    "trace": Trace.dumps,
    "perfetto": Trace.to_perfetto,
}

_unsettled: set["RunLink"] = set()


def _is_news(event: Event) -> bool:
    """Routine beliefs are most of a paced run's events, and can wait for company."""
    return event["kind"] != "belief" or bool(event["suspects"])


def _on_run(method: str) -> Command:
    return Command(lambda link, *args: getattr(link.going(), method)(*args))


class RunLink(Link):
    """Folds the run's trace on a thread of its own, and sends the views what changes."""

    commands: ClassVar = CLUSTER_COMMANDS | {
        **{name: _on_run(name) for name in ("pause", "resume", "step", "cancel", "set_pace", "kill_master")},
        "break_at": Command(lambda link, where: link.going().break_at(**where)),
        "hello": Command(lambda link, whole: link.greet(whole), changes=False),
        "export": Command(lambda link, form: EXPORTS[form](link.subject.trace), changes=False, slow=True),
        "follow": Command(lambda link, key: rerun.follow(link.subject, key), changes=False, slow=True),
        "check": Command(lambda link: rerun.check(link.subject), changes=False, slow=True),
    }

    def __init__(self, run: Any) -> None:
        self._trace: Trace = run.trace
        self._fold = fold(self._trace.events)
        self._lock = threading.RLock()
        self._frames, self._sent_at = 0, 0.0
        self._greeted = False
        super().__init__("run", run)

    @property
    def cluster(self) -> Any:
        """The run's cluster."""
        return self.subject.cluster

    def going(self) -> Any:
        """The run, unless it is over: a click on its dashboard must never hit the next one."""
        if self.subject.done():
            raise UsageError("This run is over, so the click was ignored.")
        return self.subject

    def target(self) -> Any:
        """The cluster, to inject a fault into."""
        return self.going().cluster

    def greet(self, whole: bool) -> dict[str, bool]:
        """A view has appeared, or has missed a frame. Tell it what this kernel can do for it."""
        self._greeted = True
        if whole:
            self._send_frame(whole=True)
        return {"cluster": hasattr(self.subject, "cluster"), "rerun": rerun.possible(self.subject)}

    def bundle(self) -> dict[str, str]:
        """The output that needs no kernel."""
        with self._lock:
            timeline = self._fold.timeline
            return {"text/html": replay(timeline, self.key), "text/plain": repr(summarise(timeline))}

    def watch(self) -> None:
        """Display the live widget, and feed it until the run is over."""
        display(self, display_id=self.key)
        _unsettled.add(self)
        _settle_after_each_cell()
        threading.Thread(target=self._feed, args=(self.subject,), name="dashboard", daemon=True).start()

    def settle(self) -> bool:
        """If the run is over, replace the widget by the replay: a saved widget is lost with its kernel."""
        with self._lock:
            if self in _unsettled:
                self._send_frame(whole=False)
                if self._fold.timeline.state != "running":
                    update_display(self.bundle(), display_id=self.key, raw=True)
                    _unsettled.discard(self)
            return self not in _unsettled

    def _feed(self, run: Any) -> None:
        """Holding `run` here keeps it, and so this link, alive until the end has been shown."""
        news = threading.Event()
        unsubscribe = run.trace.subscribe(news.set)
        # Some front ends deliver no hello while a cell runs. They get a whole frame, ever more rarely.
        began, patience = time.monotonic(), 1.0
        try:
            while not self.settle():
                time.sleep(FRAME_S if self._fold.timeline.get("pace") else HURRIED_FRAME_S)
                news.wait(timeout=PULSE_S)
                news.clear()
                if not self._greeted and time.monotonic() - began > patience:
                    patience *= 2
                    self._send_frame(whole=True)
        finally:
            unsubscribe()
            _unsettled.discard(self)

    def _send_frame(self, *, whole: bool) -> None:
        with self._lock:
            timeline, events = self._fold.timeline, self._trace.events[self._fold.count :]
            if whole or any(map(_is_news, events)) or time.monotonic() > self._sent_at + PULSE_S:
                self._fold.feed(events)
                self._frames, self._sent_at = self._frames + 1, time.monotonic()
                self.post(frame=frame(timeline, whole=whole), number=self._frames, **self._clock())

    def _clock(self) -> dict[str, float]:
        """The time in the trace, and how many of its seconds pass in a real one."""
        run = self.subject
        if hasattr(run, "playback"):  # simulated
            return {"clock": run.now(), "rate": run.playback}
        return {"clock": time.time() - self._fold.timeline.run["started"], "rate": 1.0}


@cache
def _settle_after_each_cell() -> None:
    """A headless notebook stops listening when its last cell ends, which may be before `_feed` wakes."""

    def settle_all() -> None:
        for link in list(_unsettled):
            link.settle()

    shell: Any = get_ipython()
    shell.events.register("post_execute", settle_all)


def show(run: Any) -> None:
    """Display a live, finished, stored or simulated run."""
    if not in_kernel():
        print(repr(run))
    elif hasattr(run, "cluster") and not run.done():
        RunLink(run).watch()
    else:
        display(RunLink(run).bundle(), raw=True)
