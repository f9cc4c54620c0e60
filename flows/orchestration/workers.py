"""What a command does to each Dask worker, also to one that joins or restarts while it runs."""

import asyncio
import os

from distributed import Worker, WorkerPlugin

from ...models.allocator import keep_freed_memory
from . import connection
from .environment import past_proxies, quiet_prefect


class Preparation(WorkerPlugin):
    def __init__(self, api_url: str, trains: bool) -> None:
        self.api_url, self.trains = api_url, trains

    def setup(self, worker: Worker) -> None:
        quiet_prefect()
        os.environ.update(past_proxies(self.api_url))
        connection.start_afresh()
        if self.trains:
            keep_freed_memory()

    async def teardown(self, worker: Worker) -> None:
        """A sender stays bound to its first server, and the next command may have another."""
        await asyncio.to_thread(connection.deliver_reports)
