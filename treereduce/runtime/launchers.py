"""`launcher=`: one of ipyparallel's engine launchers, such as Slurm's or MPI's, starts our host processes."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import platformdirs
from ipyparallel.cluster import launcher as ipyparallel

from treereduce.errors import ClusterError, UsageError
from treereduce.runtime.folder import write_private
from treereduce.runtime.ticket import Ticket


class Launcher:
    """Each slot gets a host with one engine. Like ipyparallel, this relies on a home folder that the
    nodes share: the ticket goes in a private file there, and not on a command line."""

    def __init__(self, launcher: Any) -> None:
        if isinstance(launcher, str):
            with contextlib.suppress(KeyError):
                launcher = ipyparallel.find_launcher_class(launcher, "engine")()
        if not isinstance(launcher, ipyparallel.EngineLauncher):
            raise UsageError(
                f"launcher= takes an ipyparallel engine launcher or its name, such as 'slurm' or 'mpi', "
                f"not {launcher!r}."
            )
        if isinstance(launcher, ipyparallel.SSHLauncher):
            raise UsageError("For SSH, give hosts= in place of launcher=.")
        self._launcher = launcher
        self._folder: Path | None = None

    @property
    def is_local(self) -> bool:
        return isinstance(self._launcher, ipyparallel.LocalEngineSetLauncher)

    def start(self, ticket: Ticket, count: int) -> None:
        launcher, state = self._launcher, platformdirs.user_state_path("treereduce", ensure_exists=True)
        folder = self._folder = Path(tempfile.mkdtemp(prefix="launch-", dir=state))
        (folder / "log").mkdir()
        write_private(folder / "order.json", json.dumps({"ticket": ticket.text, "engines": 1}))
        launcher.profile_dir = str(folder)
        launcher.engine_cmd = [
            sys.executable,
            "-P",
            "-c",
            "from treereduce.runtime.lab_host import main; main()",
        ]
        launcher.engine_args = [str(folder / "order.json")]
        if isinstance(launcher, ipyparallel.BatchSystemLauncher):
            launcher.batch_file = str(folder / launcher.batch_file_name)
            launcher.output_file = str(folder / "log" / "batch.log")
        try:
            launcher.start(count)
        except (OSError, subprocess.SubprocessError, ipyparallel.LauncherError) as error:
            raise ClusterError(f"{type(launcher).__name__} could not start the engines: {error}") from None

    def check_start(self) -> None:
        """Raise if the launcher's own process has ended. A batch system does not tell."""
        launchers = getattr(self._launcher, "launchers", None) or {"": self._launcher}
        threads = [getattr(launcher, "_wait_thread", None) for launcher in launchers.values()]
        if self._folder and any(thread and not thread.is_alive() for thread in threads):
            output = "".join(log.read_text(errors="replace") for log in self._folder.glob("log/*"))
            raise ClusterError(f"{type(self._launcher).__name__} has stopped. It printed:\n{output[-2000:]}")

    def stop(self) -> None:
        """Hosts that are running end with the cluster. This withdraws a job that is still queued."""
        if isinstance(self._launcher, ipyparallel.BatchSystemLauncher) and self._launcher.running:
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                self._launcher.stop()
        self.tidy()

    def tidy(self) -> None:
        """Delete the ticket and the logs, which have served once every engine has joined."""
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
