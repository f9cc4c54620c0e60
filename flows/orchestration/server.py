"""The Prefect server that flows report to: the one that the user's settings name, or one of our own."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ...kernels.errors import GramgapError, first_line
from .. import progress
from . import connection
from .environment import API_URL, past_proxies, variables
from .own_server import OwnServer, own_server

START_SECONDS = 180
FOR_TRAINING = "torch._dynamo", "gramgap.flows.studies.reports"  # torch's optimisers import the first
FOR_ANY_FLOW = "prefect.flow_engine", "prefect.task_engine", "gramgap.flows.orchestration.runner"


@dataclass(frozen=True)
class Server:
    ui: str
    password: str | None = None  # only of our own
    has_pages: bool = True

    @property
    def is_ours(self) -> bool:
        return self.password is not None


in_use: ContextVar[Server | None] = ContextVar("in_use", default=None)  # a scheduled run's process has none


@contextmanager
def prefect_server(
    scheduler: bool = False, meanwhile: Callable[[], object] = lambda: None, trains: bool = False
) -> Iterator[Server]:
    """`scheduler` adds the UI and the service that fires scheduled runs.

    `meanwhile` runs while the server starts: checks that should fail before a flow run exists.
    The libraries that the flow will need are loaded in that time too; more of them if it `trains`.
    """
    connection.start_afresh()
    theirs = _users_settings()
    with ExitStack() as stack:
        if url := theirs.api.url:
            own, server = None, Server(theirs.ui_url or url.removesuffix("/api"))
            address = {API_URL: url}
        else:
            own = stack.enter_context(own_server(theirs.home, scheduler))
            url = own.url
            server = Server(own.url.removesuffix("/api"), own.password, has_pages=scheduler)
            address = {API_URL: url, "PREFECT_API_AUTH_STRING": own.password}
        stack.enter_context(variables(address | past_proxies(url)))  # scheduled runs inherit them
        meanwhile()
        with progress.bar("reach Prefect"):
            from prefect import settings

            for module in [*FOR_TRAINING, *FOR_ANY_FLOW] if trains else FOR_ANY_FLOW:
                import_module(module)
            stack.enter_context(
                settings.temporary_settings({getattr(settings, key): value for key, value in address.items()})
            )
            if own:
                stack.enter_context(connection.short_waits())  # nobody will restart it
                _wait_for_own(own)
            else:
                _check_theirs(url)
        stack.callback(connection.deliver_reports)
        stack.callback(in_use.reset, in_use.set(server))
        yield server


def _users_settings() -> Any:
    """From the environment, .env, prefect.toml, pyproject.toml and the active profile."""
    try:
        from prefect.settings import Settings

        return Settings()
    except ValueError as error:
        raise GramgapError(f"Prefect cannot read its settings: {error}") from error


def _wait_for_own(server: OwnServer) -> None:
    from prefect.client.orchestration import get_client

    with get_client(httpx_settings={"timeout": START_SECONDS}, sync_client=True) as client:
        error = client.api_healthcheck()
    if error:
        reason = server.last_words() or first_line(error)
        raise GramgapError(f"Prefect's server did not start: {reason}. Try another folder as PREFECT_HOME.")


def _check_theirs(url: str) -> None:
    from prefect.exceptions import PrefectHTTPStatusError

    try:
        with connection.impatient_client() as client:
            client.read_flows(limit=1)  # a health check would pass without the password
    except Exception as error:
        if isinstance(error, PrefectHTTPStatusError) and error.response.status_code in (401, 403):
            raise GramgapError(
                f"Prefect at {url} does not let us in. Set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY."
            ) from error
        raise GramgapError(
            f"Cannot reach Prefect at {url} ({first_line(error)}). Start it, or set {API_URL} to "
            "nothing (''), for a server of gramgap's own."
        ) from error
