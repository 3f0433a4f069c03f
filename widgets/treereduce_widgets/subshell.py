"""Clicks that arrive while a cell is running.

JupyterLab sends a widget's messages to the kernel's main shell, where they queue behind the running
cell. A subshell is a second shell on a thread of its own. Routing our messages to one opens no port, so
it works wherever the notebook does: through JupyterHub and SSH tunnels too.
"""

import asyncio
import queue
import threading
from functools import cache
from typing import Any

from IPython.core.getipython import get_ipython

PATIENCE_S = 5


class Subshell:
    """Our subshell, which takes care that its work does not hide the main shell's."""

    def __init__(self, shell: Any, name: str) -> None:
        self._kernel, self._name = shell.kernel, name
        self._lock = threading.Lock()
        self._cell: Any = None
        self._cell_began()
        shell.events.register("pre_execute", self._cell_began)
        shell.events.register("post_execute", self._cell_ended)

    def adopt(self, widget: Any) -> None:
        """Have the kernel hand this widget's messages to the subshell."""
        widget.comm._reply_subshell_for = lambda data, default: self._name
        widget.on_msg(lambda *_: asyncio.get_running_loop().call_soon(self._restore_status))

    # The kernel fires these two around each comm message as well, but then on the subshell's thread.
    def _cell_began(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._cell = self._kernel.get_parent("shell")

    def _cell_ended(self) -> None:
        if threading.current_thread() is threading.main_thread():
            with self._lock:
                self._cell = None

    def _restore_status(self) -> None:
        """After each click the kernel says that it is idle, and JupyterLab shows so even during a cell."""
        with self._lock:
            if self._cell:
                status = {"execution_state": "busy"}
                self._kernel.session.send(self._kernel.iopub_socket, "status", status, parent=self._cell)


def route_past_cells(widget: Any) -> None:
    """Let the widget hear clicks while a cell runs.

    ipykernel offers no public way to route a comm. A kernel without the hook delivers clicks between
    cells, and the dashboard says so when one goes unanswered.
    """
    if hasattr(widget.comm, "_reply_subshell_for") and (subshell := _subshell()):
        subshell.adopt(widget)


@cache
def _subshell() -> Subshell | None:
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
        name = channel.get_msg(timeout=PATIENCE_S)["content"].get("subshell_id")
    except queue.Empty:
        return None
    finally:
        client.context.destroy(linger=0)
    return Subshell(get_ipython(), name) if name else None
