"""A cluster's view of itself, and the controls that act on a cluster."""

import contextlib
import threading
import time
import weakref
from typing import Any, ClassVar, Final

from IPython.display import display

from treereduce.errors import UsageError
from treereduce_widgets.link import Command, Link, in_kernel
from treereduce_widgets.page import embed, text

ENGINE_FAULTS: Final = ("kill", "power_cut", "freeze", "thaw", "slow", "isolate", "heal")
LOOK_S: Final = 0.4
COLUMNS: Final = ("id", "host", "pid", "state", "fault")


def _strike(link: Any, fault: str, engine: int, *amount: float) -> None:
    if fault not in ENGINE_FAULTS:
        raise UsageError(f"There is no fault named {fault!r}.")
    getattr(link.target().engines[engine], fault)(*amount)


def _split(link: Any, apart: list[int]) -> None:
    cluster = link.target()
    cluster.partition([engine.id for engine in cluster.engines if engine.id not in apart], apart)


# A link that offers these has `cluster`, and `target()`: the cluster, if faults are allowed now.
CLUSTER_COMMANDS: Final = {
    "strike": Command(_strike),
    "split": Command(_split),
    "lose_messages": Command(lambda link, share: link.target().lose_messages(share)),
    "heal": Command(lambda link: link.target().heal()),
    "add_engine": Command(lambda link: link.cluster.add_engines(1), slow=True),
    "reset": Command(lambda link: link.cluster.reset(), slow=True),
}


def _engines(cluster: Any) -> list[dict[str, Any]]:
    return [
        {column: getattr(engine, column) for column in COLUMNS} | {"load": round(engine.load, 1)}
        for engine in cluster.engines
    ]


def _facts(cluster: Any) -> dict[str, Any]:
    return {"engines": _engines(cluster), "skipped": list(cluster.skipped.items()), "door": cluster.listens}


def _join_line(cluster: Any) -> str:
    return f"treereduce join {cluster.ticket.text}"


class ClusterLink(Link):
    """Looks at the engines a few times a second while the cluster is open, and reports changes."""

    commands: ClassVar = CLUSTER_COMMANDS | {
        "hello": Command(lambda link: link.report(), changes=False),
        # An answer to a click is part of no output and of no widget's state, so no notebook saves it.
        "ticket": Command(lambda link: _join_line(link.cluster), changes=False),
    }

    def __init__(self, cluster: Any) -> None:
        super().__init__("cluster", cluster)
        self._reported: dict[str, Any] = {}
        threading.Thread(target=self._watch, name="cluster view", daemon=True).start()

    @property
    def cluster(self) -> Any:
        """The cluster shown."""
        return self.subject

    def target(self) -> Any:
        """The cluster, to inject a fault into."""
        return self.subject

    def report(self, *, only_news: bool = False) -> None:
        """Tell the views how things are."""
        state = {"state": self.cluster.state, **_facts(self.cluster)}
        if not only_news or state != self._reported:
            self._reported = state
            self.post(frame=state)

    def _watch(self) -> None:
        with contextlib.suppress(UsageError):  # the cluster was collected
            while self._reported.get("state") != "closed":
                time.sleep(LOOK_S)
                self.report(only_news=True)


_links: weakref.WeakKeyDictionary[Any, ClusterLink] = weakref.WeakKeyDictionary()


def cluster_view(cluster: Any) -> ClusterLink:
    """A widget that shows the engines, their hosts, state and load, with a button for each fault."""
    if cluster not in _links:
        _links[cluster] = ClusterLink(cluster)
    return _links[cluster]


def show_cluster(cluster: Any, *, ticket: bool = False) -> None:
    """Display the same view as HTML, which a saved notebook keeps as a table, and without the ticket."""
    if not in_kernel():
        print(_join_line(cluster) if ticket else repr(cluster))
        return
    engines = _engines(cluster)
    rows = [
        "".join(f"<td>{text('' if cell is None else cell)}</td>" for cell in engine.values())
        for engine in engines
    ]
    head = "".join(f"<th>{column}</th>" for column in [*COLUMNS, "load"])
    table = f"<table>{''.join(f'<tr>{row}</tr>' for row in [head, *rows])}</table>"
    html = embed("cluster", cluster_view(cluster).key, _facts(cluster) | {"ticket": ticket}, table)
    display({"text/html": html, "text/plain": repr(cluster)}, raw=True)
