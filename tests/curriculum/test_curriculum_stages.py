"""Pass marks stay where they were put, and training never shows what a criterion holds out."""

from hashlib import sha256

import pytest

from gramgap.models.curriculum.problems import Calculation
from gramgap.models.curriculum.settings import CurriculumSettings
from gramgap.models.curriculum.stages import CRITERIA, HOLD_SYMBOL, MIXED, held_out_trials
from gramgap.models.curriculum.trainer import training_trials

SETTINGS = CurriculumSettings(stage_steps=(20, 20, 40, 200, 200))


def values_shown(trials):
    """Worked out from the trials alone, without the functions that split them."""
    calculations = [trial.problem for trial in trials if isinstance(trial.problem, Calculation)]
    copied = {int(trial.problem.prompt) for trial in trials if trial.problem.prompt.isdigit()}
    return {
        "renderings": {rendering for trial in trials for rendering in enumerate(trial.shifts)},
        "delays": {trial.delay for trial in trials},
        "numbers": copied | {number for problem in calculations for number in problem[:2]},
        "pairs": {frozenset(problem[:2]) for problem in calculations},
        "combinations": {problem.combination for problem in calculations},
    }


@pytest.fixture(scope="module")
def trained():
    return values_shown([t for step in range(1, SETTINGS.steps + 1) for t in training_trials(SETTINGS, step)])


@pytest.fixture(scope="module")
def held_out():
    trials = {split: held_out_trials(split, 2000) for split in ("dev", "test")}
    return lambda split, criterion: values_shown([t for t in trials[split] if t.criterion is criterion])


def test_pass_marks_and_test_trials_have_not_moved():
    assert [criterion.threshold for criterion in CRITERIA] == [0.95, 0.90, 0.90, 0.95, 0.80, 0.70]
    assert [criterion.aim for criterion in CRITERIA] == [0.999, 0.99, 0.99, 0.99, 0.99, 0.90]
    trials = [(trial.problem.prompt, *trial[2:]) for trial in held_out_trials("test", 2000)]
    assert sha256(repr(trials).encode()).hexdigest()[:16] == "1bfed511fdb27c32"


@pytest.mark.parametrize("criterion", CRITERIA, ids=lambda criterion: criterion.name)
def test_train_dev_and_test_share_no_held_out_value(criterion, trained, held_out):
    for kind in criterion.held_out:
        dev, test = held_out("dev", criterion)[kind], held_out("test", criterion)[kind]
        assert dev and test and trained[kind]
        assert not (dev & test or dev & trained[kind] or test & trained[kind])


def test_some_test_delays_are_longer_than_any_trained(trained, held_out):
    assert max(held_out("test", HOLD_SYMBOL)["delays"]) > max(trained["delays"])


def test_every_operation_has_test_combinations_held_out_in_both_orders(held_out):
    combinations = held_out("test", MIXED)["combinations"]
    assert {operation for _, _, operation in combinations} == set("+-*")
    assert combinations == {(right, left, operation) for left, right, operation in combinations}


def test_a_stage_replays_earlier_ones_and_shows_no_later_one():
    stages = [trial.criterion.stage for trial in training_trials(SETTINGS, step=41)]
    assert set(stages) == {1, 2, 3}
    assert stages.count(3) == 128 - 16
