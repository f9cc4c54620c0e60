"""Hand a flow's tasks to a Dask cluster. Dask does the scheduling, and runs a lost worker's tasks again."""

import copy
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from ...kernels.errors import GramgapError, require
from .environment import API_URL, is_loopback, quiet_prefect


@contextmanager
def on_cluster(flow: Any, scheduler: str | None, warehouse: str, gpu: bool = False) -> Iterator[Any]:
    """Yield the flow, its tasks bound for the cluster, if any. With `gpu`, each takes one if offered."""
    if scheduler is None:
        yield flow
        return
    try:
        import dask
        from distributed import Client
        from prefect_dask import DaskTaskRunner

        from .workers import Preparation
    except ImportError as error:
        raise GramgapError(
            "--scheduler needs the `cluster` extra. In the clone, run: pip install '.[cluster]'"
        ) from error

    api_url, name = os.environ[API_URL], f"gramgap-{uuid4()}"
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
            client.run_on_scheduler(quiet_prefect)  # it imports Prefect as it unpickles tasks
            client.register_plugin(Preparation(api_url, trains=gpu), name)
            stack.callback(_release_workers, client, name)
            workers = client.scheduler_info(n_workers=-1)["workers"].values()
            sees: Any = client.run(os.path.isdir, warehouse)
        except (OSError, ValueError, ImportError) as error:
            raise GramgapError(f"Cannot use the Dask scheduler at {scheduler}: {error}") from error
        require(
            all(sees.values()),
            f"Some workers cannot see {warehouse}. Put the warehouse on a shared file system.",
        )
        require(
            all(is_loopback(worker["host"]) or _is_here(worker["host"]) for worker in workers)
            or not is_loopback(urlsplit(api_url).hostname),
            f"Workers on other machines cannot reach a Prefect server on loopback. Set {API_URL} to one "
            "that they can.",
        )
        bound = copy.copy(flow)  # `with_options` would give a plain Prefect flow, which needs its server
        bound.task_runner = DaskTaskRunner(address=scheduler)
        offered = gpu and any("GPU" in worker["resources"] for worker in workers)
        with dask.annotate(**({"resources": {"GPU": 1}} if offered else {})):
            yield bound


def _release_workers(client: Any, plugin: str) -> None:
    with suppress(Exception):  # a cluster that has gone must not cost the result
        client.unregister_worker_plugin(plugin)


def _is_here(host: str) -> bool:
    import psutil

    return any(
        address.address == host for addresses in psutil.net_if_addrs().values() for address in addresses
    )
