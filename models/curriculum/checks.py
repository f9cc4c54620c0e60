"""Self-checks of the task. They read the pixels back, and each must also fire on a fault planted for it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from random import Random

import numpy as np

from .glyphs import CHARACTERS, SHIFTED_CURSORS, SHIFTED_GLYPHS, SLOT
from .screen import INPUT, OUTPUT, Script, unpack
from .stages import CRITERIA, SLOTS, SPLITS, Trial, draw_trial

UNKNOWN = "?"
_GLYPH_COLUMNS = ~SHIFTED_CURSORS.any(axis=(0, 1))
_CHARACTER_OF = {
    glyph[:, _GLYPH_COLUMNS].tobytes(): character
    for character, shifted in zip(CHARACTERS, SHIFTED_GLYPHS, strict=True)
    for glyph in shifted
}


def _slots(frame: np.ndarray, channel: int, row: int) -> np.ndarray:
    return frame[channel, row * SLOT : (row + 1) * SLOT].reshape(SLOT, SLOTS, SLOT).swapaxes(0, 1)


def read_row(frame: np.ndarray, row: int) -> str:
    """The characters in a row of a 2 x 32 x 128 frame, in either channel. The cursor is not one."""
    slots = _slots(frame, INPUT, row) | _slots(frame, OUTPUT, row)
    return "".join(_CHARACTER_OF.get(slot.tobytes(), UNKNOWN) for slot in slots[..., _GLYPH_COLUMNS])


def find_cursor(frame: np.ndarray, row: int) -> int | None:
    slots = np.flatnonzero(_slots(frame, OUTPUT, row)[..., ~_GLYPH_COLUMNS].any(axis=(1, 2)))
    return int(slots[0]) if len(slots) else None


@dataclass(frozen=True)
class FilmedTrial:
    """A trial just as training presents it."""

    trial: Trial
    frames: np.ndarray  # (tick, 2, 32, 128)
    targets: dict[int, str]  # by tick

    @property
    def silence(self) -> range:
        start = len(self.trial.problem.prompt)
        return range(start, start + self.trial.delay)

    def with_character(self, tick: int, row: int, character: str) -> "FilmedTrial":
        frames = self.frames.copy()
        frames[tick, row, row * SLOT : (row + 1) * SLOT, :SLOT] |= SHIFTED_GLYPHS[
            CHARACTERS.index(character), 0
        ]
        return replace(self, frames=frames)


def record(trial: Trial) -> FilmedTrial:
    script = Script.of([trial])
    ticks, _, characters = script.supervision()
    targets = {int(tick): CHARACTERS[character] for tick, character in zip(ticks, characters, strict=True)}
    return FilmedTrial(trial, unpack(script.film()[:, 0]), targets)


def _answer_is_right(filmed: FilmedTrial) -> bool:
    """Works the problem again, from what the screen showed."""
    cursors = [(frame, find_cursor(frame, INPUT)) for frame in filmed.frames]
    shown = "".join(read_row(frame, INPUT)[slot] for frame, slot in cursors if slot is not None)
    answer = shown.strip()
    if calculation := re.fullmatch(r"(\d+)([-+*])(\d+)=", shown):
        work = {"+": Context().add, "-": Context().subtract, "*": Context().multiply}[calculation[2]]
        answer = str(work(Decimal(calculation[1]), Decimal(calculation[3])))
    return "".join(filmed.targets.values()) == answer + " "


def _silence_is_empty(filmed: FilmedTrial) -> bool:
    frames = filmed.frames[filmed.silence]
    return all(read_row(frame, row).isspace() for frame in frames for row in (INPUT, OUTPUT))


def _supervision_is_on_writing(filmed: FilmedTrial) -> bool:
    writing = [tick for tick, frame in enumerate(filmed.frames) if find_cursor(frame, OUTPUT) is not None]
    return list(filmed.targets) == writing and len(writing) == len(filmed.trial.problem.answer) + 1


def _nothing_is_shown_early(filmed: FilmedTrial) -> bool:
    for tick, frame in enumerate(filmed.frames):
        predicted = "".join(character for at, character in filmed.targets.items() if at < tick)
        if read_row(frame, OUTPUT).rstrip() != predicted[1 - SLOTS :]:
            return False
        if tick in filmed.targets and not read_row(frame, INPUT).isspace():
            return False
    return True


def _plant_wrong_answer(filmed: FilmedTrial) -> FilmedTrial:
    tick = min(filmed.targets)
    return replace(filmed, targets=filmed.targets | {tick: "2" if filmed.targets[tick] == "1" else "1"})


def _plant_character_in_silence(filmed: FilmedTrial) -> FilmedTrial:
    return filmed.with_character(filmed.silence[-1], INPUT, "7")


def _plant_target_in_silence(filmed: FilmedTrial) -> FilmedTrial:
    return replace(filmed, targets={tick - 1: character for tick, character in filmed.targets.items()})


def _plant_answer_early(filmed: FilmedTrial) -> FilmedTrial:
    tick = min(filmed.targets)
    return filmed.with_character(tick, OUTPUT, filmed.targets[tick])


_CHECKS: dict[str, tuple[Callable[[FilmedTrial], bool], Callable[[FilmedTrial], FilmedTrial]]] = {
    "answers are right": (_answer_is_right, _plant_wrong_answer),
    "both rows are empty in silence": (_silence_is_empty, _plant_character_in_silence),
    "every writing tick is supervised, and no other": (_supervision_is_on_writing, _plant_target_in_silence),
    "no character is shown before it is predicted": (_nothing_is_shown_early, _plant_answer_early),
}


@dataclass(frozen=True)
class CheckResult:
    check: str
    trials: int
    violations: int
    planted: int
    caught: int

    @property
    def passed(self) -> bool:
        return self.violations == 0 and self.caught == self.planted > 0


def run_self_checks(rounds: int = 50, seed: int = 0) -> list[CheckResult]:
    """A round is one trial for each criterion and split."""
    rng = Random(seed)
    trials = [draw_trial(rng, criterion, split) for criterion in CRITERIA for split in SPLITS * rounds]
    every_filmed = [record(trial) for trial in trials]
    with_silence = [filmed for filmed in every_filmed if filmed.silence]
    return [
        CheckResult(
            check=name,
            trials=len(every_filmed),
            violations=sum(not holds(filmed) for filmed in every_filmed),
            planted=len(with_silence),
            caught=sum(not holds(plant(filmed)) for filmed in with_silence),
        )
        for name, (holds, plant) in _CHECKS.items()
    ]
