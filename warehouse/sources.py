"""What a query may read: for each table, the files that manifests list and the facts about each file."""

import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial

from ..kernels.errors import GramgapError
from ..kernels.limits import MAX_ORDER
from .catalog import Catalog, Row, Use, Widening
from .configs import split_seeds
from .differences import less_seeds
from .layout import (
    FREQUENCIES,
    MATCHES,
    OWN_TOKENS,
    SCORES,
    SUMS,
    TARGETS,
    TOKENIZER,
    TRIALS,
    VOCABULARY,
    frequencies_id,
    matches_id,
    vocabulary_id,
)
from .outdated import has_old_probe
from .relations import BUDGETS, retrains_of, rivals_named, with_controls, with_related
from .schemas import ADDED_IN_FORMAT_2, SCHEMAS
from .store import Artefact
from .sums import SUMS_OF, stored_sums


def _strings(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "string")


JSON_FACTS = ("config", "runtime", "retrains", "axes")
RUN_FACTS = {
    **_strings("run study corpus control state error id corpus_id version code variant leaks"),
    "stated_seed": "string",
    "rivals": "string[]",
    **dict.fromkeys(JSON_FACTS, "string"),
    **dict.fromkeys(
        ["n", "seed", "steps", "bytes", "vocab_size", "parameters", "active_parameters"], "int64"
    ),
    **dict.fromkeys(["flops", "seconds"], "double"),
    **dict.fromkeys(["old_probe", "traces_val"], "bool"),
}
CONTROL_FACTS = _strings("run control control_variant") | {"confounds": "string[]"}
RIVAL_FACTS = _strings("run rival other") | {"confounds": "string[]"}
SAMPLE = {"sample": "int32"}
PLACED = SAMPLE | {"text_hash": "int64"}
POOLED = SAMPLE | {"pool": "int32"}
SCORED = SAMPLE | _strings("run split")
AUDITED = SCORED | _strings("pathway mode")
COUNTED = _strings("corpus corpus_id") | {"n": "int32"}
CONTEXT_COLUMNS = {"context": "int32[]", "r": "int64"}
DOCUMENT_COLUMNS = {"doc": "int64", "length": "int64", "source": "string", "continues": "bool"}


