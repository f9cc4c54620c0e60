"""SIGKILL at seeded points. GRAMGAP_KILL_POINTS sets how many."""

import json
import multiprocessing
import os
import random
import shutil

import killing
import pytest
from support import ROOT

POINTS = int(os.environ.get("GRAMGAP_KILL_POINTS", 7))
PHASES = list(killing.PHASES)


def in_a_process(*arguments, **options):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["killing"])
    process = context.Process(target=killing.perform, args=arguments, kwargs=options)
    process.start()
    return process


def finish(process):
    process.join()
    return process.exitcode


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """For each phase: the warehouse before it, what it took, and what is visible after it."""
    folder, phases = tmp_path_factory.mktemp("kills"), {}
    killing.write_input(folder)
    (root := folder / "whole").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
        for phase in PHASES:
            before = shutil.copytree(root, folder / f"before-{phase}")
            assert finish(in_a_process(phase, root)) == 0
            phases[phase] = before, json.loads((folder / "took.json").read_text()), killing.visible(root)
    return phases


@pytest.mark.parametrize("point", range(POINTS))
def test_a_kill_shows_nothing_partial_and_the_same_command_ends_the_same(undisturbed, point):
    phase, rng = PHASES[point % len(PHASES)], random.Random(point)
    before, (seconds, operations), whole = undisturbed[phase]
    root = before.parent / f"point-{point}"
    share = rng.random()
    while True:  # a faster process may finish before its time comes, and is then tried with an earlier one
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(before, root)
        when = (
            {"after_seconds": share * seconds}
            if point % 3 == 2
            else {"after_operations": 1 + int(share * operations)}
        )
        if (code := finish(in_a_process(phase, root, **when))) != 0:
            break
        share *= 0.7
    assert code == -9
    left = killing.visible(root)
    assert all(whole.get(key) == rows for key, rows in left.items())
    assert finish(in_a_process(phase, root)) == 0
    assert killing.visible(root) == whole
    shutil.rmtree(root)


def test_two_commands_at_once_do_the_work_once(undisturbed):
    before, _, whole = undisturbed["train"]
    root = shutil.copytree(before, before.parent / "twice")
    assert [finish(process) for process in [in_a_process("train", root) for _ in range(2)]] == [0, 0]
    assert killing.visible(root) == whole and len(list((root / "runs").iterdir())) == 1
