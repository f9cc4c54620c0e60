"""Trials as films: reading, silence and writing, one frame a tick.

A frame is 2 x 32 x 128 bits. Channel 0 holds the input row, on top. Channel 1 holds the output row,
below it, and the cursor. Frames travel packed, one uint16 for each line of a slot, with the leftmost
pixel in the lowest bit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...kernels.compiled import kernel
from .glyphs import SHIFTED_CURSORS, SHIFTED_GLYPHS, SLOT, encode
from .problems import MAX_ANSWER, MAX_PROMPT
from .stages import SLOTS, Trial

INPUT, OUTPUT = 0, 1  # both a row of the screen and the channel that holds its characters
MAX_WRITING = MAX_ANSWER + 1


def pack(pixels: np.ndarray) -> np.ndarray:
    return np.packbits(pixels, axis=-1, bitorder="little").view("<u2")


def unpack(lines: np.ndarray) -> np.ndarray:
    return np.unpackbits(np.ascontiguousarray(lines).view(np.uint8), axis=-1, bitorder="little").view(bool)


_SPRITES = pack(np.concatenate([SHIFTED_GLYPHS, SHIFTED_CURSORS[None]]))[..., 0]  # (sprite, shift, y)
_CURSOR = -1
_CURSOR_COLUMNS = np.bitwise_or.reduce(_SPRITES[_CURSOR], axis=None)


def cursor_at_start_of_output(frames: np.ndarray) -> np.ndarray:
    """Read off the pixels of (..., 2, 32, SLOTS) frames. It is so at the first writing tick only."""
    return (frames[..., OUTPUT, SLOT + SLOT // 2, 0] & _CURSOR_COLUMNS) != 0


@dataclass(frozen=True)
class Script:
    """A batch of trials as arrays, one row a trial. All start at tick 0."""

    prompts: np.ndarray  # (trial, MAX_PROMPT) character ids
    answers: np.ndarray  # (trial, MAX_WRITING)
    first_slots: np.ndarray
    shifts: np.ndarray  # (trial, SLOTS)
    silence_starts: np.ndarray
    writing_starts: np.ndarray
    writing_lengths: np.ndarray  # the answer and its closing blank

    @classmethod
    def of(cls, trials: list[Trial]) -> Self:
        prompts = [trial.problem.prompt for trial in trials]
        answers = [trial.problem.answer for trial in trials]
        reading_lengths = np.array([len(prompt) for prompt in prompts])
        return cls(
            prompts=encode(prompts, MAX_PROMPT),
            answers=encode(answers, MAX_WRITING),
            first_slots=np.array([trial.first_slot for trial in trials]),
            shifts=np.array([trial.shifts for trial in trials]),
            silence_starts=reading_lengths,
            writing_starts=reading_lengths + np.array([trial.delay for trial in trials]),
            writing_lengths=np.array([len(answer) + 1 for answer in answers]),
        )

    @property
    def ends(self) -> np.ndarray:
        """Each trial's length, in ticks."""
        return self.writing_starts + self.writing_lengths

    @property
    def ticks(self) -> int:
        return int(self.ends.max())

    def silent(self, tick: int) -> np.ndarray:
        return (self.silence_starts <= tick) & (tick < self.writing_starts)

    def answer_mask(self) -> np.ndarray:
        """(trial, MAX_WRITING): true up to and including the closing blank."""
        return np.arange(MAX_WRITING) < self.writing_lengths[:, None]

    def supervision(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tick, the trial and the right character of every target."""
        trial, index = self.answer_mask().nonzero()
        return self.writing_starts[trial] + index, trial, self.answers[trial, index]

    def film(self, written: np.ndarray | None = None, ticks: range | None = None) -> np.ndarray:
        """Packed frames, (tick, trial, 2, 32, SLOTS). The output row shows `written`, else the answers."""
        ticks = range(self.ticks) if ticks is None else ticks
        frames = np.zeros((len(ticks), len(self.prompts), 2, 2 * SLOT, SLOTS), np.uint16)
        texts = (self.prompts, self.answers if written is None else written)
        starts = (self.silence_starts, self.writing_starts)
        _draw(frames, ticks.start, texts, starts, self.first_slots, self.shifts, _SPRITES)
        return frames


@kernel()
def _draw(
    frames: np.ndarray,
    first_tick: int,
    texts: tuple[np.ndarray, np.ndarray],
    starts: tuple[np.ndarray, np.ndarray],
    first_slots: np.ndarray,
    shifts: np.ndarray,
    sprites: np.ndarray,
) -> None:
    (prompts, written), (silence_starts, writing_starts) = texts, starts
    for offset in range(frames.shape[0]):
        tick = first_tick + offset
        for trial in range(frames.shape[1]):
            frame, index = frames[offset, trial], tick - writing_starts[trial]
            if tick < silence_starts[trial]:
                shown = prompts[trial, : tick + 1]
                _draw_row(frame, INPUT, shown, first_slots[trial] + tick, shifts[trial], sprites)
            elif 0 <= index < MAX_WRITING:
                _draw_row(frame, OUTPUT, written[trial, :index], index, shifts[trial], sprites)


@kernel()
def _draw_row(
    frame: np.ndarray, row: int, text: np.ndarray, cursor: int, shifts: np.ndarray, sprites: np.ndarray
) -> None:
    """The cursor marks the newest character when reading, and the empty slot after it when writing."""
    cursor = min(cursor, SLOTS - 1)  # past the last slot, the row scrolls
    end = cursor + 1 if row == INPUT else cursor
    for back in range(1, min(len(text), end) + 1):
        slot = end - back
        for y in range(SLOT):
            frame[row, row * SLOT + y, slot] = sprites[text[-back], shifts[slot], y]
    for y in range(SLOT):
        frame[OUTPUT, row * SLOT + y, cursor] |= sprites[_CURSOR, shifts[cursor], y]
