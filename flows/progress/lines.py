"""Progress for a log: a line now and then, and few for stages that are quick."""

import math
import os
import time
from collections.abc import Callable

from ...kernels.errors import GramgapError
from .stages import Stage, Watcher
from .wording import line

VARIABLE = "GRAMGAP_PROGRESS_SECONDS"
SHORTEST_SECONDS, LONGEST_SECONDS = 10, 60


class Pace:
    """Says when lines are due. The pause is a tenth of the time so far, within bounds."""

    def __init__(self) -> None:
        chosen = _chosen_seconds()
        self.shortest, self.longest = (chosen, chosen) if chosen else (SHORTEST_SECONDS, LONGEST_SECONDS)
        self.began = self.last = time.monotonic()

    def is_due(self) -> bool:
        now = time.monotonic()
        if now - self.last < min(max(self.shortest, (now - self.began) / 10), self.longest):
            return False
        self.last = now
        return True


class Lines(Watcher):
    """The pace is the whole command's, so that many quick stages make neither a flood nor a silence."""

    tick_seconds = 0.25

    def __init__(self, write: Callable[[str], None]) -> None:
        super().__init__()
        self.write, self.pace = write, Pace()
        self.mentioned: set[Stage] = set()

    def ended(self, stage: Stage) -> None:
        if stage in self.mentioned:
            self.mentioned.remove(stage)
            self.write(line(stage))

    def noted(self, text: str) -> None:
        self.write(text)

    def tick(self) -> None:
        if self.running and self.pace.is_due():
            for stage in self.at_hand():
                self.write(line(stage))
                if not stage.is_outer:
                    self.mentioned.add(stage)


def _chosen_seconds() -> float | None:
    if not (text := os.environ.get(VARIABLE)):
        return None
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise GramgapError(f"{VARIABLE} is {text!r}. Give a number of seconds above 0, as in 30.")
    return seconds
