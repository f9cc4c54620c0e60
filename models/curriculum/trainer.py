"""One network, trained through the five stages in turn."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels.errors import GramgapError
from .network import Frames, Response, build_network
from .optimizer import Optimizer
from .scoring import Answers, score
from .screen import Script
from .settings import CurriculumSettings
from .stages import CRITERIA, Trial, draw_trial, held_out_trials

_WARMUP_STEPS = 30
_COOLDOWN_SHARE = 0.4
_INDECISION_PENALTY = 0.1


@dataclass(frozen=True)
class CurriculumEvent:
    step: int
    stage: int
    loss: float  # of the batch being trained on, which sees the right answers drawn back
    dev: Answers | None  # of the trainer's `dev_trials`, at the steps where they are scored
    seconds: float  # of training alone


def training_trials(settings: CurriculumSettings, step: int) -> list[Trial]:
    """A pure function of the settings and the step."""
    rng = Random(f"{settings.seed} {step}")
    stage = settings.stage_at(step)
    current = [criterion for criterion in CRITERIA if criterion.stage == stage]
    earlier = [criterion for criterion in CRITERIA if criterion.stage < stage] or current
    replayed = settings.replayed_trials
    criteria = rng.choices(earlier, k=replayed) + rng.choices(current, k=settings.batch_size - replayed)
    return [draw_trial(rng, criterion, "train") for criterion in criteria]


class CurriculumTrainer:
    """`chosen` is the network as it was at its best development score, at step `chosen_step`."""

    def __init__(self, settings: CurriculumSettings) -> None:
        self.settings = settings
        self.dev_trials = held_out_trials("dev", settings.dev_trials)
        self.network = build_network(settings.network, settings.seed)
        self.chosen = build_network(settings.network, settings.seed)
        self.step = self.chosen_step = 0
        self._chosen_merit = (-math.inf, -math.inf)
        network = self.network
        decay = network.weight_decay if settings.weight_decay is None else settings.weight_decay
        self._optimizer = Optimizer(
            network.parameters(), settings.optimizer, decay, network.undecayed_parameters()
        )
        self._modules = nn.ModuleDict(
            {"network": self.network, "chosen": self.chosen, "optimizer": self._optimizer}
        )

    def events(self) -> Iterator[CurriculumEvent]:
        settings = self.settings
        while self.step < settings.steps:
            began = time.perf_counter()
            loss = self._learn(self.step + 1)
            seconds = time.perf_counter() - began
            self.step += 1
            due = self.step % settings.dev_every == 0 or self.step in settings.stage_ends
            dev = self._score_dev() if due else None
            yield CurriculumEvent(self.step, settings.stage_at(self.step), loss, dev, seconds)

    def catch_up(self) -> Iterator[CurriculumEvent]:
        """It never runs ahead of its events."""
        return iter(())

    def state(self) -> dict[str, Tensor]:
        return {
            **{name: tensor.clone() for name, tensor in self._modules.state_dict().items()},
            "steps": torch.tensor([self.step, self.chosen_step]),
            "chosen_merit": torch.tensor(self._chosen_merit, dtype=torch.float64),
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        self._modules.load_state_dict({name: state[name] for name in self._modules.state_dict()})
        self.step, self.chosen_step = state["steps"].tolist()
        self._chosen_merit = tuple(state["chosen_merit"].tolist())

    def _learn(self, step: int) -> float:
        script = Script.of(training_trials(self.settings, step))
        film = script.film()
        if self.network.skips_empty_frames:
            film[np.arange(len(film))[:, None] >= script.ends] = 0
        with torch.random.fork_rng(devices=[]):  # so that dropout is the same in a resumed run
            torch.default_generator.manual_seed(Random(f"noise {self.settings.seed} {step}").getrandbits(63))
            state = self.network.train().initial_state(self.settings.batch_size)
            response = Response(*self.network.watch(Frames(film), state))
        ticks, trials, characters = (torch.from_numpy(array).long() for array in script.supervision())
        loss = F.cross_entropy(response.logits[ticks, trials], characters)

        # In stage 1 the gate is still shut, and a penalty would keep it so.
        penalty = _INDECISION_PENALTY if self.settings.stage_at(step) > 1 else 0.0
        self.network.zero_grad()
        (loss + penalty * response.indecision).backward()
        if not (loss + nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)).isfinite():
            raise GramgapError(f"Training diverged at step {step}. Lower learning_rate and start a new run.")
        self._optimizer.update(step, self._learning_rate(step))
        return loss.item()

    def _learning_rate(self, step: int) -> float:
        steps = self.settings.steps
        warmup = step / _WARMUP_STEPS
        cooldown = (steps + 1 - step) / (_COOLDOWN_SHARE * steps)
        return self.settings.learning_rate * min(warmup, 1, cooldown)

    def _score_dev(self) -> Answers:
        scores = score(self.network, self.dev_trials)
        merit = (float(scores.correct.mean()), -float(np.nanmean(scores.losses)))
        if merit > self._chosen_merit:
            self._chosen_merit, self.chosen_step = merit, self.step
            self.chosen.load_state_dict(self.network.state_dict())
        return scores
