"""The sequences that a run trains on, and the fixed samples that it is probed and traced on."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..kernels.arithmetic import divide_up
from ..kernels.errors import require
from .sequences import BlockRows, Sequences, TokenStream, Trainable, Windows
from .settings import Settings

FEWEST_DOCUMENTS = 256  # a probe of long documents takes a part of this many, rather than all of a few
FEWEST_FOR_SEARCH = 20
MOST_WINDOWS = 3  # that a probe takes, for each that `probe.sequences` asks for

Weight = Callable[[TokenStream, np.ndarray], np.ndarray]  # (stream, places) -> chance of keeping each


@dataclass(frozen=True)
class Dataset:
    training: Trainable
    train_probe: Sequences
    val_probe: Sequences
    val_trace: Sequences | None  # scored after every step, on the positions that training scores


def sample_documents(
    stream: TokenStream, starts: np.ndarray, length: int, rows: int, seed: list[int]
) -> Windows:
    """Documents that hold about `rows` windows' worth of targets, each where training would find it."""
    budget, fewest = rows * length, min(FEWEST_DOCUMENTS, rows)
    while True:
        probe = Windows(stream, length, sample_spans(starts, budget, fewest, seed))
        if len(probe) <= MOST_WINDOWS * rows:
            return probe
        budget = budget * 3 // 4  # a short document still takes a whole window to score


def sample_others(probe: Windows, starts: np.ndarray, rows: int, seed: list[int]) -> Windows:
    """About as many targets, from documents of which `probe` holds no part."""
    taken = np.searchsorted(starts, probe.spans[:, 0], side="right") - 1
    others = np.setdiff1d(np.flatnonzero(np.diff(starts)), taken)
    require(
        len(others) >= FEWEST_FOR_SEARCH,
        f"A search needs {FEWEST_FOR_SEARCH} val documents that the probe leaves alone, and there are "
        f"{len(others)}. Lower probe.sequences, or bring more val text.",
    )
    budget = int(np.diff(probe.spans).sum())
    spans = sample_spans(starts, budget, min(FEWEST_DOCUMENTS, rows), seed, among=others)
    return Windows(probe.stream, probe.length, spans)


def sample_windows(stream: TokenStream, length: int, rows: int, seed: list[int]) -> Windows:
    """Whole windows, for a trace, whose cost at every step must be `rows` and no more."""
    windows = divide_up(len(stream.tokens), length)
    firsts = np.sort(np.random.default_rng(seed).choice(windows, min(rows, windows), replace=False)) * length
    return Windows(
        stream, length, np.stack([firsts, np.minimum(firsts + length, len(stream.tokens))], axis=1)
    )


def sample_spans(
    starts: np.ndarray, budget: int, fewest: int, seed: list[int], among: np.ndarray | None = None
) -> np.ndarray:
    """Documents drawn evenly from the whole split, until they hold `budget` tokens and number `fewest`."""
    rng = np.random.default_rng(seed)
    drawn = rng.permutation(np.flatnonzero(np.diff(starts)) if among is None else among)
    sizes = starts[drawn + 1] - starts[drawn]
    enough = max(int(np.searchsorted(np.cumsum(sizes), budget)) + 1, fewest)
    drawn = np.sort(drawn[:enough])
    first, sizes = starts[drawn], starts[drawn + 1] - starts[drawn]
    if sizes.sum() > 2 * budget:  # the same share of each, so that every target is still equally likely
        kept = np.ceil(sizes * (budget / sizes.sum())).astype(np.int64)
        skipped = rng.integers(0, sizes)
        wrapped = np.maximum(skipped + kept - sizes, 0)  # a part that runs off the end goes on at the start
        first = np.stack([first, first + skipped], axis=1).ravel()
        sizes = np.stack([wrapped, kept - wrapped], axis=1).ravel()
    return np.stack([first, first + sizes], axis=1)[sizes > 0]


def text_dataset(
    settings: Settings, train: TokenStream, val: TokenStream, starts: dict[str, np.ndarray]
) -> Dataset:
    length, probe, seed = settings.model.length, settings.probe, settings.data.seed
    traced_rows = probe.trace_batches * settings.train.batch
    val_probe = sample_documents(val, starts["val"], length, probe.sequences, [seed, 1])
    if probe.for_search:
        val_probe = sample_others(val_probe, starts["val"], probe.sequences, [seed, 3])
    return Dataset(
        Windows.whole(train, length),
        sample_documents(train, starts["train"], length, probe.sequences, [seed, 0]),
        val_probe,
        sample_windows(val, length, traced_rows, [seed, 2]) if probe.trace else None,
    )


def occurrences(stream: TokenStream, order: int) -> np.ndarray:
    """Running total, by document, of the targets that have a whole context. It starts at 0."""
    return np.concatenate([[0], np.cumsum(np.maximum(np.diff(stream.borders) - order, 0))])


def draw_occurrences(
    stream: TokenStream, order: int, count: int, seed: list[int], weight: Weight | None
) -> np.ndarray:
    """Places in random order. Unweighted draws never repeat a place, so there may be fewer than `count`."""
    rng, totals = np.random.default_rng(seed), occurrences(stream, order)

    def places(ranks: np.ndarray) -> np.ndarray:
        document = np.searchsorted(totals, ranks, side="right") - 1
        return stream.borders[document] + order + ranks - totals[document]

    if weight is None:
        return places(rng.choice(totals[-1], min(count, totals[-1]), replace=False))
    kept: list[np.ndarray] = []
    while sum(map(len, kept)) < count:
        offered = places(rng.integers(0, totals[-1], max(count, 1 << 16)))
        kept.append(offered[rng.random(len(offered)) < weight(stream, offered)])
    return np.concatenate(kept)[:count]


def block_dataset(
    settings: Settings, train: TokenStream, val: TokenStream, count: int, weight: Weight | None
) -> Dataset:
    order, length, probe, seed = settings.order, settings.model.length, settings.probe, settings.data.seed
    val = train if settings.blocks.val == "resampled" else val
    require(
        occurrences(val, order)[-1] > 0,
        f"No val document is longer than {order} tokens, so it has no blocks.",
    )
    score_all = settings.blocks.loss == "all"
    per_row = length // (order + 2)

    def blocks(stream: TokenStream, count: int, purpose: int, score_all: bool) -> BlockRows:
        drawn = draw_occurrences(stream, order, count, [seed, purpose], weight)
        return BlockRows(stream, length, order, drawn, score_all)

    training = blocks(train, count, 0, score_all)
    return Dataset(
        training,
        replace(training, occurrences=training.occurrences[: probe.sequences * per_row], score_all=False),
        blocks(val, probe.sequences * per_row, 1, False),
        blocks(val, probe.trace_batches * settings.train.batch * per_row, 2, score_all)
        if probe.trace
        else None,
    )
