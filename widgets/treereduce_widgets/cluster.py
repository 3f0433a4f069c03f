"""A cluster's view of itself, and the controls that act on a cluster."""

from typing import Any, ClassVar, Final

from IPython.display import display

from treereduce.errors import UsageError
from treereduce_widgets.link import Command, Link
from treereduce_widgets.page import embed, text

ENGINE_FAULTS: Final = ("kill", "power_cut", "freeze", "thaw", "slow", "isolate", "heal")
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
        {column: getattr(engine, column) for column in COLUMNS} | {"load": round(engine.load, 2)}
        for engine in cluster.engines
    ]


class ClusterLink(Link):
    """The view asks for the engines while it is on screen, so an unwatched one costs nothing."""

    commands: ClassVar = CLUSTER_COMMANDS | {
        "engines": Command(lambda link: _engines(link.cluster), changes=False)
    }

    @property
    def cluster(self) -> Any:
        """The cluster shown."""
        return self.subject

    def target(self) -> Any:
        """The cluster, to inject a fault into."""
        return self.subject


def cluster_view(cluster: Any) -> ClusterLink:
    """A widget that shows the engines, their hosts, state and load, with a button for each fault."""
    return ClusterLink("cluster", cluster)


def show_cluster(cluster: Any) -> None:
    """Display the same view as HTML, which a saved notebook keeps as a table."""
    engines = _engines(cluster)
    rows = [
        "".join(f"<td>{text('' if cell is None else cell)}</td>" for cell in engine.values())
        for engine in engines
    ]
    head = "".join(f"<th>{column}</th>" for column in [*COLUMNS, "load"])
    table = f"<table>{''.join(f'<tr>{row}</tr>' for row in [head, *rows])}</table>"
    html = embed("cluster", cluster_view(cluster).key, engines, table)
    display({"text/html": html, "text/plain": repr(cluster)}, raw=True)
