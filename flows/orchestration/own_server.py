"""A Prefect server of our own, on loopback, that shares no setting and no file with the user's Prefect.

It is a child process that ends when its stdin closes, so not even SIGKILL can leave it behind.
"""

import gc
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO

from .connection import is_lost
from .environment import API_URL, QUIET, SWITCHED_OFF

STOP_SECONDS = 5


@dataclass(frozen=True)
class OwnServer:
    url: str
    password: str
    log: IO[bytes]

    def last_words(self) -> str:
        self.log.seek(0)
        return self.log.read().decode(errors="replace").strip().rpartition("\n")[2]


@contextmanager
def own_server(prefect_home: Path, scheduler: bool) -> Iterator[OwnServer]:
    """Yields at once. Callers queue on the socket until the server is ready."""
    # No Prefect can open a database that a later one has migrated.
    home = prefect_home.absolute() / "gramgap" / version("prefect")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    password = f"gramgap:{secrets.token_hex(16)}"  # Prefect takes the user's name as a part of it
    with tempfile.TemporaryFile() as log:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
            kind = "scheduler" if scheduler else "plain"
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno()), kind],
                env=_environment(home, origin, password, scheduler),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # Ctrl-C reaches us alone, and we still have a state to report
            )
        try:
            yield OwnServer(f"{origin}/api", password, log)
        finally:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=0 if is_lost() else STOP_SECONDS)
            process.kill()
            process.wait()


def _environment(home: Path, origin: str, password: str, scheduler: bool) -> dict[str, str]:
    inherited = {key: value for key, value in os.environ.items() if not key.upper().startswith("PREFECT_")}
    return {
        **inherited,
        **SWITCHED_OFF,
        **QUIET,
        API_URL: f"{origin}/api",
        "PREFECT_HOME": str(home),
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,
        "PREFECT_SERVER_UI_ENABLED": str(scheduler),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),  # else it is unpacked into the install
        # Blocks and automations are slow to set up, and only someone with the UI could use them.
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(scheduler),
        "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": str(scheduler),
        "no_proxy": "*",
        "NO_PROXY": "*",
    }


def _serve(descriptor: int, scheduler: bool) -> None:
    started = threading.Event()

    def end_with_parent() -> None:
        sys.stdin.read()
        if started.is_set():
            server.should_exit = True
            threading.Event().wait(3)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()

    os.chdir(os.environ["PREFECT_HOME"])  # away from the user's .env, prefect.toml and pyproject.toml
    gc.set_threshold(200_000)  # importing the server would set off hundreds of futile collections
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            # Two servers that migrate one new database at once would both fail.
            with FileLock("start.lock"):
                await super().startup(sockets)
            started.set()

    server = Server(
        uvicorn.Config(create_app(ephemeral=not scheduler), log_level="error", timeout_graceful_shutdown=1)
    )
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)  # tidying the interpreter takes a second, and everything is on disk


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "scheduler")
