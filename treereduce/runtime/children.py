"""The processes that a host starts: ipyparallel's controller, its engines, and the tracker.

One process imports this module, and all of them are forked from it where the system allows. That is
what makes eight engines start in the time of one.
"""

import gc
import json
import logging
import multiprocessing
import os
import secrets
import threading
from collections.abc import Callable, MutableSequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import ipykernel.debugger  # noqa: F401 (each engine would import it, in over half of its start-up)
from ipyparallel.controller.app import IPController
from ipyparallel.engine.app import IPEngine
from traitlets.config import Config

from treereduce.jobs.memory import reuse_freed_memory
from treereduce.protocol.gossip import Detector
from treereduce.protocol.orders import Peer
from treereduce.protocol.pastry import Settings as RingSettings
from treereduce.runtime.curve import Keys
from treereduce.runtime.engine import Service
from treereduce.runtime.folder import CREDENTIALS_FILE, Credentials, profile_dir, write_private
from treereduce.runtime.links import Links, Site
from treereduce.runtime.network import LOOPBACK
from treereduce.runtime.processes import end_own_site
from treereduce.runtime.reactor import Reactor

HEARTBEAT_MS = 250  # ipyparallel completes a registration at its next heartbeat


def main(folder: Path, role: Callable[..., None], *arguments: Any) -> None:
    """Play a role until the host ends this process, or dies itself."""

    def follow_host() -> None:
        host = multiprocessing.parent_process()
        assert host is not None
        wait([host.sentinel])
        end_own_site(folder)

    gc.freeze()  # a collection would copy every page that is shared with the other forks
    threading.Thread(target=follow_host, name="treereduce lifeline", daemon=True).start()
    role(folder, *arguments)


def tracker(folder: Path, keys: Keys, site: Site, host: str, detector: Detector, ring: RingSettings) -> None:
    links = Links(keys, site)
    credentials = Credentials(keys, links.address, host)
    member = credentials.tracker_member._replace(pid=os.getpid())
    Reactor(links, member, member, lambda effect: None, detector, ring).start()
    write_private(folder / CREDENTIALS_FILE, credentials.dumps())
    threading.Event().wait()


def controller(folder: Path, interface: str, ports: list[int]) -> None:
    """Only the engines' side listens on `interface`. The side for clients stays on loopback."""
    config = _config(folder)
    config.IPController.update(
        enable_curve=True,
        use_threads=True,
        db_class="NoDB",  # the default keeps every message's buffers
        engine_ip=interface,
        engine_ports=ports,
        client_ip=LOOPBACK,
        monitor_ip=LOOPBACK,
        location=interface,
        broadcast_scheduler_depth=0,
    )
    config.Session.key = secrets.token_hex().encode()  # needless under Curve, but clients warn without
    # The tracker gives the verdicts. An engine that ipyparallel had evicted could never rejoin.
    config.HeartMonitor.update(period=HEARTBEAT_MS, max_heartmonitor_misses=10**9)
    logging.disable(logging.ERROR)  # or its heart monitor would log each dead engine for ever
    if multiprocessing.get_start_method() == "forkserver":
        multiprocessing.set_start_method("fork", force=True)  # for its heart monitor
    IPController.launch_instance([], config=config)


def engine(
    folder: Path,
    connection: dict[str, Any],
    wanted_id: int | None,
    credentials: Credentials,
    site: Site,
    host: str,
    warden: Peer,
    shared: MutableSequence[int],
) -> None:
    """`shared` tells the host the run being evaluated, this engine's id from ipyparallel, the step, and
    whether it has started."""

    class Engine(IPEngine):  # type: ignore[misc]
        async def complete_registration(self, *arguments: Any) -> None:
            await super().complete_registration(*arguments)
            shared[1] = self.id
            self.service = Service(self.id, credentials, site, host, warden, shared)
            shared[3] = True

    reuse_freed_memory()
    config = _config(folder)
    config.IPEngine.update(enable_nanny=False, max_heartbeat_misses=0, timeout=60.0, id=wanted_id)
    config.HistoryManager.enabled = False
    app = Engine.instance(config=config)
    app.connection_info_env = json.dumps(connection)
    app.initialize([])
    app.start()
    os._exit(0)  # without waiting for a step's thread


def _config(folder: Path) -> Any:
    config = Config()
    config.ProfileDir.location = str(profile_dir(folder))
    config.Application.log_level = logging.CRITICAL  # the log is for failures to start
    return config
