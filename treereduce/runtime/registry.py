"""ipyparallel's list of engines. A host tells it of deaths, in place of a nanny for each engine."""

import hmac
import json
import uuid
from datetime import UTC, datetime
from typing import Any

import zmq

from treereduce.runtime.curve import Keys, dial, new_context


class Registry:
    def __init__(self, connection: dict[str, Any]) -> None:
        self.connection = connection
        self._socket = new_context().socket(zmq.DEALER)
        url = f"{connection['interface']}:{connection['registration']}"
        dial(self._socket, url, connection["curve_serverkey"], Keys.new())

    def unregister(self, engine: int) -> None:
        """One message of Jupyter's wire protocol. Importing jupyter_client would double a host's start-up."""
        header = {
            "msg_id": uuid.uuid4().hex,
            "msg_type": "unregistration_request",
            "date": datetime.now(UTC).isoformat(),
            "version": "5.3",
        }
        parts = [json.dumps(part).encode() for part in (header, {}, {}, {"id": engine})]
        signature = hmac.new(self.connection["key"].encode(), b"".join(parts), "sha256").hexdigest()
        self._socket.send_multipart([b"<IDS|MSG>", signature.encode(), *parts])
