"""Stages of work, and those who watch them. Work only writes to memory; watchers look when they like."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

CURVE_POINTS = 8
BRIEF_SECONDS = 1  # a younger stage has nothing to tell yet

Ending = Literal["done", "failed", "stopped"]


class Losses(NamedTuple):
    run: str
    step: int
    epoch: float | None
    online_loss: float
    val_loss: float | None


@dataclass(eq=False)
class Stage:
    label: str
    total: int | None = None
    is_outer: bool = False  # a step or a whole flow, which the stages inside it describe better
    done: int = 0
    status: str = ""
    curve: tuple[Losses, ...] = ()  # the latest losses, after the last few that have a val loss
    ending: Ending | None = None
    began: float = field(default_factory=time.monotonic)

    def update(self, done: int, status: str = "", losses: Losses | None = None) -> None:
        self.done, self.status = done, status
        if losses:
            measured = [each for each in self.curve if each.val_loss is not None]
            self.curve = (*measured, losses)[-CURVE_POINTS:]

    @property
    def share(self) -> float | None:
        return self.done / self.total if self.total else None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began


class Watcher:
    """Its methods are called one at a time, some by the work itself, so none may wait on a server."""

    tick_seconds = 1.0

    def __init__(self) -> None:
        self.running: list[Stage] = []
        self.heard: set[str] = set()
        self.lock = threading.RLock()

    def began(self, stage: Stage) -> None: ...

    def ended(self, stage: Stage) -> None: ...

    def noted(self, text: str) -> None: ...

    def tick(self) -> None:
        """On a thread of its own, so also while the work is stuck in one long call."""

    def at_hand(self) -> list[Stage]:
        """The running stages that say the most: those with bars, or else the innermost."""
        lasting = [stage for stage in self.running if stage.seconds >= BRIEF_SECONDS] or self.running
        return [stage for stage in lasting if not stage.is_outer] or lasting[-1:]


_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


@contextmanager
def watching[W: Watcher](watcher: W) -> Iterator[W]:
    """Beside any others. It hears this thread, and those that are given its context."""
    over = threading.Event()

    def keep_ticking() -> None:
        while not over.wait(watcher.tick_seconds):
            with watcher.lock:
                watcher.tick()

    ticker = threading.Thread(target=keep_ticking, daemon=True)
    ticker.start()
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield watcher
    finally:
        _watchers.reset(token)
        over.set()
        ticker.join()


@contextmanager
def bar(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `update(done, status="", losses=None)`."""
    with _running(stage := Stage(label, total)):
        yield stage.update


def outer_stage(label: str) -> AbstractContextManager[None]:
    """It has no bar. It is spoken of when nothing inside it is running, so that no wait is silent."""
    return _running(Stage(label, is_outer=True))


def note(text: str) -> None:
    """Once, however many of a sweep's runs say it."""
    for watcher in _watchers.get():
        with watcher.lock:
            if text not in watcher.heard:
                watcher.heard.add(text)
                watcher.noted(text)


def begin(stage: Stage) -> None:
    for watcher in _watchers.get():
        with watcher.lock:
            watcher.running.append(stage)
            watcher.began(stage)


def end(stage: Stage, ending: Ending) -> None:
    stage.ending = ending
    for watcher in _watchers.get():
        with watcher.lock:
            if stage in watcher.running:  # a generator's stage can be closed late, among other watchers
                watcher.running.remove(stage)
                watcher.ended(stage)


@contextmanager
def _running(stage: Stage) -> Iterator[None]:
    begin(stage)
    ending: Ending = "done"
    try:
        yield
    except BaseException as error:
        # Whoever takes a generator's last item need not ask for another.
        is_complete = isinstance(error, GeneratorExit) and stage.done == stage.total
        ending = "failed" if isinstance(error, Exception) else "done" if is_complete else "stopped"
        raise
    finally:
        end(stage, ending)
