"""What the general network does with the ticks that its gate shuts out."""

from dataclasses import replace

import pytest
import torch

from gramgap.flows import api
from gramgap.models.curriculum.network import Frames, build_network
from gramgap.models.curriculum.screen import Script
from gramgap.models.curriculum.stages import held_out_trials
from gramgap.models.curriculum.trainer import CurriculumTrainer

SETTINGS = api.configure_curriculum("tiny", {"network": "general", "stage_steps": [1] * 5})
TRIALS = held_out_trials("dev", 3)[3:]  # those that have a silence
SHUT, AJAR = -2.0, -0.5


def network_with(level_in_silence):
    network = build_network(SETTINGS.network, 0).eval()
    network.gate.levels.data[0] = level_in_silence
    return network


@torch.no_grad()
def answers(network, delay):
    script = Script.of([trial._replace(delay=delay) for trial in TRIALS])
    ticks, trials, _ = script.supervision()
    return network.watch(Frames(script.film()), network.initial_state(len(TRIALS))).logits[ticks, trials]


def test_the_length_of_a_silence_matters_only_while_the_gate_is_open():
    shut, ajar = network_with(SHUT), network_with(AJAR)
    assert torch.allclose(answers(shut, 1), answers(shut, 40), atol=1e-4)
    assert not torch.allclose(answers(ajar, 1), answers(ajar, 40), atol=1e-2)


@pytest.mark.parametrize("level", [SHUT, AJAR])
@torch.no_grad()
def test_a_film_gives_what_its_ticks_do_and_a_trial_what_it_does_alone(level):
    network, film = network_with(level), Frames(Script.of(TRIALS).film())
    at_once = network.watch(film, network.initial_state(len(TRIALS))).logits
    state = network.initial_state(len(TRIALS))
    for tick in range(len(film)):
        logits, state = network(film[tick], state)
        assert torch.allclose(logits, at_once[tick], atol=1e-4)
    alone = network.watch(film[:, -1:], network.initial_state(1)).logits
    assert torch.allclose(alone, at_once[:, -1:], atol=1e-4) and alone.any()


def test_emptying_the_frames_after_a_trial_s_end_changes_no_loss():
    emptied, whole = CurriculumTrainer(SETTINGS), CurriculumTrainer(SETTINGS)
    whole.network.skips_empty_frames = False
    for trainer in emptied, whole:
        trainer.step = 4  # so that the next is of stage 5, whose trials differ in length
    assert next(emptied.events()).loss == pytest.approx(next(whole.events()).loss, abs=1e-5)


@pytest.mark.parametrize(("given", "applied"), [(None, 0.3), (0.0, 0.0), (2.0, 2.0)])
def test_it_has_its_own_weight_decay_which_never_reopens_the_gate(given, applied):
    trainer = CurriculumTrainer(replace(SETTINGS, weight_decay=given))
    network = trainer.network
    network.gate.levels.data[:] = SHUT
    head = network.head.weight
    head.grad, network.gate.levels.grad = torch.zeros_like(head), torch.zeros(2)
    before = head.detach().clone()
    trainer._optimizer.update(1, 0.1)
    assert torch.allclose(head, before * (1 - 0.1 * applied))
    assert network.gate.levels.tolist() == [SHUT, SHUT]
