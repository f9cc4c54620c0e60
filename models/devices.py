"""All that is particular to a device. The rest of a step is the same code on a CPU and on a GPU."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor


def takes_kernels(tensor: Tensor) -> bool:
    """Whether numba can work on it. Elsewhere, and for the compiler, torch's own operations stand in."""
    return tensor.is_cpu and not torch.compiler.is_compiling()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    whole = torch.compile(function, fullgraph=True, dynamic=False)

    def call(*arguments: Any) -> Any:
        # Every model of a sweep compiles the same functions anew.
        with torch._dynamo.config.patch(recompile_limit=1 << 20, accumulated_recompile_limit=1 << 20):
            return whole(*arguments)

    return call


def is_capturing(tensor: Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def current(device: torch.device) -> AbstractContextManager[object]:
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def pinned(tensor: Tensor, device: torch.device) -> Tensor:
    """The host need not wait for a copy from pinned memory."""
    return tensor.pin_memory() if device.type == "cuda" else tensor


def fetch(tensor: Tensor) -> Callable[[], Tensor]:
    """Start a copy to the host. Calling the result waits for that copy, and for no later work."""
    copy = tensor.to("cpu", non_blocking=True, copy=True)
    if not tensor.is_cuda:
        return lambda: copy
    arrived = torch.cuda.current_stream(tensor.device).record_event()

    def wait() -> Tensor:
        arrived.synchronize()
        return copy

    return wait


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    if not wanted or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


class Graphs:
    """CUDA graphs that run one after another, and so can share their memory."""

    def __init__(self) -> None:
        gc.collect()  # earlier graphs hold their memory, and freeing one would spoil a capture
        self.pool = torch.cuda.graph_pool_handle()
        self.stream = torch.cuda.Stream()

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """On the stream that captures, so that whatever is set up on first use is there."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            yield
        torch.cuda.current_stream().wait_stream(self.stream)

    @contextmanager
    def host_reads(self) -> Iterator[list[str]]:
        """Afterwards the list holds each line that made the host wait for the device."""
        lines: list[str] = []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield lines
            finally:
                torch.cuda.set_sync_debug_mode("default")
        waits = (each for each in caught if "called a synchronizing" in str(each.message))
        lines += [f"{each.filename}, line {each.lineno}" for each in waits]

    def same_draws(self) -> AbstractContextManager[None]:
        """What comes afterwards draws the same random numbers."""
        return torch.random.fork_rng([torch.cuda.current_device()])

    def capture[T](self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        """Nothing is computed. Each replay fills the tensors that the work gave."""
        graph = torch.cuda.CUDAGraph()
        outer = torch.cuda.current_stream()
        collects = gc.isenabled()
        gc.disable()
        try:
            with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                outputs = work()
        except Exception:
            self._recover(outer)
            raise
        finally:
            if collects:
                gc.enable()
        return graph.replay, outputs

    def _recover(self, outer: torch.cuda.Stream) -> None:
        """A spoilt capture leaves the stream, the allocator and the generator as if it still went on."""
        torch.cuda.set_stream(outer)
        with suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(outer.device.index, self.pool)
        with (
            suppress(RuntimeError),
            torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode="thread_local"),
        ):
            torch.zeros(1, device=outer.device)


def graphs_for(device: torch.device) -> Graphs | None:
    return Graphs() if device.type == "cuda" else None
