"""The Prefect server that flows report to: the user's, or one of our own on loopback.

Ours is a child process that ends when its stdin closes, so not even SIGKILL can leave it behind.
"""

import gc
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from ...kernels.errors import GramgapError
from .. import progress

API_URL = "PREFECT_API_URL"
START_SECONDS = 180


@contextmanager
def prefect_server(scheduler: bool = False, meanwhile: Callable[[], object] = lambda: None) -> Iterator[str]:
    """Yield the API's address. `scheduler` adds the UI and the service that fires scheduled runs.

    `meanwhile` runs while the server starts: checks that should fail before a flow run exists.
    """
    with ExitStack() as stack:
        url, log = os.environ.get(API_URL), None
        if not url:
            log = stack.enter_context(tempfile.TemporaryFile())
            os.environ[API_URL] = url = stack.enter_context(_own_server(scheduler, log))  # children share it
            stack.callback(os.environ.pop, API_URL, None)
        meanwhile()
        with progress.bar("reach Prefect"):
            from prefect.settings import PREFECT_API_URL, temporary_settings

            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
            _wait_for(url, log)
        stack.callback(_deliver_reports)
        yield url


@contextmanager
def _own_server(scheduler: bool, log: IO[bytes]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:  # callers queue here until it is ready
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                __name__,
                str(listener.fileno()),
                "scheduler" if scheduler else "plain",
            ],
            env=os.environ | {API_URL: url, "PREFECT_SERVER_UI_ENABLED": str(scheduler)},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C reaches us alone, and we still have a state to report
        )
    with process:
        yield url


def _wait_for(url: str, log: IO[bytes] | None) -> None:
    from prefect.client.orchestration import get_client

    timeout = START_SECONDS if log else 10
    with get_client(httpx_settings={"timeout": timeout}, sync_client=True) as client:
        error = client.api_healthcheck()
    if error and log is None:
        raise GramgapError(f"Cannot reach Prefect at {url} ({error}). Start it, or unset {API_URL}.")
    if error and log:
        log.seek(0)
        reason = (log.read().decode(errors="replace").strip() or str(error)).splitlines()[-1]
        raise GramgapError(f"Prefect's server did not start: {reason}. Try another folder as PREFECT_HOME.")


def _deliver_reports() -> None:
    """Task states and logs are sent in the background, and must arrive before the server goes."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in EventsWorker, APILogWorker:
        with suppress(Exception):
            worker.drain_all(timeout=5)


def _serve(descriptor: int, scheduler: bool) -> None:
    started = threading.Event()

    def end_with_parent() -> None:
        sys.stdin.read()
        if started.is_set():
            server.should_exit = True
            threading.Event().wait(3)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()

    gc.set_threshold(200_000)  # importing the server would set off hundreds of futile collections
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            # Two servers that migrate one new database at once would both fail.
            with FileLock(Path(get_current_settings().home) / "gramgap-start.lock"):
                await super().startup(sockets)
            started.set()

    server = Server(
        uvicorn.Config(create_app(ephemeral=not scheduler), log_level="error", timeout_graceful_shutdown=1)
    )
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)  # tidying the interpreter takes a second, and everything is on disk


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "scheduler")
