"""What a query may read: for each table, the files that manifests list and the facts about each file."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..kernels.errors import GramgapError
from .files import fingerprint
from .schemas import SCHEMAS
from .store import Artefact, Warehouse

TARGETS, FREQUENCIES, SCORES = "targets.parquet", "frequencies.parquet", "scores.parquet"

Row = dict[str, Any]


def frequencies_id(sample: str, order: int) -> str:
    return fingerprint(sample, order)


def writer_lock(run: str) -> str:
    return f"writer-{run}"


@dataclass(frozen=True)
class Source:
    """`rows` give the `facts`. With `columns`, each row has a `path` too, to a file of those columns."""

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

    def _get(self, kind: Any, id: str) -> Artefact:
        if (kind, id) not in self._artefacts:
            self._artefacts[kind, id] = self.warehouse.get(kind, id)
        return self._artefacts[kind, id]

    @cached_property
    def _records(self) -> dict[str, Row]:
        if self._scope is None:
            return self.warehouse.names("runs")
        return {name: self.warehouse.record("runs", name) for name in self._scope}

    @cached_property
    def runs(self) -> dict[str, Artefact]:
        return {name: self._get("runs", record["id"]) for name, record in self._records.items()}

    def sources(self) -> dict[str, Source]:
        scored = {"run": "string", "split": "string", "sample": "int32"}
        sources = {
            table: Source({"run": "string"}, lambda table=table: self._run_files(table), columns)
            for table, columns in SCHEMAS.items()
        }
        return sources | {
            "runs": Source(RUN_FACTS, self._run_facts),
            "scores": Source(scored, lambda: self._run_files("scores"), SCHEMAS["scores"]),
            "trace": Source(scored, lambda: self._run_files("trace"), SCHEMAS["trace"]),
            "audits": Source(
                scored | {"pathway": "string", "mode": "string"}, self._audit_files, SCHEMAS["scores"]
            ),
            "targets": Source({"sample": "int32"}, lambda: self._target_files(False), SCHEMAS["targets"]),
            "frequencies": Source(
                {"sample": "int32"}, lambda: self._frequency_files(False), SCHEMAS["frequencies"]
            ),
            "traced_targets": Source(
                {"sample": "int32"}, lambda: self._target_files(True), SCHEMAS["targets"]
            ),
            "traced_frequencies": Source(
                {"sample": "int32"}, lambda: self._frequency_files(True), SCHEMAS["frequencies"]
            ),
            "samples": Source(SAMPLE_FACTS, self._sample_facts),
            "documents": Source(
                {"corpus_id": "string", "split": "string"}, self._document_files, DOCUMENT_COLUMNS
            ),
        }

    def state(self, run: Artefact) -> str:
        """A run that says it is running, but whose writers are gone, was interrupted."""
        locks = run.manifest.get("locks", [writer_lock(run.id)])
        if run["state"] == "running" and not any(map(self.warehouse.is_locked, locks)):
            return "interrupted"
        return run["state"]

    def order(self, run: Artefact) -> int | None:
        """The order of the contexts that its targets are grouped by; None for a run with no corpus."""
        return run.manifest.get("order") and (self._order or run["order"])

    def _run_facts(self) -> Iterator[Row]:
        for name, run in self.runs.items():
            facts = {fact: run.manifest.get(fact) for fact in RUN_FACTS} | self._records[name]
            steps = max((file["step"] for file in run["files"].values()), default=0)
            yield facts | {
                "run": name,
                "state": self.state(run),
                "n": self.order(run),
                "steps": steps,
                "bytes": sum(file["bytes"] for file in run["files"].values()),
                **{fact: json.dumps(run.manifest.get(fact)) for fact in ("config", "runtime", "retrains")},
            }

    def _run_files(self, table: str) -> Iterator[Row]:
        for name, run in self.runs.items():
            if run["state"] != "failed" or table == "steps":  # a failed run keeps only its curve
                for file, entry in run["files"].items():
                    if entry["table"] == table:
                        yield {"path": run.path(file), "run": name, **self._scored(run, entry["sample"])}

    @cached_property
    def _audits(self) -> list[tuple[str, Artefact, Artefact]]:
        audits = self.warehouse.all("audits")
        return [
            (name, run, audit)
            for name, run in self.runs.items()
            for audit in audits
            if audit["run"] == run.id
        ]

    def _audit_files(self) -> Iterator[Row]:
        for name, run, audit in self._audits:
            condition = {"pathway": audit["pathway"], "mode": audit["mode"]}
            yield {"path": audit.path(SCORES), "run": name, **condition, **self._scored(run, audit["sample"])}

    def _used(self, traced: bool) -> dict[tuple[str, int | None], str]:
        """Each (sample, order) behind the traces, or else behind probes and audits, with a run that uses it."""
        used = {
            (entry["sample"], self.order(run)): name
            for name, run in self.runs.items()
            for entry in run["files"].values()
            if entry.get("sample") and (entry["table"] == "trace") == traced
        }
        audited = (
            {} if traced else {(audit["sample"], self.order(run)): name for name, run, audit in self._audits}
        )
        return used | audited

    @cached_property
    def samples(self) -> dict[tuple[str, int | None], int]:
        """A number for each (sample, order), which is what the views join on."""
        return {key: number for number, key in enumerate(self._used(False) | self._used(True))}

    def _scored(self, run: Artefact, sample: str | None) -> Row:
        if sample is None:
            return {}
        return {
            "sample": self.samples[sample, self.order(run)],
            "split": self._get("samples", sample)["split"],
        }

    def _sample_facts(self) -> Iterator[Row]:
        for (id, _), number in self.samples.items():
            facts = self._get("samples", id).manifest
            yield {**facts, "sample": number, "id": id, "corpus_id": facts.get("corpus")}

    def _target_files(self, traced: bool) -> Iterator[Row]:
        for key in self._used(traced):
            yield {"path": self._get("samples", key[0]).path(TARGETS), "sample": self.samples[key]}

    def _frequency_files(self, traced: bool) -> Iterator[Row]:
        for (sample, order), name in self._used(traced).items():
            if order is None:
                continue
            id = frequencies_id(sample, order)
            if not self.warehouse.has("frequencies", id):
                raise GramgapError(
                    f"{name} has no r at order {order}. Run `gramgap reanalyze {name} --order {order}`."
                )
            yield {
                "path": self._get("frequencies", id).path(FREQUENCIES),
                "sample": self.samples[sample, order],
            }

    def _document_files(self) -> Iterator[Row]:
        for id in self.warehouse.ids("corpora"):
            for split in "train", "val":
                yield {
                    "path": self._get("corpora", id).path(f"{split}.parquet"),
                    "corpus_id": id,
                    "split": split,
                }


RUN_FACTS = {
    **dict.fromkeys(
        ["run", "study", "corpus", "control", "state", "error", "id", "corpus_id", "version"], "string"
    ),
    **dict.fromkeys(["config", "runtime", "variant", "retrains"], "string"),
    **dict.fromkeys(["n", "seed", "steps", "bytes", "vocab_size", "parameters"], "int64"),
}
SAMPLE_FACTS = {"sample": "int32", **dict.fromkeys(["id", "corpus_id", "split", "origin", "unit"], "string")}
DOCUMENT_COLUMNS = {"doc": "int64", "length": "int64", "source": "string", "continues": "bool"}
