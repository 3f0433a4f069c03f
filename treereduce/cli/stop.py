"""`treereduce stop`: end a named cluster at once."""

from typing import Annotated

import typer

from treereduce.errors import UsageError


def stop(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="As in tr.Cluster(name=...).")] = None,
) -> None:
    """End a detached cluster, with its runs and its engines on every PC."""
    from treereduce.runtime.head import Head

    if name is None:
        running = ", ".join(map(repr, Head.names())) or "none"
        raise UsageError(f"Name the cluster to stop. Those that are running: {running}.")
    Head.named(name).end()
    print(f"The cluster {name!r} has ended.")
