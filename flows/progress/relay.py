"""Carry stages and notes from a process that works to the one that is watched, as JSON text."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from .stages import Losses, Stage, Watcher, begin, end, note, watching


@contextmanager
def relayed(send: Callable[[str], None]) -> Iterator[None]:
    """In the process that works. Whatever `send` is given is for a `Mirror`, in the same order."""
    relay = _Relay(send)
    try:
        with watching(relay):
            yield
    finally:
        relay.tick()


class _Relay(Watcher):
    tick_seconds = 0.5

    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__()
        self.send = send
        self.news: list[dict[str, Any]] = []

    def began(self, stage: Stage) -> None:
        self._describe(stage)

    def ended(self, stage: Stage) -> None:
        self._describe(stage)

    def noted(self, text: str) -> None:
        self.news.append({"note": text})

    def tick(self) -> None:
        for stage in self.running:
            self._describe(stage)
        if self.news:
            news, self.news = self.news, []
            self.send(json.dumps(news))

    def _describe(self, stage: Stage) -> None:
        self.news.append({"id": id(stage), "seconds": stage.seconds, "stage": asdict(stage)})


class Mirror:
    """Another process's stages and notes, repeated here."""

    def __init__(self) -> None:
        self.stages: dict[int, Stage] = {}

    def receive(self, message: str) -> None:
        for news in json.loads(message):
            if "note" in news:
                note(news["note"])
            else:
                self._follow(news["id"], news["seconds"], news["stage"])

    def close(self) -> None:
        """A process that dies leaves its stages open."""
        while self.stages:
            end(self.stages.popitem()[1], "stopped")

    def _follow(self, id: int, seconds: float, theirs: dict[str, Any]) -> None:
        if id not in self.stages:
            began = time.monotonic() - seconds  # no two machines share a clock
            self.stages[id] = Stage(theirs["label"], theirs["total"], theirs["is_outer"], began=began)
            begin(self.stages[id])
        stage = self.stages[id]
        stage.update(theirs["done"], theirs["status"])
        stage.curve = tuple(Losses(*each) for each in theirs["curve"])
        if theirs["ending"]:
            end(self.stages.pop(id), theirs["ending"])
