"""Hand a flow's tasks to a Dask cluster. Dask does the scheduling, and runs a lost worker's tasks again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...kernels.errors import GramgapError
from ...models.settings import require
from .server import API_URL

LOOPBACK = {"127.0.0.1", "localhost", "::1"}


@contextmanager
def on_cluster(flow: Any, scheduler: str, warehouse: str, gpu: bool = False) -> Iterator[Any]:
    """Yield the flow, its tasks bound for the cluster. With `gpu`, each takes one if any is offered."""
    try:
        import dask
        from distributed import Client
        from prefect_dask import DaskTaskRunner
    except ImportError as error:
        raise GramgapError(
            "--scheduler needs the `cluster` extra. In the clone, run: pip install '.[cluster]'"
        ) from error

    try:
        with Client(scheduler, timeout=10) as client:
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            sees: Any = client.run(_prepare, warehouse)
    except (OSError, ValueError, ImportError) as error:
        raise GramgapError(f"Cannot use the Dask scheduler at {scheduler}: {error}") from error
    require(
        all(sees.values()), f"Some workers cannot see {warehouse}. Put the warehouse on a shared file system."
    )
    require(
        all(worker["host"] in LOOPBACK or _is_here(worker["host"]) for worker in workers)
        or urlsplit(os.environ[API_URL]).hostname not in LOOPBACK,
        f"Workers on other machines cannot reach a Prefect server on loopback. Set {API_URL} to one "
        "that they can.",
    )
    offered = gpu and any("GPU" in worker["resources"] for worker in workers)
    with dask.annotate(**({"resources": {"GPU": 1}} if offered else {})):
        yield flow.with_options(task_runner=DaskTaskRunner(address=scheduler))


def _prepare(warehouse: str) -> bool:
    """Runs on each worker, where importing this package turns Prefect's telemetry off."""
    return Path(warehouse).is_dir()


def _is_here(host: str) -> bool:
    import psutil

    return any(
        address.address == host for addresses in psutil.net_if_addrs().values() for address in addresses
    )
