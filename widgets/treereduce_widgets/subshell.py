"""Clicks that arrive while a cell is running.

JupyterLab sends a widget's messages to the kernel's main shell, where they queue behind the running
cell. A subshell is a second shell on a thread of its own. Routing our messages to one opens no port, so
it works wherever the notebook does: through JupyterHub and SSH tunnels too.
"""

import queue
from functools import cache
from typing import Any

PATIENCE_S = 5


def route_past_cells(comm: Any) -> None:
    """Have the kernel hand this comm's messages to our subshell.

    ipykernel offers no public way to do so. A kernel without the hook delivers clicks between cells,
    and the dashboard says so when one goes unanswered.
    """
    if hasattr(comm, "_reply_subshell_for") and (subshell := _subshell()):
        comm._reply_subshell_for = lambda data, default: subshell


@cache
def _subshell() -> str | None:
    """Ask this very kernel for a subshell, as a front end would: on its signed control channel."""
    from ipykernel.kernelapp import IPKernelApp
    from jupyter_client.blocking.client import BlockingKernelClient

    if not IPKernelApp.initialized():
        return None
    client = BlockingKernelClient()
    client.load_connection_info(IPKernelApp.instance().get_connection_info())
    channel = client.control_channel
    try:
        channel.send(client.session.msg("create_subshell_request", {}))
        subshell: str | None = channel.get_msg(timeout=PATIENCE_S)["content"].get("subshell_id")
    except queue.Empty:
        return None
    finally:
        client.context.destroy(linger=0)
    return subshell
