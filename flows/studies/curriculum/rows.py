"""Curriculum trials and their scores as rows."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ....models.curriculum.glyphs import decode
from ....models.curriculum.problems import Calculation
from ....models.curriculum.scoring import Answers
from ....models.curriculum.screen import Script, unpack
from ....models.curriculum.stages import Trial
from ....warehouse.rows import Columns
from ....warehouse.samples import store_trials
from ....warehouse.store import Artefact, Warehouse

FILMED = {True: 1, False: 2}  # for each criterion: right answers, and wrong ones


def trial_sample(warehouse: Warehouse, split: str, trials: list[Trial]) -> Artefact:
    rows = [_describe(number, trial) for number, trial in enumerate(trials)]
    script = Script.of(trials)
    tick, trial, character = script.supervision()
    targets = {
        "idx": np.arange(len(tick)),
        "doc": trial,
        "unit": trial,
        "pos": tick - script.writing_starts[trial],
        "visible": tick,
        "target": character,
    }
    return store_trials(warehouse, split, {key: [row[key] for row in rows] for key in rows[0]}, targets)


def _describe(number: int, trial: Trial) -> dict[str, object]:
    criterion, problem = trial.criterion, trial.problem
    worked = (*problem.combination, problem.carries) if isinstance(problem, Calculation) else [None] * 4
    return {
        "trial": number,
        "stage": criterion.stage,
        "criterion": criterion.name,
        "threshold": criterion.threshold,
        "aim": criterion.aim,
        "prompt": problem.prompt,
        "answer": problem.answer,
        "delay": trial.delay,
        **dict(zip(["left_digits", "right_digits", "operation", "carries"], worked, strict=True)),
    }


def score_rows(scores: Answers) -> dict[str, Columns]:
    losses = scores.losses[~np.isnan(scores.losses)]
    written = [_written(ids) for ids in scores.written]
    return {
        "scores": {"idx": np.arange(len(losses)), "loss": losses},
        "answers": {"trial": np.arange(len(written)), "written": written, "correct": scores.correct},
    }


def _written(ids: np.ndarray) -> str:
    return decode(ids).partition(" ")[0]


def film_rows(trials: list[Trial], scores: Answers) -> Iterator[Columns]:
    """The frames that the network saw in the first few trials that it got right and wrong."""
    taken: Counter[tuple[str, bool]] = Counter()
    for number, (trial, correct) in enumerate(zip(trials, scores.correct.tolist(), strict=True)):
        taken[trial.criterion.name, correct] += 1
        if taken[trial.criterion.name, correct] <= FILMED[correct]:
            script, written = Script.of([trial]), scores.written[number]
            phases = ["reading"] * len(trial.problem.prompt) + ["silence"] * trial.delay
            phases += ["writing"] * (len(_written(written)) + 1)
            frames = unpack(script.film(written[None], range(len(phases)))[:, 0])
            pixels = [np.packbits(frame).tobytes() for frame in frames]
            yield {"trial": number, "tick": np.arange(len(phases)), "phase": phases, "pixels": pixels}
