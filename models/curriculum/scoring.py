"""Free-running trials: the network sees only what it has written itself."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch

from .glyphs import BLANK
from .network import Frames, Network
from .screen import MAX_WRITING, Script
from .stages import Trial

_TRIALS_AT_ONCE = 1000


@dataclass(frozen=True)
class Answers:
    """One row a trial, one column a writing tick."""

    written: np.ndarray  # character ids; whatever follows the first blank is not part of the answer
    losses: np.ndarray  # of the right character, in nats; NaN after the answer's closing blank
    correct: np.ndarray  # (trial,): the whole answer and its closing blank


def score(network: Network, trials: list[Trial], *, wipe_in_silence: bool = False) -> Answers:
    network.eval()
    # A batch lasts as long as its longest trial, and trials of one criterion are of like lengths.
    alike = [list(group) for _, group in groupby(trials, lambda trial: trial.criterion)]
    batches = [
        group[at : at + _TRIALS_AT_ONCE] for group in alike for at in range(0, len(group), _TRIALS_AT_ONCE)
    ]
    parts = [_run_freely(network, Script.of(batch), wipe_in_silence) for batch in batches]
    return Answers(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


@torch.no_grad()
def _run_freely(network: Network, script: Script, wipe: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    written, asked = np.zeros_like(script.answers), script.answer_mask()
    has_finished = np.zeros(len(written), bool)  # has written a blank
    losses = np.zeros(written.shape, np.float32)
    state = network.initial_state(len(written))
    for tick in range(script.writing_starts.max() + MAX_WRITING):
        logits, state = network(Frames(script.film(written, range(tick, tick + 1))[0]), state)
        if wipe:
            silent = torch.from_numpy(np.flatnonzero(script.silent(tick)))
            state = tuple(part.index_fill(0, silent, 0) for part in state)

        indices = tick - script.writing_starts
        (trials,) = np.nonzero((indices >= 0) & (indices < MAX_WRITING))
        at = trials, indices[trials]
        log_probabilities = logits.float().log_softmax(-1).numpy()
        written[at] = log_probabilities[trials].argmax(-1)
        losses[at] = -log_probabilities[trials, script.answers[at]]
        has_finished[trials] |= written[at] == BLANK
        if has_finished.all() and tick + 1 >= script.ticks:
            break

    return written, np.where(asked, losses, np.nan), (written == script.answers).all(1, where=asked)
