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
from .probes import UNKNOWN, ProbedText
from .searching import COPIES, Aim, longest_runs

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
    sizes = token_sizes(warehouse, corpus)
    val_leaks = cache(lambda: estimate_leaks(corpus, jobs).leaked > 0)
    with warehouse.lock(f"matching-{fingerprint(sorted(sample.id for sample in missing))}"):
        for unit in "document", "sequence":
            for batch in in_batches([each for each in unmatched() if each["unit"] == unit], MOST_TARGETS):
                probes = [ProbedText.of(corpus, sample) for sample in batch]
                aim = Aim(unit == "document")
                ours = _search(corpus, probes, [each.passages.text for each in probes], aim, jobs)
                around = _search(
                    corpus, probes, [each.documents.passages.text for each in probes], COPIES, jobs
                )
                for probe, longest, of_documents in zip(probes, ours, around, strict=True):
                    write = partial(_write, probe, longest, of_documents, sizes, val_leaks)
                    warehouse.build("matches", matches_id(probe.sample.id), write, [probe.sample])


def _search(
    corpus: Corpus, probes: Sequence[ProbedText], texts: Sequence[np.ndarray], aim: Aim, jobs: Jobs
) -> list[np.ndarray]:
    """The longest runs of a text for each probe, from one search for them all."""
    longest = longest_runs(corpus, np.concatenate(texts), aim, jobs)
    start = 0
    found = []
    for probe, text in zip(probes, texts, strict=True):
        # Train text finds itself at full length, so what else it finds is the runner-up.
        lengths = longest.elsewhere if probe.is_train_text else longest.anywhere
        found.append(lengths[start : start + len(text) + 1])
        start += len(text)
    return found


def _write(
    probe: ProbedText,
    longest: np.ndarray,
    of_documents: np.ndarray,
    sizes: np.ndarray | None,
    val_leaks: Callable[[], bool],
    folder: Path,
) -> dict[str, Any]:
    """Where val leaks, scraps that are too short to judge are left out. If most are, they hide its leaks."""
    passages, documents, too_short = probe.passages, probe.documents, probe.too_short
    may_leak = bool(too_short.any()) and val_leaks()
    is_most = 2 * int(too_short.sum()) > len(too_short)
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
