"""What a query may read: for each table, the files that manifests list and the facts about each file."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ..kernels.errors import GramgapError
from ..kernels.limits import MAX_ORDER
from .files import fingerprint
from .schemas import SCHEMAS
from .store import Artefact, Kind, Warehouse

TARGETS, FREQUENCIES, TRIALS = "targets.parquet", "frequencies.parquet", "trials.parquet"

Row = dict[str, Any]


def _strings(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "string")


JSON_FACTS = ("config", "runtime", "retrains", "axes")
RUN_FACTS = {
    **_strings("run study corpus control state error id corpus_id version variant"),
    **dict.fromkeys(JSON_FACTS, "string"),
    **dict.fromkeys(["n", "seed", "steps", "bytes", "vocab_size", "parameters"], "int64"),
}
SAMPLE = {"sample": "int32"}
SCORED = SAMPLE | _strings("run split")
COUNTED = _strings("corpus corpus_id") | {"n": "int32"}
DOCUMENT_COLUMNS = {"doc": "int64", "length": "int64", "source": "string", "continues": "bool"}


def frequencies_id(sample: str, order: int) -> str:
    return fingerprint(sample, order)


def writer_lock(run: str, tag: str = "") -> str:
    return f"writer-{run}{tag}"


def with_controls(warehouse: Warehouse, runs: Sequence[str]) -> list[str]:
    """The runs, then those of their controls that exist."""
    known = warehouse.names("runs")
    controls = [warehouse.record("runs", run).get("control") for run in runs]
    return list(dict.fromkeys([*runs, *(control for control in controls if control in known)]))


def with_retrains(warehouse: Warehouse, name: str) -> list[str]:
    """The run, and all that differ from it only in their seed or in lacking some of its pathways."""
    run = warehouse.named("runs", name).manifest
    variants = {run.get("variant"), *run.get("retrains", {}).values()} - {None}
    related = [name]
    for each, record in warehouse.names("runs").items():
        with suppress(GramgapError):  # damage to an unrelated run is no reason to fail
            if each != name and warehouse.get("runs", record["id"]).manifest.get("variant") in variants:
                related.append(each)
    return related


@dataclass(frozen=True)
class Source:
    """`rows` give the `facts`. With `columns`, each row has a `path` too, to a file of those columns.

    A row's `key` names the columns of its file that together are the column `context`.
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
        def files(facts: dict[str, str], rows: Callable[..., Iterator[Row]], table: str, *by: Any) -> Source:
            return Source(facts, partial(rows, *by or [table]), SCHEMAS[table])

        audited, context = SCORED | _strings("pathway mode"), {"context": "int32[]", "r": "int64"}
        return {
            **{
                each: files(SCORED, self._run_files, each) for each in ("scores", "trace", "answers", "films")
            },
            **{
                each: files(_strings("run"), self._run_files, each)
                for each in ("steps", "injections", "occupancy")
            },
            "runs": Source(RUN_FACTS, self._run_facts),
            "audits": files(audited, self._audit_files, "scores"),
            "audit_answers": files(audited, self._audit_files, "answers"),
            "samples": Source(SAMPLE | _strings("id corpus_id split origin unit"), self._sample_facts),
            "targets": files(SAMPLE, self._sample_files, "targets", TARGETS, False),
            "traced_targets": files(SAMPLE, self._sample_files, "targets", TARGETS, True),
            "trials": files(SAMPLE, self._sample_files, "trials", TRIALS, False),
            "frequencies": files(SAMPLE, self._frequency_files, "frequencies", False),
            "traced_frequencies": files(SAMPLE, self._frequency_files, "frequencies", True),
            "documents": Source(_strings("corpus corpus_id split"), self._document_files, DOCUMENT_COLUMNS),
            "contexts": Source(COUNTED, partial(self._count_files, False), context),
            "continuations": Source(COUNTED, partial(self._count_files, True), context | {"target": "int32"}),
        }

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

    def _run_facts(self) -> Iterator[Row]:
        for name, run in self.runs.items():
            facts = run.manifest | self.records[name]
            yield facts | {
                "run": name,
                "state": self.state(run),
                "n": self.order(run),
                "steps": max((file["step"] for file in run["files"].values()), default=0),
                "bytes": sum(file["bytes"] for file in run["files"].values()),
                **{fact: json.dumps(facts[fact]) for fact in JSON_FACTS if facts.get(fact) is not None},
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
        audits = self.warehouse.all("audits")
        return [
            (name, run, audit)
            for name, run in self.runs.items()
            for audit in audits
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

    def _sample_files(self, file: str, traced: bool) -> Iterator[Row]:
        for id, order in self.used(traced):
            if file in (sample := self.get("samples", id))["files"]:
                yield {"path": sample.path(file), "sample": self._number(id, order)}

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
                facts = {"corpus_id": counts["corpus"], "n": order, "key": tuple(counts["columns"][:order])}
                for name, id in self._corpora.items():
                    if id == counts["corpus"]:
                        yield from (
                            {"path": counts.path(file), "corpus": name, **facts}
                            for file in counts["partitions"]
                        )
