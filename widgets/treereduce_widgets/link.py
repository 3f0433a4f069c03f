"""The widget that joins a view in the browser to a run or a cluster in the kernel."""

import threading
import time
import uuid
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Final, NamedTuple

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from treereduce.errors import UsageError
from treereduce_widgets.page import script, to_json
from treereduce_widgets.subshell import route_past_cells

# A click can sit in a queue behind a cell. By the time it gets here, it may mean something else.
STALE_S: Final = 5.0


def in_kernel() -> bool:
    """Whether there is a notebook to show anything in, and not just a terminal."""
    return hasattr(get_ipython(), "kernel")


class Command(NamedTuple):
    """What a control does. `action` takes the link and the click's arguments."""

    action: Callable[..., Any]
    changes: bool = True  # it changes the run or the cluster, so a late one is refused
    slow: bool = False  # it gets a thread of its own, so that it holds up no Kill


class Link(anywidget.AnyWidget):
    """Answers every click. It holds its subject weakly, and closes when the subject is collected."""

    _esm = script() + "export default widget(STYLE);\n"
    kind = traitlets.Unicode().tag(sync=True)
    key = traitlets.Unicode().tag(sync=True)
    commands: ClassVar[dict[str, Command]]

    def __init__(self, kind: str, subject: Any) -> None:
        super().__init__(kind=kind, key=uuid.uuid4().hex)
        self._subject = weakref.ref(subject)
        weakref.finalize(subject, self.close).atexit = False
        route_past_cells(self)
        self.on_msg(self._clicked)

    @property
    def subject(self) -> Any:
        """The run or the cluster."""
        if (subject := self._subject()) is None:
            raise UsageError("The kernel no longer has what this view shows.")
        return subject

    def post(self, **message: Any) -> None:
        """Send to every view, with the time, by which a view dates its clicks."""
        self.send({}, buffers=[to_json(message | {"wall": time.time()})])

    def _clicked(self, _widget: Any, click: dict[str, Any], _buffers: Any) -> None:
        command = self.commands.get(click["name"])
        if command is None:
            self.post(click=click["click"], error=f"There is no control named {click['name']!r}.")
        elif command.changes and time.time() - (click["at"] or 0) > STALE_S:
            self.post(click=click["click"], error="The click reached the kernel too late, so it was ignored.")
        elif command.slow:
            self.post(click=click["click"], working=True)
            threading.Thread(target=self._answer, args=(command, click), daemon=True).start()
        else:
            self._answer(command, click)

    def _answer(self, command: Command, click: dict[str, Any]) -> None:
        try:
            value = command.action(self, *click["args"])
            self.post(click=click["click"], value=None if command.changes else value)
        except (Exception, SystemExit) as error:  # a job's own code may run here
            self.post(click=click["click"], error=str(error) or repr(error))
