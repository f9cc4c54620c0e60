"""Fixed batches of a Trainer's datasets, the same for every seed and any number of ranks."""

from collections.abc import Callable, Sized
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from ....kernels.errors import GramgapError, require
from ....models.seeding import drawing_from


def check_examples(dataset: Any, split: str) -> None:
    """Reading a stream could take examples that training is to get."""
    require(dataset is not None, f"The Trainer has no {split} examples to probe. Give them as {split}=.")
    require(
        not isinstance(dataset, dict),
        f"The Trainer has several {split} datasets. Give one of them as {split}=.",
    )
    if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
        raise GramgapError(
            f"A probe cannot be drawn from a stream. Give a list of some of its examples as {split}=."
        )
    require(len(dataset) > 0, f"There are no {split} examples to probe.")


def probe_batches(
    dataset: Any, collate: Callable[[list[Any]], Any], examples: int, batch: int, rank: int, ranks: int
) -> list[Any]:
    """This rank's. All have as many, since a sharded model's ranks must run it together."""
    chosen = np.random.default_rng(0).choice(len(dataset), min(examples, len(dataset)), replace=False)
    groups = np.split(np.sort(chosen), range(batch, len(chosen), batch))
    batches = []
    for turn in range(0, len(groups), ranks):
        number = (turn + rank) % len(groups)  # the Recorder counts a repeat once
        with drawing_from(number):
            batches.append(collate([dataset[index] for index in groups[number].tolist()]))
    return batches
