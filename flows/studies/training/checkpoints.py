"""Drive any trainer so that it can be stopped at any moment and go on bit for bit."""

import os
import signal
import threading
import time
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ....warehouse.runs import RunWriter, read_checkpoint
from ....warehouse.store import Artefact
from ... import progress

WORK_PER_SAVE = 25  # train at least this many times as long as a save takes
SLOW_DISK = 200e6  # bytes a second, assumed until the first save is timed


class Resumable[E](Protocol):
    step: int

    def events(self) -> Iterator[E]: ...
    def catch_up(self) -> Iterator[E]: ...
    def state(self) -> dict[str, Tensor]: ...
    def restore(self, tensors: dict[str, Tensor], /) -> None: ...


def load(run: Artefact, step: int) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in read_checkpoint(run, step).items()}


def save(writer: RunWriter, step: int, tensors: dict[str, Tensor], keep: bool = False) -> None:
    arrays: dict[str, np.ndarray] = {name: each.cpu().contiguous().numpy() for name, each in tensors.items()}
    # Arrays from a GPU are copies, so training can go on. A CPU's are the weights themselves.
    writer.save(step, arrays, keep, inline=not any(each.is_cuda for each in tensors.values()))


def checkpointed[E](writer: RunWriter, trainer: Resumable[E], keep: Container[int] = ()) -> Iterator[E]:
    """The trainer's events from its last checkpoint on. Store each before asking for the next.

    Checkpoints fall at the steps in `keep`, by elapsed time, and on Ctrl-C or SIGTERM.
    """
    if step := writer.rewind():
        trainer.restore(load(writer.run, step))
        progress.note(f"Going on from the checkpoint at step {step:,}.")
    weights = sum(each.nbytes for each in trainer.state().values())
    chosen = os.environ.get("GRAMGAP_CHECKPOINT_SECONDS")
    saved_at, save_seconds = time.monotonic(), 2 * weights / SLOW_DISK
    events: Any = trainer.events()
    with _postponed_stop() as stop, closing(events):
        for event in events:
            yield event
            writer.end_step()
            interval = float(chosen) if chosen else max(60, WORK_PER_SAVE * save_seconds)
            stopping = stop.is_set()
            if stopping or trainer.step in keep or time.monotonic() - saved_at >= interval:
                yield from trainer.catch_up()
                started = time.monotonic()
                save(writer, trainer.step, trainer.state(), trainer.step in keep)
                saved_at = time.monotonic()
                save_seconds = saved_at - started
            if stopping:
                writer.flush()
                progress.note(f"Stopped after step {trainer.step:,}. The same command goes on from there.")
                raise KeyboardInterrupt
    if stop.is_set():
        raise KeyboardInterrupt


@contextmanager
def _postponed_stop() -> Iterator[threading.Event]:
    """The first signal sets the event. A second one stops at once."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {each: signal.signal(each, handle) for each in signals}
    try:
        yield stop
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
