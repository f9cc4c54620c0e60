"""The five stages: their pass marks and what they hold out.

All of it was fixed before any model was trained, and a test pins it. Five things can be held out:
renderings, delays, numbers, pairs and combinations. Each value of each belongs to one split. A
criterion's trials take what it holds out from the split asked for and everything else from `train`,
so no training trial of any stage shows a value that some criterion holds out.
"""

from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple
from zlib import crc32

from .glyphs import CHARACTERS, SHIFTS
from .problems import COMBINATIONS, Calculation, Combination, Copy, Problem, draw_calculation

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")
SLOTS = 8


@dataclass(frozen=True)
class Criterion:
    stage: int
    name: str
    held_out: tuple[str, ...]
    threshold: float
    aim: float


PERCEIVE = Criterion(1, "perceive one character", ("renderings",), threshold=0.95, aim=0.999)
HOLD_SYMBOL = Criterion(2, "hold one symbol", ("delays",), threshold=0.90, aim=0.99)
HOLD_NUMBER = Criterion(3, "hold three digits", ("numbers",), threshold=0.90, aim=0.99)
ONE_DIGIT = Criterion(4, "one-digit + - *", ("renderings", "delays"), threshold=0.95, aim=0.99)
THREE_DIGIT = Criterion(4, "three-digit + -", ("pairs",), threshold=0.80, aim=0.99)
MIXED = Criterion(5, "mixed lengths and operations", ("combinations",), threshold=0.70, aim=0.90)
CRITERIA = (PERCEIVE, HOLD_SYMBOL, HOLD_NUMBER, ONE_DIGIT, THREE_DIGIT, MIXED)

DELAYS: dict[Split, tuple[int, ...]] = {
    "train": (1, 2, 3, 5, 6, 8),
    "dev": (7, 10, 30),
    "test": (4, 12, 20, 40),
}

# A test combination is held out in both orders, so that its mirror image gives nothing away.
_HELD_OUT_COMBINATIONS: dict[Split, set[tuple[int, int, str]]] = {
    "dev": {(1, 3, "+"), (3, 2, "+"), (4, 1, "-"), (2, 4, "-"), (1, 4, "*"), (4, 2, "*")},
    "test": {
        *((2, 4, "+"), (4, 2, "+")),
        *((2, 3, "-"), (3, 2, "-")),
        *((1, 3, "*"), (3, 1, "*"), (2, 3, "*"), (3, 2, "*")),
    },
}


def combination_split(combination: Combination) -> Split:
    for split, held_out in _HELD_OUT_COMBINATIONS.items():
        if combination in held_out:
            return split
    return "train"


def rendering_split(slot: int, shift: int) -> Split:
    """Each slot keeps two of its nine shifts for test and one for dev."""
    turn = (shift + slot) % len(SHIFTS)
    return "test" if turn in (0, 4) else "dev" if turn == 7 else "train"


def number_split(number: int) -> Split:
    """Only three-digit numbers are held out."""
    return _by_checksum(str(number)) if 100 <= number <= 999 else "train"


def pair_split(left: int, right: int) -> Split:
    """Only pairs of three-digit numbers are held out: in both orders, under every operation."""
    smaller, larger = sorted((left, right))
    return _by_checksum(f"{smaller},{larger}") if smaller >= 100 and larger <= 999 else "train"


def _by_checksum(text: str) -> Split:
    tenth = crc32(text.encode()) % 10
    return "test" if tenth == 0 else "dev" if tenth == 1 else "train"


SLOT_SHIFTS = {
    split: [[s for s in range(len(SHIFTS)) if rendering_split(slot, s) == split] for slot in range(SLOTS)]
    for split in SPLITS
}
NUMBERS = {split: [n for n in range(100, 1000) if number_split(n) == split] for split in SPLITS}
MIXED_COMBINATIONS = {split: [c for c in COMBINATIONS if combination_split(c) == split] for split in SPLITS}


class Trial(NamedTuple):
    criterion: Criterion
    problem: Problem
    delay: int  # ticks of silence
    first_slot: int
    shifts: tuple[int, ...]  # for each slot, an index into SHIFTS


def draw_trial(rng: Random, criterion: Criterion, split: Split) -> Trial:
    def split_of(values: str) -> Split:
        return split if values in criterion.held_out else "train"

    return Trial(
        criterion,
        _draw_problem(rng, criterion, split),
        delay=0 if criterion is PERCEIVE else rng.choice(DELAYS[split_of("delays")]),
        first_slot=rng.randrange(SLOTS) if criterion.stage <= 2 else 0,
        shifts=tuple(map(rng.choice, SLOT_SHIFTS[split_of("renderings")])),
    )


def held_out_trials(split: Split, per_criterion: int) -> list[Trial]:
    """The same trials for every run and seed, so that runs can be compared trial by trial."""
    streams = [(criterion, Random(f"{split} {criterion.name}")) for criterion in CRITERIA]
    return [draw_trial(rng, criterion, split) for criterion, rng in streams for _ in range(per_criterion)]


def _draw_problem(rng: Random, criterion: Criterion, split: Split) -> Problem:
    if criterion is PERCEIVE:
        return Copy(rng.choice(CHARACTERS))
    if criterion is HOLD_SYMBOL:
        return Copy(rng.choice(CHARACTERS.strip()))
    if criterion is HOLD_NUMBER:
        return Copy(str(rng.choice(NUMBERS[split])))
    if criterion is ONE_DIGIT:
        return draw_calculation(rng, Combination(1, 1, rng.choice("+-*")))
    if criterion is THREE_DIGIT:
        return _draw_operands(rng, Combination(3, 3, rng.choice("+-")), pairs=split)
    return _draw_operands(rng, rng.choice(MIXED_COMBINATIONS[split]), pairs="train")


def _draw_operands(rng: Random, combination: Combination, pairs: Split) -> Calculation:
    while True:
        problem = draw_calculation(rng, combination)
        left, right, _ = problem
        if number_split(left) == number_split(right) == "train" and pair_split(left, right) == pairs:
            return problem
