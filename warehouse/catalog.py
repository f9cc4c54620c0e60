"""What a query may read: for each table, the files that manifests list and the facts about each file."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ..kernels.errors import GramgapError
from ..kernels.limits import MAX_ORDER
from .files import fingerprint
from .outdated import has_old_probe
from .relations import Differences, differences, recorded_variants, retrains_of, with_controls, with_retrains
from .schemas import ADDED_IN_FORMAT_2, SCHEMAS
from .store import Artefact, Kind, Warehouse

TARGETS, FREQUENCIES, TRIALS = "targets.parquet", "frequencies.parquet", "trials.parquet"
OWN_TOKENS = "tokens.npy"

Row = dict[str, Any]


def _strings(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "string")


JSON_FACTS = ("config", "runtime", "retrains", "axes")
RUN_FACTS = {
    **_strings("run study corpus control state error id corpus_id version code variant"),
    **dict.fromkeys(JSON_FACTS, "string"),
    **dict.fromkeys(["n", "seed", "steps", "bytes", "vocab_size", "parameters"], "int64"),
    **dict.fromkeys(["old_probe", "traces_val"], "bool"),
}
CONTROL_FACTS = _strings("run control control_variant") | {"confounds": "string[]"}
SAMPLE = {"sample": "int32"}
PLACED = SAMPLE | {"text_hash": "int64"}
SCORED = SAMPLE | _strings("run split")
AUDITED = SCORED | _strings("pathway mode")
COUNTED = _strings("corpus corpus_id") | {"n": "int32"}
CONTEXT_COLUMNS = {"context": "int32[]", "r": "int64"}
DOCUMENT_COLUMNS = {"doc": "int64", "length": "int64", "source": "string", "continues": "bool"}


def frequencies_id(sample: str, order: int) -> str:
    return fingerprint(sample, order)


def writer_lock(run: str, tag: str = "") -> str:
    return f"writer-{run}{tag}"


@dataclass(frozen=True)
class Source:
    """`rows` give the `facts`. With `columns`, each row has a `path` too, to a file of those columns.

    A row's `layout` pairs each column that its file lacks with the SQL that stands in for it.
    """

    facts: dict[str, str]
    rows: Callable[[], Iterator[Row]]
    columns: dict[str, str] = field(default_factory=dict)


class Catalog:
    """One consistent look at a warehouse: each manifest is read once, and only if a query needs it."""

    def __init__(
        self, warehouse: Warehouse, runs: Sequence[str] | None = None, order: int | None = None
    ) -> None:
        self.warehouse, self._scope, self._order = warehouse, runs, order
        self._artefacts: dict[tuple[str, str], Artefact] = {}
        self._numbers: dict[tuple[str, int | None], int] = {}
        if runs is not None:
            _ = self.records  # a mistyped name is an error whatever the query

    def get(self, kind: Kind, id: str) -> Artefact:
        if (kind, id) not in self._artefacts:
            self._artefacts[kind, id] = self.warehouse.get(kind, id)
        return self._artefacts[kind, id]

    @cached_property
    def records(self) -> dict[str, Row]:
        if self._scope is None:
            return self.warehouse.names("runs")
        return {name: self.warehouse.record("runs", name) for name in self._scope}

    @cached_property
    def runs(self) -> dict[str, Artefact]:
        return {name: self.get("runs", record["id"]) for name, record in self.records.items()}

    def sources(self) -> dict[str, Source]:
        """`stored_` tables hold just the runs in view. Paired views read wider ones, by other names."""
        stored = {
            "runs": Source(RUN_FACTS, self._run_facts),
            "controls": Source(CONTROL_FACTS, self._control_facts),
            "audits": Source(AUDITED, partial(self._audit_files, "scores"), SCHEMAS["scores"]),
            "audit_answers": Source(AUDITED, partial(self._audit_files, "answers"), SCHEMAS["answers"]),
            "samples": Source(SAMPLE | _strings("id corpus_id split origin unit"), self._sample_facts),
            "targets": Source(PLACED, partial(self._target_files, False), SCHEMAS["targets"]),
            "traced_targets": Source(PLACED, partial(self._target_files, True), SCHEMAS["targets"]),
            "trials": Source(SAMPLE, self._trial_files, SCHEMAS["trials"]),
            "frequencies": Source(SAMPLE, partial(self._frequency_files, False), SCHEMAS["frequencies"]),
            "traced_frequencies": Source(
                SAMPLE, partial(self._frequency_files, True), SCHEMAS["frequencies"]
            ),
            "documents": Source(_strings("corpus corpus_id split"), self._document_files, DOCUMENT_COLUMNS),
            "contexts": Source(COUNTED, partial(self._count_files, False), CONTEXT_COLUMNS),
            "continuations": Source(
                COUNTED, partial(self._count_files, True), CONTEXT_COLUMNS | {"target": "int32"}
            ),
        }
        for table in "scores", "trace", "answers", "films":
            stored[table] = Source(SCORED, partial(self._run_files, table), SCHEMAS[table])
        for table in "steps", "injections", "occupancy":
            stored[table] = Source(_strings("run"), partial(self._run_files, table), SCHEMAS[table])

        sources = {f"stored_{table}": source for table, source in stored.items()}
        for prefix, widen in ("controlled", with_controls), ("retrained", with_retrains):
            for table in "runs", "scores", "targets", "frequencies":
                rows = partial(self._wider_rows, widen, table)
                sources[f"{prefix}_{table}"] = Source(stored[table].facts, rows, stored[table].columns)
        return sources

    def _wider_rows(
        self, widen: Callable[[Warehouse, Sequence[str]], list[str]], table: str
    ) -> Iterator[Row]:
        scope = None if self._scope is None else widen(self.warehouse, self._scope)
        wider = Catalog(self.warehouse, scope, self._order)
        wider._artefacts, wider._numbers = self._artefacts, self._numbers  # the same look, and the same joins
        return wider.sources()[f"stored_{table}"].rows()

    # Runs

    def state(self, run: Artefact) -> str:
        """A run that says it is running, but whose writers are gone, was interrupted."""
        locks = (writer_lock(run.id, tag) for tag in run.manifest.get("ranks", [""]))
        if run["state"] == "running" and not any(map(self.warehouse.is_locked, locks)):
            return "interrupted"
        return run["state"]

    def order(self, run: Artefact) -> int | None:
        """The order of the contexts that its targets are grouped by; None for a run with no corpus."""
        return run.manifest.get("order") and (self._order or run["order"])

    def variant(self, name: str, run: Artefact) -> str | None:
        """What it has in common with the runs that differ from it only in their seed."""
        return (
            self._recorded_variants.get(name) if run["study"] == "recorded" else run.manifest.get("variant")
        )

    @cached_property
    def _recorded_variants(self) -> dict[str, str]:
        return recorded_variants(self.warehouse)

    def control(self, name: str) -> tuple[str, Artefact] | None:
        """If the run names one that is in the warehouse."""
        control = self.records[name].get("control")
        if not (control and self.warehouse.has_name("runs", control)):
            return None
        return control, self.get("runs", self.warehouse.record("runs", control)["id"])

    def differences(self, name: str) -> Differences:
        control = self.control(name)
        return (
            differences(self.runs[name], self.records[name], control[1]) if control else Differences([], [])
        )

    def _run_facts(self) -> Iterator[Row]:
        """A damaged run is listed as such. Any query of its rows fails."""
        for name in self.warehouse.name_list("runs") if self._scope is None else self.records:
            try:
                yield self._facts_of(name)
            except GramgapError as error:
                yield {"run": name, "state": "damaged", "error": str(error)}

    def _facts_of(self, name: str) -> Row:
        record = self.warehouse.record("runs", name)
        run = self.get("runs", record["id"])
        facts = run.manifest | record | {"retrains": retrains_of(run, record)}
        return facts | {
            "run": name,
            "state": self.state(run),
            "n": self.order(run),
            "variant": self.variant(name, run),
            "old_probe": has_old_probe(run),
            "traces_val": run["study"] == "frequency" and run["config"]["probe"]["trace"],
            "steps": max((file["step"] for file in run["files"].values()), default=0),
            "bytes": sum(file["bytes"] for file in run["files"].values()),
            **{fact: json.dumps(facts[fact]) for fact in JSON_FACTS if facts.get(fact) is not None},
        }

    def _control_facts(self) -> Iterator[Row]:
        for name in self.runs:
            if control := self.control(name):
                yield {
                    "run": name,
                    "control": control[0],
                    "control_variant": self.variant(*control),
                    "confounds": self.differences(name).confounds,
                }

    def _entries(self) -> Iterator[tuple[str, Artefact, str, Row]]:
        for name, run in self.runs.items():
            for file, entry in run["files"].items():
                if run["state"] != "failed" or entry["table"] == "steps":  # a failed run keeps only its curve
                    yield name, run, file, entry

    def _run_files(self, table: str) -> Iterator[Row]:
        for name, run, file, entry in self._entries():
            if entry["table"] == table:
                yield {"path": run.path(file), "run": name, **self._scored(run, entry.get("sample"))}

    @cached_property
    def audits(self) -> list[tuple[str, Artefact, Artefact]]:
        """An audit that was made again on a later format's probe takes the place of the first."""
        latest = {}
        for audit in sorted(self.warehouse.all("audits"), key=lambda audit: audit.format):
            baseline_of = audit["sample"] if audit["mode"] == "normal" else None
            latest[audit["run"], audit["step"], audit["pathway"], audit["mode"], baseline_of] = audit
        return [
            (name, run, audit)
            for name, run in self.runs.items()
            for audit in latest.values()
            if audit["run"] == run.id
        ]

    def _audit_files(self, table: str) -> Iterator[Row]:
        for name, run, audit in self.audits:
            if (file := f"{table}.parquet") in audit["files"]:
                condition = {"pathway": audit["pathway"], "mode": audit["mode"]}
                yield {
                    "path": audit.path(file),
                    "run": name,
                    **condition,
                    **self._scored(run, audit["sample"]),
                }

    # Samples

    def used(self, traced: bool) -> dict[tuple[str, int | None], str]:
        """Each (sample, order) of the traces, or else of probes and audits, with a run that uses it."""
        used = {
            (entry["sample"], self.order(run)): name
            for name, run, _, entry in self._entries()
            if entry.get("sample") and (entry["table"] == "trace") == traced
        }
        audits = [] if traced else self.audits
        return used | {(audit["sample"], self.order(run)): name for name, run, audit in audits}

    def _number(self, sample: str, order: int | None) -> int:
        """What the views join on."""
        return self._numbers.setdefault((sample, order), len(self._numbers))

    def _scored(self, run: Artefact, sample: str | None) -> Row:
        if sample is None:
            return {}
        return {
            "sample": self._number(sample, self.order(run)),
            "split": self.get("samples", sample)["split"],
        }

    def _sample_facts(self) -> Iterator[Row]:
        for id, order in self.used(False) | self.used(True):
            facts = self.get("samples", id).manifest
            yield {**facts, "sample": self._number(id, order), "id": id, "corpus_id": facts.get("corpus")}

    def _target_files(self, traced: bool) -> Iterator[Row]:
        for id, order in self.used(traced):
            sample = self.get("samples", id)
            lacks = ADDED_IN_FORMAT_2["targets"] if sample.format == 1 else ()
            yield {
                "path": sample.path(TARGETS),
                "sample": self._number(id, order),
                "text_hash": self._text_hash(sample),
                "layout": tuple((column, f"null::{SCHEMAS['targets'][column]}") for column in lacks),
            }

    def _text_hash(self, sample: Artefact) -> int:
        """Of the tokens that its places index. Corpora that share a split share its targets."""
        digest, origin = sample.id, sample.manifest.get("origin")
        if origin == "own":
            digest = sample["files"][OWN_TOKENS]["sha256"]
        elif origin in ("train", "val"):
            digest = self.get("corpora", sample["corpus"])["files"][f"{origin}.tokens"]["sha256"]
        return int(digest[:15], 16)

    def _trial_files(self) -> Iterator[Row]:
        for id, order in self.used(False):
            if TRIALS in (sample := self.get("samples", id))["files"]:
                yield {"path": sample.path(TRIALS), "sample": self._number(id, order)}

    def _frequency_files(self, traced: bool) -> Iterator[Row]:
        for (sample, order), name in self.used(traced).items():
            if order is None:
                continue
            id = frequencies_id(sample, order)
            if not self.warehouse.has("frequencies", id):
                raise GramgapError(
                    f"{name} has no r at order {order}. Run `gramgap reanalyze {name} --order {order}`."
                )
            yield {
                "path": self.get("frequencies", id).path(FREQUENCIES),
                "sample": self._number(sample, order),
            }

    # Corpora

    @cached_property
    def _corpora(self) -> dict[str, str]:
        """Ids by name: all of them, or those of the runs in view."""
        if self._scope is None:
            return {name: record["id"] for name, record in self.warehouse.names("corpora").items()}
        return {
            self.records[name]["corpus"]: run["corpus_id"]
            for name, run in self.runs.items()
            if self.order(run)
        }

    def _document_files(self) -> Iterator[Row]:
        for name, id in self._corpora.items():
            for split in "train", "val":
                path = self.get("corpora", id).path(f"{split}.parquet")
                yield {"path": path, "corpus": name, "corpus_id": id, "split": split}

    def _count_files(self, with_target: bool) -> Iterator[Row]:
        orders = (
            {self.order(run) for run in self.runs.values()}
            if self._scope is not None
            else range(1, MAX_ORDER + 1)
        )
        for counts in self.warehouse.all("counts"):
            if counts["with_target"] == with_target and (order := counts["order"]) in orders:
                context = f"[{', '.join(counts['columns'][:order])}]"
                facts = {"corpus_id": counts["corpus"], "n": order, "layout": (("context", context),)}
                for name, id in self._corpora.items():
                    if id == counts["corpus"]:
                        yield from (
                            {"path": counts.path(file), "corpus": name, **facts}
                            for file in counts["partitions"]
                        )
