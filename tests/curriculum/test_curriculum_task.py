"""The font, the problems, the screen and the self-checks."""

from random import Random

import numpy as np
import pytest

from gramgap.kernels.errors import GramgapError
from gramgap.models.curriculum import checks
from gramgap.models.curriculum.checks import find_cursor, read_row, record, run_self_checks
from gramgap.models.curriculum.glyphs import GLYPHS, SHIFTED_CURSORS, SHIFTED_GLYPHS, encode, glyph_distances
from gramgap.models.curriculum.problems import Calculation, Combination, draw_calculation
from gramgap.models.curriculum.screen import INPUT, MAX_WRITING, OUTPUT, Script, unpack
from gramgap.models.curriculum.stages import MIXED, Trial


def trial_of(left, right, operation, delay=2):
    return Trial(MIXED, Calculation(left, right, operation), delay, first_slot=0, shifts=tuple(range(8)))


def rows(frames):
    return [(read_row(frame, INPUT).rstrip(), read_row(frame, OUTPUT).rstrip()) for frame in frames]


def test_glyphs_are_at_least_nine_pixels_apart():
    distances = glyph_distances()
    assert len(distances) == 15 * 14 // 2
    assert min(distances) >= 9


def test_a_shift_only_moves_a_glyph():
    for glyph, shifted in zip(GLYPHS[1:], SHIFTED_GLYPHS[1:], strict=True):
        moves = [np.unique(np.argwhere(each) - np.argwhere(glyph), axis=0).tolist() for each in shifted]
        assert moves == [[[down, right]] for down in (-1, 0, 1) for right in (-1, 0, 1)]
    assert not (SHIFTED_GLYPHS.any(axis=(0, 1)) & SHIFTED_CURSORS.any(axis=0)).any()


@pytest.mark.parametrize(
    ("problem", "answer", "carries"),
    [
        (Calculation(12, 34, "+"), "46", 0),
        (Calculation(1, 9999, "+"), "10000", 4),
        (Calculation(1000, 999, "-"), "1", 3),
        (Calculation(18, 52, "-"), "-34", 1),
        (Calculation(7, 7, "-"), "0", 0),
        (Calculation(12, 13, "*"), "156", 0),
        (Calculation(9999, 9999, "*"), "99980001", 7),
    ],
)
def test_answers_and_carries(problem, answer, carries):
    assert (problem.answer, problem.carries) == (answer, carries)


@pytest.mark.parametrize("operation", "+-*")
@pytest.mark.parametrize("carries", [0, 1, 2])
def test_carries_can_be_chosen(operation, carries):
    combination, rng = Combination(3, 3, operation), Random(0)
    drawn = [draw_calculation(rng, combination, carries) for _ in range(5)]
    assert {(problem.combination, problem.carries) for problem in drawn} == {(combination, carries)}


def test_impossible_problems_are_refused():
    with pytest.raises(GramgapError, match="fewer carries"):
        draw_calculation(Random(0), Combination(1, 1, "+"), carries=2)
    with pytest.raises(GramgapError, match="1 to 4 digits"):
        draw_calculation(Random(0), Combination(5, 1, "+"))


def test_a_trial_is_read_then_silent_then_written():
    recording = record(trial_of(3, 15, "-"))
    reading = [(text, "") for text in ("3", "3-", "3-1", "3-15", "3-15=")]
    writing = [("", text) for text in ("", "-", "-1", "-12")]
    assert recording.frames.shape == (11, 2, 32, 128)
    assert rows(recording.frames) == [*reading, ("", ""), ("", ""), *writing]
    assert recording.targets == {7: "-", 8: "1", 9: "2", 10: " "}
    assert [find_cursor(frame, INPUT) for frame in recording.frames[:6]] == [0, 1, 2, 3, 4, None]
    assert [find_cursor(frame, OUTPUT) for frame in recording.frames[6:]] == [None, 0, 1, 2, 3]
    assert not recording.frames[5:7].any()
    assert not recording.frames[:, 0, 16:].any()


def test_long_rows_scroll():
    shown = rows(record(trial_of(9876, 5432, "*", delay=0)).frames)
    assert [top for top, _ in shown[7:10]] == ["9876*543", "876*5432", "76*5432="]
    assert [bottom for _, bottom in shown[-2:]] == ["5364643", "3646432"]


def test_the_output_row_shows_what_was_written_not_the_answer():
    film = Script.of([trial_of(20, 22, "+")]).film(encode(["97"], MAX_WRITING))
    assert rows(unpack(film[-1])) == [("", "97")]


def test_the_cursor_is_no_leak_but_one_stray_pixel_is():
    frame = record(trial_of(1, 1, "+", delay=0)).frames[4]
    assert frame.any() and rows([frame]) == [("", "")]
    frame[0, 8, 24] = True
    assert rows([frame]) == [(" ?", "")]


def test_self_checks_pass_and_catch_every_planted_fault():
    results = run_self_checks(rounds=5)
    assert [(result.violations, result.planted, result.caught) for result in results] == [(0, 75, 75)] * 4


def test_self_checks_fail_on_a_screen_that_is_not_cleared(monkeypatch):
    class Uncleared(Script):
        def film(self):
            frames = super().film()
            frames[self.silence_starts[0] :, :, INPUT] = frames[self.silence_starts[0] - 1, :, INPUT]
            return frames

    monkeypatch.setattr(checks, "Script", Uncleared)
    assert [result.passed for result in run_self_checks(rounds=1)] == [True, False, True, False]
