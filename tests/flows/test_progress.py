"""Progress on stderr, with and without a terminal, and from another process."""

import os
import pty
import re
import subprocess
import sys
from contextlib import closing, suppress
from itertools import islice
from types import SimpleNamespace

import pytest
from support import wait_for

from gramgap.flows import api, progress
from gramgap.flows.progress import lines, stages
from gramgap.flows.progress.relay import Mirror, relayed

# It is stuck in one call until its stdin closes.
STUCK = """
import sys
from gramgap.flows import progress
with progress.shown(), progress.bar("work \\x1b[31m", 8) as update:
    update(2, "going well")
    sys.stdin.read()
"""


class Log(list):
    """Lines, on a clock that moves only when a test says so."""

    now = 0

    def passes(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.watcher.tick()


@pytest.fixture
def log(monkeypatch):
    log = Log()
    monkeypatch.delenv(lines.VARIABLE, raising=False)
    monkeypatch.setattr(lines, "time", SimpleNamespace(monotonic=lambda: log.now))
    monkeypatch.setattr(stages, "BRIEF_SECONDS", 0)
    monkeypatch.setattr(lines.Lines, "tick_seconds", 3600)
    with stages.watching(lines.Lines(log.append)) as log.watcher:
        yield log


def without_clocks(said):
    return [re.sub(r" (after|for) \d+:\d\d:\d\d", "", each) for each in said]


def test_a_pipe_gets_plain_flushed_lines_while_the_work_is_stuck():
    env = os.environ | {lines.VARIABLE: "0.1", "FORCE_COLOR": "1"}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK], env=env, **pipes) as process:
        said = list(islice((line for line in process.stderr if b"going well" in line), 2))
        process.stdin.close()
        said += process.stderr.readlines()
    assert re.fullmatch(rb"work \\x1b\[31m: 25% after 0:\d\d:\d\d, going well\n", said[1])
    assert b": done after " in said[-1] and not re.search(rb"[\x1b\r]", b"".join(said))


def test_a_terminal_gets_a_bar_and_no_lines():
    ours, theirs = pty.openpty()
    env = os.environ | {lines.VARIABLE: "0.1", "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [sys.executable, "-c", STUCK], env=env, stdin=subprocess.PIPE, stderr=theirs
    ) as process:
        os.close(theirs)
        screen = b""
        while b"going well" not in screen:
            screen += os.read(ours, 4096)
        process.stdin.close()
        with suppress(OSError):  # how Linux ends a terminal's output
            while more := os.read(ours, 4096):
                screen += more
    os.close(ours)
    assert b"25%" in screen and b"100%" in screen and b" after " not in screen


def test_quick_stages_make_neither_a_flood_nor_a_silence(log):
    for number in range(1, 31):
        with progress.bar(f"stage {number}"):
            log.passes(1)
    assert without_clocks(log) == [
        f"stage {number}: {state}" for number in (10, 20, 30) for state in ("running", "done")
    ]


def test_lines_thin_out_to_one_a_minute(log):
    with progress.bar("long", 10):
        log.passes(3600)
        log.clear()
        log.passes(600)
        assert without_clocks(log) == ["long: 0%"] * 10


def test_a_step_is_spoken_of_only_while_it_has_no_bar(log):
    with pytest.raises(ValueError), progress.outer_stage("sweep"), progress.outer_stage("plan"):
        log.passes(10)
        with progress.bar("count", 4) as update:
            update(1, "slowly")
            log.passes(10)
            raise ValueError
    assert without_clocks(log) == ["plan: running", "count: 25%, slowly", "count: failed, slowly"]


@pytest.mark.parametrize("text", ["soon", "0", "nan"])
def test_a_bad_pause_is_refused(monkeypatch, text):
    monkeypatch.setenv(lines.VARIABLE, text)
    with pytest.raises(api.GramgapError, match="seconds above 0"), progress.shown():
        pass


def test_a_curve_keeps_the_latest_losses_and_the_last_val_losses():
    stage = stages.Stage("train a")
    for step in range(1, 104):
        stage.update(step, losses=progress.Losses("a", step, 0.5, 1.0, None if step % 10 else 2.0))
    assert [each.step for each in stage.curve] == [40, 50, 60, 70, 80, 90, 100, 103]


def test_work_that_has_no_stage_is_not_silent(monkeypatch, capsys):
    monkeypatch.setenv(lines.VARIABLE, "0.1")
    with progress.shown():
        assert wait_for(lambda: capsys.readouterr().err).startswith("gramgap: running for ")


def test_a_mirror_follows_a_process_and_ends_what_it_left_open_when_it_died():
    messages, said, losses = [], [], progress.Losses("a", 3, 0.5, 1.0, None)
    with relayed(messages.append), progress.bar("train a", 4) as update:
        progress.note("Once.")
        update(3, "nearly", losses)
        wait_for(lambda: "nearly" in "".join(messages))
        before_death = messages.copy()
    with stages.watching(lines.Lines(said.append)) as watcher:
        with closing(Mirror()) as mirror:
            for message in before_death * 2:
                mirror.receive(message)
            (stage,) = watcher.running
            assert (stage.label, stage.share, stage.curve) == ("train a", 0.75, (losses,))
        assert stage.ending == "stopped" and not watcher.running and said == ["Once."]
