"""The networks, free-running scores and the trainer."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import safetensors.torch
import torch

from gramgap.flows import api
from gramgap.kernels.errors import GramgapError
from gramgap.models.curriculum.checks import read_row
from gramgap.models.curriculum.glyphs import CHARACTERS, decode
from gramgap.models.curriculum.network import Frames, Network, build_network
from gramgap.models.curriculum.problems import Copy
from gramgap.models.curriculum.retina import distinct_patches
from gramgap.models.curriculum.scoring import score
from gramgap.models.curriculum.screen import OUTPUT, Script, unpack
from gramgap.models.curriculum.settings import CurriculumSettings
from gramgap.models.curriculum.stages import HOLD_NUMBER, Trial, held_out_trials
from gramgap.models.curriculum.trainer import CurriculumTrainer
from gramgap.models.designs import built_in

BRIEF = CurriculumSettings(stage_steps=(8, 8, 8, 8, 12), batch_size=8, dev_every=100, dev_trials=1)


def part(name):
    return api.configure_curriculum(changes={"network": name}).network


def test_distinct_patches_lose_no_pixel():
    rng = np.random.default_rng(0)
    frames = np.concatenate([rng.integers(0, 2, (40, 2, 32, 8), np.uint16)] * 2)
    frames[::3] = 0
    patches, which = distinct_patches(frames)
    slots = frames.reshape(-1, 2, 2, 16, 8).transpose(0, 2, 4, 1, 3).reshape(-1, 16, 32)
    assert np.array_equal(patches[which], slots)
    assert len(patches) == len(np.unique(slots.reshape(-1, 32), axis=0))


@pytest.mark.parametrize("name", built_in("networks"))
@torch.no_grad()
def test_a_whole_film_gives_what_one_frame_a_tick_does(name):
    network, film = build_network(part(name), seed=0), Frames(Script.of(held_out_trials("dev", 2)).film())
    for weight in network.parameters():
        weight += 0.1 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    state = network.initial_state(len(film[0]))
    for tick, expected in enumerate(network.watch(film, state).logits):
        logits, state = network(film[tick], state)
        torch.testing.assert_close(logits, expected, atol=1e-3, rtol=1e-3)


class Counter(Network):
    """Writes 1 on an empty output row, and after that one more than the last digit it sees, up to 3."""

    def initial_state(self, trials):
        return ()

    def forward(self, frames, state):
        last = [read_row(frame, OUTPUT).strip()[-1:] for frame in unpack(frames.packed)]
        ids = [CHARACTERS.index({"": "1", "1": "2", "2": "3"}.get(character, " ")) for character in last]
        return torch.eye(len(CHARACTERS))[ids], state


def test_scoring_is_free_running_and_whole_answer():
    trials = [Trial(HOLD_NUMBER, Copy(text), 2, 0, (4,) * 8) for text in ("123", "12", "1234", "223")]
    scores = score(Counter(), trials)
    assert [decode(ids).strip() for ids in scores.written] == ["123"] * 4
    assert scores.correct.tolist() == [True, False, False, False]
    right = np.log(np.e + 14) - 1
    np.testing.assert_allclose(scores.losses[1, :4], [right, right, right + 1, np.nan], rtol=1e-6)


def test_early_stages_are_learned_and_live_in_the_state():
    settings = CurriculumSettings(stage_steps=(120, 30, 150, 100, 100), batch_size=32, dev_trials=1)
    trainer = CurriculumTrainer(settings)
    for _ in islice(trainer.events(), settings.stage_ends[2]):
        pass
    trials = held_out_trials("dev", 100)[:300]
    intact, wiped = (score(trainer.network, trials, wipe_in_silence=wipe) for wipe in (False, True))
    assert intact.correct.reshape(3, 100).mean(1).min() >= 0.9
    assert np.array_equal(wiped.correct[:100], intact.correct[:100])  # stage 1 has no silence
    assert len(np.unique(wiped.written[100:, 0])) == 1
    assert wiped.correct[100:].mean() < 0.1


@pytest.mark.parametrize("name", built_in("networks"))
def test_a_resumed_run_is_bit_identical(name):
    settings = replace(BRIEF, network=part(name))
    whole, resumed = CurriculumTrainer(settings), CurriculumTrainer(settings)
    events = whole.events()
    for _ in islice(events, 23):  # past the optimiser's first change of basis
        pass
    resumed.restore(safetensors.torch.load(safetensors.torch.save(whole.state())))
    for expected, event in zip(list(events), resumed.events(), strict=True):
        assert (event.step, event.loss) == (expected.step, expected.loss)
        assert (event.dev and event.dev.losses.tobytes()) == (expected.dev and expected.dev.losses.tobytes())
    torch.testing.assert_close(resumed.state(), whole.state(), atol=0, rtol=0)


def test_scoring_changes_nothing_in_training():
    seldom, often = (CurriculumTrainer(replace(BRIEF, dev_every=every)) for every in (100, 3))
    assert [e.loss for e in islice(seldom.events(), 7)] == [e.loss for e in islice(often.events(), 7)]


def test_the_chosen_network_is_the_best_on_dev():
    trainer, dev = CurriculumTrainer(replace(BRIEF, network=part("lstm"))), {}
    for event in trainer.events():
        dev |= {event.step: event.dev} if event.dev else {}
        if event.step == BRIEF.steps - 1:  # from here on it writes only "=", so the last is not the best
            trainer.network.head[-1].bias.data[-1] = 50
    best = max(dev, key=lambda step: (dev[step].correct.sum(), -np.nanmean(dev[step].losses)))
    assert trainer.chosen_step == best != trainer.step
    np.testing.assert_array_equal(score(trainer.chosen, trainer.dev_trials).losses, dev[best].losses)


def test_divergence_is_an_error():
    with pytest.raises(GramgapError, match="Lower learning_rate"):
        list(CurriculumTrainer(replace(BRIEF, learning_rate=1e20)).events())


@pytest.mark.parametrize(
    "change",
    [{"weight_decay": -1}, {"stage_steps": (1, 2)}, {"replay": 1.0}, {"replay": 1e-4}, {"batch_size": 0}],
)
def test_bad_settings_are_refused_by_name(change):
    with pytest.raises(GramgapError, match=f"{next(iter(change))} cannot be"):
        CurriculumSettings(**change)