@dataclass(frozen=True)
class TableSource:
    """`rows` give the `facts`. With `columns`, each row has a `path` too, to a file of those columns.

    A row's `layout` pairs each column that its file lacks with the SQL that stands in for it.
    """

    facts: dict[str, str]
    rows: Callable[[], Iterator[Row]]
    columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Sources:
    catalog: Catalog
    numbers: dict[Hashable, int] = field(default_factory=dict)  # what the views join on

    def by_name(self) -> dict[str, TableSource]:
        """`stored_` tables hold just the runs in view. Paired views read wider ones, by other names."""
        stored = self._stored()
        sources = {f"stored_{table}": source for table, source in stored.items()}
        for prefix, widen in ("controlled", with_controls), ("related", with_related):
            for table in stored:
                rows = partial(self._wider_rows, widen, table)
                sources[f"{prefix}_{table}"] = TableSource(stored[table].facts, rows, stored[table].columns)
        return sources

    def _stored(self) -> dict[str, TableSource]:
        stored = {
            "runs": TableSource(RUN_FACTS, self._run_facts),
            "controls": TableSource(CONTROL_FACTS, self._control_facts),
            "rivals": TableSource(RIVAL_FACTS, self._rival_facts),
            "baselines": TableSource(SCORED, self._baseline_files, SCHEMAS["scores"]),
            "audits": TableSource(AUDITED, partial(self._audit_files, "scores"), SCHEMAS["scores"]),
            "audit_answers": TableSource(AUDITED, partial(self._audit_files, "answers"), SCHEMAS["answers"]),
            "samples": TableSource(SAMPLE | _strings("id corpus_id split origin unit"), self._sample_facts),
            "targets": TableSource(PLACED, partial(self._target_files, False), SCHEMAS["targets"]),
            "traced_targets": TableSource(PLACED, partial(self._target_files, True), SCHEMAS["targets"]),
            "trials": TableSource(SAMPLE, self._trial_files, SCHEMAS["trials"]),
            "frequencies": TableSource(SAMPLE, partial(self._frequency_files, False), SCHEMAS["frequencies"]),
            "traced_frequencies": TableSource(
                SAMPLE, partial(self._frequency_files, True), SCHEMAS["frequencies"]
            ),
            "matches": TableSource(POOLED, self._match_files, SCHEMAS["matches"]),
            "corpora": TableSource(_strings("corpus") | {"has_text": "bool"}, self._corpus_facts),
            "vocabularies": TableSource(_strings("corpus"), self._vocabulary_files, SCHEMAS["vocabulary"]),
            "documents": TableSource(
                _strings("corpus corpus_id split"), self._document_files, DOCUMENT_COLUMNS
            ),
            "contexts": TableSource(COUNTED, partial(self._count_files, False), CONTEXT_COLUMNS),
            "continuations": TableSource(
                COUNTED, partial(self._count_files, True), CONTEXT_COLUMNS | {"target": "int32"}
            ),
        }
        for table in "scores", "trace", "guesses", "answers", "films":
            stored[table] = TableSource(SCORED, partial(self._run_files, table), SCHEMAS[table])
        for table in "steps", "injections", "occupancy", "readouts":
            stored[table] = TableSource(_strings("run"), partial(self._run_files, table), SCHEMAS[table])
        for table, sums in SUMS_OF.items():
            stored[sums] = TableSource(_strings("run"), partial(self._sum_files, table), SCHEMAS[sums])
            unsummed = partial(self._unsummed_files, table)
            stored[f"unsummed_{table}"] = TableSource(SCORED, unsummed, SCHEMAS[table])
        return stored

    def _wider_rows(self, widen: Widening, table: str) -> Iterator[Row]:
        return Sources(self.catalog.widened(widen), self.numbers)._stored()[table].rows()

    def _number(self, thing: Use | tuple[str, ...]) -> int:
        return self.numbers.setdefault(thing, len(self.numbers))

    # Runs

    def _run_facts(self) -> Iterator[Row]:
        """A damaged run is listed as such. Any query of its rows fails."""
        catalog = self.catalog
        for name in catalog.warehouse.name_list("runs") if catalog.scope is None else catalog.records:
            try:
                yield self._facts_of(name)
            except GramgapError as error:
                yield {"run": name, "state": "damaged", "error": str(error)}

    def _facts_of(self, name: str) -> Row:
        catalog = self.catalog
        record = catalog.warehouse.record("runs", name)
        run = catalog.get("runs", record["id"])
        facts = run.manifest | record | {"retrains": retrains_of(run, record)}
        return facts | {
            "run": name,
            "state": catalog.state(run),
            "n": catalog.order(run),
            "variant": catalog.variant(name, run),
            "stated_seed": json.dumps(split_seeds(run["config"])[1]),
            "rivals": list(rivals_named(record)),
            "leaks": catalog.leaks(run),
            "old_probe": has_old_probe(run),
            "traces_val": run["study"] == "frequency" and run["config"]["probe"]["trace"],
            "steps": max((file["step"] for file in run["files"].values()), default=0),
            "bytes": sum(file["bytes"] for file in run["files"].values()),
            **{fact: json.dumps(facts[fact]) for fact in JSON_FACTS if facts.get(fact) is not None},
        }

    def _control_facts(self) -> Iterator[Row]:
        for name in self.catalog.runs:
            if control := self.catalog.control(name):
                yield {
                    "run": name,
                    "control": control[0],
                    "control_variant": self.catalog.variant(*control),
                    "confounds": self.catalog.differences(name).confounds,
                }

    def _rival_facts(self) -> Iterator[Row]:
        """A rival of equal budget is meant to differ from the run, so only its corpus can confound it."""
        catalog = self.catalog
        for name, run in catalog.runs.items():
            if control := catalog.control(name):
                confounds = less_seeds(run, catalog.differences(name).confounds)
                for kind in ("control", "counts") if catalog.baseline(name) else ("control",):
                    yield {"run": name, "rival": kind, "other": control[0], "confounds": confounds}
            for kind in BUDGETS:
                if rival := catalog.rival(name, kind):
                    is_alike = rival[1].manifest.get("corpus_id") == run.manifest.get("corpus_id")
                    yield {
                        "run": name,
                        "rival": kind,
                        "other": rival[0],
                        "confounds": [] if is_alike else ["corpus"],
                    }

    def _run_files(self, table: str) -> Iterator[Row]:
        for name, run, file, entry in self.catalog.entries():
            if entry["table"] == table:
                yield {"path": run.path(file), "run": name, **self._scored(run, entry.get("sample"))}

    def _sum_files(self, table: str) -> Iterator[Row]:
        for name, run in self.catalog.runs.items():
            if sums := stored_sums(self.catalog, run, table):
                yield {"path": sums.path(SUMS), "run": name}

    def _unsummed_files(self, table: str) -> Iterator[Row]:
        summed = {row["run"] for row in self._sum_files(table)}
        return (row for row in self._run_files(table) if row["run"] not in summed)

    def _baseline_files(self) -> Iterator[Row]:
        """Each run's count baseline, under the run's own name."""
        for name, run in self.catalog.runs.items():
            for losses in self.catalog.baseline(name):
                yield {"path": losses.path(SCORES), "run": name, **self._scored(run, losses["sample"])}

    def _audit_files(self, table: str) -> Iterator[Row]:
        for name, run, audit in self.catalog.audits:
            if (file := f"{table}.parquet") in audit["files"]:
                condition = {"pathway": audit["pathway"], "mode": audit["mode"]}
                yield {
                    "path": audit.path(file),
                    "run": name,
                    **condition,
                    **self._scored(run, audit["sample"]),
                }

    def _scored(self, run: Artefact, sample: str | None) -> Row:
        if sample is None:
            return {}
        return {
            "sample": self._number(self.catalog.use(run, sample)),
            "split": self.catalog.get("samples", sample)["split"],
        }

    # Samples

    def _sample_facts(self) -> Iterator[Row]:
        for use in self.catalog.uses(False) | self.catalog.uses(True):
            facts = self.catalog.get("samples", use.sample).manifest
            yield {**facts, "sample": self._number(use), "id": use.sample, "corpus_id": facts.get("corpus")}

    def _target_files(self, traced: bool) -> Iterator[Row]:
        for use in self.catalog.uses(traced):
            sample = self.catalog.get("samples", use.sample)
            lacks = ADDED_IN_FORMAT_2["targets"] if sample.format == 1 else ()
            yield {
                "path": sample.path(TARGETS),
                "sample": self._number(use),
                "text_hash": self._text_hash(sample),
                "layout": tuple((column, f"null::{SCHEMAS['targets'][column]}") for column in lacks),
            }

    def _text_hash(self, sample: Artefact) -> int:
        """Of the tokens that its places index. Corpora that share a split share its targets."""
        digest, origin = sample.id, sample.manifest.get("origin")
        if origin == "own":
            digest = sample["files"][OWN_TOKENS]["sha256"]
        elif origin in ("train", "val"):
            digest = self.catalog.get("corpora", sample["corpus"])["files"][f"{origin}.tokens"]["sha256"]
        return int(digest[:15], 16)

    def _trial_files(self) -> Iterator[Row]:
        for use in self.catalog.uses(False):
            if TRIALS in (sample := self.catalog.get("samples", use.sample))["files"]:
                yield {"path": sample.path(TRIALS), "sample": self._number(use)}

    def _frequency_files(self, traced: bool) -> Iterator[Row]:
        for use, name in self.catalog.uses(traced).items():
            if use.order is None:
                continue
            if not (found := self.catalog.find("frequencies", frequencies_id(use.sample, use.order))):
                raise GramgapError(
                    f"{name} has no r at order {use.order}. "
                    f"Run `gramgap reanalyze {name} --order {use.order}`."
                )
            yield {"path": found.path(FREQUENCIES), "sample": self._number(use)}

    def _match_files(self) -> Iterator[Row]:
        for use in self.catalog.uses(False):
            if found := self.catalog.find("matches", matches_id(use.sample)):
                numbers = {"sample": self._number(use), "pool": self._number(use.pool)}
                yield {"path": found.path(MATCHES), **numbers}

    # Corpora

    def _corpus_facts(self) -> Iterator[Row]:
        """Of all that have a name, since a run's budgeted corpus decodes as the whole one does."""
        for name, id in (self.catalog.of(None).corpora | self.catalog.corpora).items():
            yield {
                "corpus": name,
                "id": id,
                "has_text": TOKENIZER in self.catalog.get("corpora", id)["files"],
            }

    def _vocabulary_files(self) -> Iterator[Row]:
        for corpus in self._corpus_facts():
            if found := self.catalog.find("vocabularies", vocabulary_id(corpus["id"])):
                yield {"path": found.path(VOCABULARY), "corpus": corpus["corpus"]}

    def _document_files(self) -> Iterator[Row]:
        for name, id in self.catalog.corpora.items():
            for split in "train", "val":
                path = self.catalog.get("corpora", id).path(f"{split}.parquet")
                yield {"path": path, "corpus": name, "corpus_id": id, "split": split}

    def _count_files(self, with_target: bool) -> Iterator[Row]:
        catalog = self.catalog
        orders = (
            range(1, MAX_ORDER + 1) if catalog.scope is None else {*map(catalog.order, catalog.runs.values())}
        )
        forward = (
            counts for counts in catalog.warehouse.all("counts") if not counts.manifest.get("backward")
        )
        for counts in forward:
            if counts["with_target"] == with_target and (order := counts["order"]) in orders:
                context = f"[{', '.join(counts['columns'][:order])}]"
                facts = {"corpus_id": counts["corpus"], "n": order, "layout": (("context", context),)}
                for name, id in catalog.corpora.items():
                    if id == counts["corpus"]:
                        yield from (
                            {"path": counts.path(file), "corpus": name, **facts}
                            for file in counts["partitions"]
                        )
