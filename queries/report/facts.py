"""What a reader must know of a run: its caveats, settings, counts and storage."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from ...warehouse.catalog import Leaks
from ...warehouse.configs import dotted
from ...warehouse.outdated import has_old_probe, old_probe_notice
from ...warehouse.relations import probes_of
from ..database import Database
from ..leaks import leak_caveat
from ..wording import as_text
from .parts import Table, cell


def old_probe_notices(database: Database, asked_for: Sequence[str]) -> Iterator[str]:
    """A control is trained again with its run, so it needs no notice of its own."""
    old = {name: run for name, run in database.catalog.runs.items() if has_old_probe(run)}
    for name in [name for name in old if name in asked_for] or old:
        yield old_probe_notice(name, old[name])


def leak_notices(database: Database, asked_for: Sequence[str]) -> Iterator[str]:
    """One for each kind of caveat, of the first run that has it."""
    catalog = database.catalog
    first_with: dict[Leaks | None, str] = {
        catalog.leaks(catalog.runs[name]): name for name in reversed(asked_for)
    }
    return filter(None, (leak_caveat(name, leaks) for leaks, name in first_with.items()))


def state_notices(database: Database) -> Iterator[str]:
    for run, state, steps, error in database.frame(
        "select run, state, steps, error from stored_runs"
    ).iter_rows():
        if state == "failed":
            yield f"{run} failed, so only the loss curve that it left is shown, if any: {error}"
        elif state != "finished":
            yield f"{run} is {state}, not finished. This page shows it up to step {steps:,}."


def run_notices(database: Database, name: str) -> Iterator[str]:
    catalog = database.catalog
    run = catalog.runs[name]
    if run["study"] == "score":
        yield (
            f"r refers to the ingested corpus {catalog.records[name]['corpus']}, which need not be what "
            "this model was trained on."
        )
    if catalog.has_sequences_as_units(run):
        yield (
            "No document ids were given, so the bootstrap's unit is the sequence, and “documents” below "
            "are sequences. Neighbours in the corpus are resampled together where they are correlated."
        )
    if control := catalog.records[name].get("control"):
        if control not in catalog.runs:
            yield f"Its control, {control}, is not in the warehouse."
        elif catalog.order(catalog.runs[control]) != catalog.order(run):
            yield f"Its control, {control}, has r at another order. --order groups both by one."
    samples_of_steps = (
        "select count(distinct samples) from (select list(distinct sample order by sample) as samples "
        "from stored_scores where run = ? group by step, split)"
    )
    if len(probes_of(run)) > 2 and database.frame(samples_of_steps, [name]).item() > 2:
        yield "The probed targets change from step to step, so trajectories carry sampling noise."


def pairs(title: str, facts: Mapping[str, Any], caption: str = "", folded: bool = False) -> Table:
    rows = pl.DataFrame(
        {"what": list(facts), "value": [cell(value) for value in facts.values()]},
        schema={"what": pl.String, "value": pl.String},
    )
    return Table(title, rows, caption, folded=folded)


def ledger(database: Database, name: str) -> Table | None:
    catalog = database.catalog
    rows = database.frame("from ledger where run = ?", [name])
    if rows.is_empty():
        return None
    row = rows.row(0, named=True)
    corpus = catalog.get("corpora", catalog.runs[name]["corpus_id"])
    novel = row["val_novel_share"]
    facts = {
        "corpus": row["corpus"],
        "vocabulary": corpus["vocab_size"],
        **{
            split: f"{corpus['tokens'][split]:,} tokens in {corpus['documents'][split]:,} documents"
            for split in ("train", "val")
        },
        f"distinct contexts of order {row['n']}": row["distinct_contexts"],
        "context instances": row["instances"],
        "r: median, 99th percentile, largest": f"{row['r_p50']:,} / {row['r_p99']:,} / {row['r_max']:,}",
        "probed val contexts that train never held": None if novel is None else f"{novel:.1%}",
    }
    # Format 1 noted its copies as staying in the gaps.
    notes = [note for note in corpus["notes"] if not note.startswith("Train and val overlap")]
    return pairs("The counts", facts, " ".join(notes))


def settings(database: Database, name: str) -> Table:
    run = database.catalog.runs[name]
    kept = (
        "config",
        "runtime",
        "slowed_by",
        "code",
        "sources",
        "parameters",
        "version",
        "torch",
        "corpus_id",
        "tokenizer",
    )
    facts = {"fingerprint": run.id} | {fact: run[fact] for fact in kept if fact in run.manifest}
    return pairs(
        "Settings and fingerprints",
        {key.removeprefix("config."): as_text(value) for key, value in dotted(facts)},
        folded=True,
    )


def storage(database: Database, name: str) -> Table:
    files, sizes = Counter(), Counter()
    for file in database.catalog.runs[name]["files"].values():
        files[file["table"]] += 1
        sizes[file["table"]] += file["bytes"]
    rows = pl.DataFrame(
        {"stored": list(files), "files": list(files.values()), "MB": [size / 1e6 for size in sizes.values()]}
    )
    return Table(
        "Storage", rows, "Every figure here is SQL over these rows, so none needs retraining.", folded=True
    )


def occupancy(database: Database, name: str) -> Table | None:
    rows = database.frame(
        """
        select
            pathway as "table", sum(buckets)::bigint as buckets,
            coalesce(sum(buckets) filter (contexts > 0), 0) / sum(buckets) as share_in_use,
            1 - coalesce(sum(buckets) filter (contexts = 1), 0) / nullif(sum(buckets * contexts), 0)
                as share_of_contexts_colliding,
            max(contexts) as fullest
        from occupancy where run = ? group by pathway order by pathway
        """,
        [name],
    )
    caption = "Distinct train contexts in the buckets of each table's first hash. No gap is grouped by this."
    return Table("Hash-bucket occupancy", rows, caption, folded=True) if len(rows) else None
