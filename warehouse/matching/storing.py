"""Each probed target's `match` and `repeat`, and how much of its document is copied, once a sample."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...kernels.matching import repeats
from ..corpus import Corpus
from ..files import fingerprint
from ..jobs import HERE, Jobs
from ..layout import MATCHES, matches_id
from ..rows import write_rows
from ..samples import in_batches
from ..store import Artefact, Warehouse
from ..vocabulary import token_sizes
from .estimate import estimate_leaks
from .passages import Passages
from .probes import UNKNOWN, Probe
from .searching import Longest, longest_runs

MOST_TARGETS = 1 << 21  # of the samples that share a pass


def store_matches(
    warehouse: Warehouse, corpus: Corpus, samples: Sequence[Artefact], jobs: Jobs = HERE
) -> None:
    """Of those samples that have none yet, in as few passes over train as will do."""

    def unmatched() -> list[Artefact]:
        distinct = {sample.id: sample for sample in samples}.values()
        return [sample for sample in distinct if not warehouse.has("matches", matches_id(sample.id))]

    if not (missing := unmatched()):
        return
    sizes, val_leaks = token_sizes(warehouse, corpus), cache(lambda: estimate_leaks(corpus, jobs).leaked > 0)
    with warehouse.lock(f"matching-{fingerprint(sorted(sample.id for sample in missing))}"):
        for batch in in_batches(unmatched(), MOST_TARGETS):
            probes = [Probe.of(corpus, sample) for sample in batch]
            for probe, ours, documents in zip(probes, *_search(corpus, probes, jobs), strict=True):
                write = partial(_write, probe, ours, documents, sizes, val_leaks)
                warehouse.build("matches", matches_id(probe.sample.id), write, [probe.sample])


def _search(corpus: Corpus, probes: Sequence[Probe], jobs: Jobs) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The longest runs of each probe's own passages, and of its documents'."""
    wanted = [(probe, probe.passages) for probe in probes]
    wanted += [(probe, probe.documents.passages) for probe in probes]
    found: dict[int, np.ndarray] = {}
    for by_document in True, False:
        ours = {at: each for at, each in enumerate(wanted) if _knows_documents(*each) == by_document}
        if not ours:
            continue
        text, start = np.concatenate([passages.text for _, passages in ours.values()]), 0
        longest: Longest = longest_runs(corpus, text, by_document, jobs)
        for at, (probe, passages) in ours.items():
            # Train text finds itself at full length, so what else it finds is the runner-up.
            lengths = longest.elsewhere if probe.is_train_text else longest.anywhere
            found[at], start = lengths[start : start + len(passages.text) + 1], start + len(passages.text)
    ordered = [found[at] for at in range(len(wanted))]
    return ordered[: len(probes)], ordered[len(probes) :]


def _knows_documents(probe: Probe, passages: Passages) -> bool:
    """Where they are unknown, a train target leaves out only its own place. To val it makes no difference."""
    return passages is not probe.passages or probe.sample["unit"] == "document" or not probe.is_train_text


def _write(
    probe: Probe,
    longest: np.ndarray,
    of_documents: np.ndarray,
    sizes: np.ndarray | None,
    val_leaks: Callable[[], bool],
    folder: Path,
) -> dict[str, Any]:
    """Where val leaks, scraps that are too short to judge are left out. If most are, they hide its leaks."""
    passages, documents, too_short = probe.passages, probe.documents, probe.too_short
    may_leak, is_most = bool(too_short.any()) and val_leaks(), 2 * int(too_short.sum()) > len(too_short)
    shares = np.append(documents.shares(of_documents), 0)[np.searchsorted(documents.docs, probe.docs)]
    columns = {
        "idx": probe.idx,
        "match": passages.match(longest),
        "repeat": repeats(passages.tokens, probe.firsts, passages.places),
        "copied": passages.copied(longest),
        "part": np.ma.array(probe.parts, mask=too_short & (may_leak and not is_most)),
        "copied_share": np.ma.array(shares, mask=probe.docs == UNKNOWN),
    }
    if sizes is not None:
        is_text = passages.places < passages.ceilings
        columns["bytes"] = sizes.take(passages.tokens[passages.places], mode="clip") * is_text
    by_idx = np.argsort(probe.idx, kind="stable")
    write_rows(folder / MATCHES, "matches", [{name: column[by_idx] for name, column in columns.items()}])
    return {"sample": probe.sample.id, "hides_leaks": may_leak and is_most and not probe.is_train_text}
