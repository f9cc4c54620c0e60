"""Commands, Dask clusters and failing servers for tests to start, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import httpx
import psutil
from support import wait_for


@contextmanager
def started(*command, **options):
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and so would every command that these tests start in one.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def press_ctrl_c(process):
    """Returns stderr, once it and every process that it started are gone."""
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert family and not psutil.wait_procs(family, timeout=10)[1] and "Traceback" not in errors, errors
    return errors


def listed(api_url, password, what):
    auth = tuple(password.split(":"))
    return httpx.post(f"{api_url}/{what}/filter", auth=auth, trust_env=False, timeout=60).json()


@contextmanager
def dask_cluster(folder, workers, env):
    """Yield the scheduler's address and the workers' processes."""
    address_file = folder / "scheduler.json"
    dask = sys.executable, "-m", "dask"
    shared = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    shared += "--scheduler-file", address_file
    env = os.environ | {"DASK_LOGGING__DISTRIBUTED": "critical"} | env
    with ExitStack() as stack:
        stack.enter_context(started(*dask, "scheduler", "--port", 0, *shared, env=env))
        processes = [
            stack.enter_context(started(*dask, "worker", "--nthreads", 1, "--no-nanny", *shared, env=env))
            for _ in range(workers)
        ]
        address = json.loads(wait_for(lambda: address_file.exists() and address_file.read_text()))["address"]
        yield address, processes


class Relay:
    """Stands before a real server, and dies or freezes in its place, so that tests can share the server."""

    def __init__(self, api_url):
        self.target = "127.0.0.1", urlsplit(api_url).port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/api"
        self.sockets, self.frozen = [self.listener], False
        self.freezes_at = None  # bytes of a request
        self.hangs_up = False  # as a server does while it restarts
        threading.Thread(target=self._accept, daemon=True).start()

    def freeze(self):
        self.frozen = True

    def die(self):
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                caller = self.listener.accept()[0]
                if self.hangs_up:
                    caller.close()
                    continue
                pair = caller, socket.create_connection(self.target)
                self.sockets += pair
                for ends in pair, pair[::-1]:
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if self.freezes_at and self.freezes_at in data:
                    self.freeze()
                if not self.frozen:
                    sink.sendall(data)
            if not self.frozen:
                sink.shutdown(socket.SHUT_WR)
