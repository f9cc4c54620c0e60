"""A flow run's logs and artifacts on their way to the server. Putting one in never waits."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from uuid import UUID

from . import connection

PAUSE_SECONDS = 2
MOST_LOGS = 10_000  # that are kept for a server that is away
LOGS_A_REQUEST = 200


class Outbox:
    """It makes its own requests. Prefect's logger would write to stderr too, and its artifacts block."""

    def __init__(self, flow_run: UUID | None) -> None:
        self.flow_run = flow_run
        self.logs: deque[dict[str, Any]] = deque()
        self.wanted: dict[str, dict[str, Any]] = {}  # by key, as each artifact should stand
        self.sent: dict[str, dict[str, Any]] = {}
        self.ids: dict[str, str] = {}

    def log(self, message: str, level: int = logging.INFO, task_run: UUID | None = None) -> None:
        if len(self.logs) < MOST_LOGS:
            self.logs.append(
                {
                    "name": "gramgap",
                    "level": level,
                    "message": message,
                    "timestamp": datetime.now(UTC).isoformat(),
                    "flow_run_id": str(self.flow_run),
                    "task_run_id": task_run and str(task_run),
                }
            )

    def show(self, key: str, type: str, data: Any, description: str) -> None:
        """Create the artifact or change it. Only its latest state is sent."""
        self.wanted[key] = {"type": type, "data": data, "description": description}

    @contextmanager
    def delivering(self) -> Iterator[None]:
        """In the background. What is left at the end has as long as any one request has."""
        if self.flow_run is None:
            yield
            return
        closing = threading.Event()
        delivery = connection.in_background(lambda: self._keep_delivering(closing))
        try:
            yield
        finally:
            closing.set()
            try:
                connection.answer_of(delivery)
            except Exception as error:
                connection.warn_once(error)

    def _keep_delivering(self, closing: threading.Event) -> None:
        from prefect.client.orchestration import get_client

        timeout = {"timeout": connection.PATIENCE_SECONDS}
        with connection.short_waits(), get_client(httpx_settings=timeout, sync_client=True) as client:
            while not closing.wait(PAUSE_SECONDS) and not connection.is_lost():
                try:
                    self._deliver(client)
                except Exception as error:  # it may be back before a long step ends
                    connection.warn_once(error)
            if not connection.is_lost():
                self._deliver(client)

    def _deliver(self, client: Any) -> None:
        for key, artifact in self.wanted.copy().items():
            if artifact != self.sent.get(key):
                with _dropped_if_refused():
                    self._send(client, key, artifact)
                self.sent[key] = artifact
        while logs := list(islice(self.logs.copy(), LOGS_A_REQUEST)):
            with _dropped_if_refused():
                client.request("POST", "/logs/", json=logs)
            for _ in logs:
                self.logs.popleft()

    def _send(self, client: Any, key: str, artifact: dict[str, Any]) -> None:
        if key in self.ids:
            change = {"data": artifact["data"], "description": artifact["description"]}
            client.request("PATCH", "/artifacts/{id}", json=change, path_params={"id": self.ids[key]})
        else:
            new = artifact | {"key": key, "flow_run_id": str(self.flow_run)}
            self.ids[key] = client.request("POST", "/artifacts/", json=new).json()["id"]


@contextmanager
def _dropped_if_refused() -> Iterator[None]:
    """It would be refused again, and hold up all that comes after it."""
    from prefect.exceptions import PrefectHTTPStatusError

    try:
        yield
    except PrefectHTTPStatusError as error:
        if not error.response.is_client_error or error.response.status_code in (408, 429):
            raise
        connection.warn_once(error)
