"""One consistent look at some runs: their states, their controls, and the samples they were scored on."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

from .differences import Differences, differences
from .layout import baseline_id, matches_id, writer_lock
from .relations import FROM_ELSEWHERE, probes_of, rivals_named, stated_variants, variant_of
from .store import Artefact, Kind, Warehouse

Row = dict[str, Any]
Widening = Callable[[Warehouse, Sequence[str]], list[str]]  # from some runs to those and their kin

# What became of leaked documents in a run's figures. Only the first allows a verdict.
Leaks = Literal["left out", "kept", "unchecked", "rows too short", "val is train text"]


class Use(NamedTuple):
    """A sample, as some run uses it."""

    sample: str
    order: int | None
    pool: tuple[str, ...]  # the samples over which a document is judged to be leaked, as of several ranks


class Catalog:
    """Each manifest is read once, and only if a query needs it."""

    def __init__(
        self,
        warehouse: Warehouse,
        runs: Sequence[str] | None = None,
        order: int | None = None,
        keep_leaked: bool = False,
    ) -> None:
        self.warehouse, self.scope, self._order, self.keep_leaked = warehouse, runs, order, keep_leaked
        self._artefacts: dict[tuple[str, str], Artefact] = {}
        self._pools: dict[str, dict[str, tuple[str, ...]]] = {}
        self._wider: dict[Widening, Catalog] = {}
        if runs is not None:
            _ = self.records  # a mistyped name is an error whatever the query

    def of(self, runs: Sequence[str] | None) -> "Catalog":
        """The same look, at other runs."""
        other = Catalog(self.warehouse, runs, self._order, self.keep_leaked)
        other._artefacts, other._pools = self._artefacts, self._pools
        return other

    def widened(self, widen: Widening) -> "Catalog":
        """Kept, since finding related runs reads every manifest in the warehouse."""
        if widen not in self._wider:
            self._wider[widen] = self.of(None if self.scope is None else widen(self.warehouse, self.scope))
        return self._wider[widen]

    def get(self, kind: Kind, id: str) -> Artefact:
        if (kind, id) not in self._artefacts:
            self._artefacts[kind, id] = self.warehouse.get(kind, id)
        return self._artefacts[kind, id]

    def find(self, kind: Kind, id: str) -> Artefact | None:
        """For what `reanalyze` may have yet to add."""
        return self.get(kind, id) if self.warehouse.folder(kind, id).exists() else None

    @cached_property
    def records(self) -> dict[str, Row]:
        if self.scope is None:
            return self.warehouse.names("runs")
        return {name: self.warehouse.record("runs", name) for name in self.scope}

    @cached_property
    def runs(self) -> dict[str, Artefact]:
        return {name: self.get("runs", record["id"]) for name, record in self.records.items()}

    @cached_property
    def rivals(self) -> set[str]:
        """The names of the runs that others are set against."""
        return {name for record in self.records.values() for name in rivals_named(record).values()}

    @cached_property
    def corpora(self) -> dict[str, str]:
        """Ids by name: all of them, or those of the runs in view."""
        if self.scope is None:
            return {name: record["id"] for name, record in self.warehouse.names("corpora").items()}
        return {
            self.records[name]["corpus"]: run["corpus_id"]
            for name, run in self.runs.items()
            if self.order(run)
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

    def variant(self, name: str, run: Artefact) -> str | None:
        """What it has in common with the runs that differ from it only in their seed."""
        if run["study"] in FROM_ELSEWHERE:
            return self._stated_variants.get(name)
        return variant_of(run, self.warehouse.record("runs", name))

    @cached_property
    def _stated_variants(self) -> dict[str, str]:
        return stated_variants(self.warehouse)

    def rival(self, name: str, kind: str) -> tuple[str, Artefact] | None:
        """If the run names one of this kind that is in the warehouse."""
        rival = rivals_named(self.records[name]).get(kind)
        if not (rival and self.warehouse.has_name("runs", rival)):
            return None
        return rival, self.get("runs", self.warehouse.record("runs", rival)["id"])

    def control(self, name: str) -> tuple[str, Artefact] | None:
        return self.rival(name, "control")

    def baseline(self, name: str) -> list[Artefact]:
        """The count baseline's losses on each of its probes; nothing unless all are scored."""
        text = self.records[name].get("trained_text")
        probes = probes_of(self.runs[name]) if text else []
        scored = [found for id in probes if (found := self.find("baselines", baseline_id(str(text), id)))]
        return scored if len(scored) == len(probes) else []

    def differences(self, name: str) -> Differences:
        control = self.control(name)
        return (
            differences(self.runs[name], self.records[name], control[1]) if control else Differences([], [])
        )

    def has_sequences_as_units(self, run: Artefact) -> bool:
        """As has a run from a loop that gave no document numbers."""
        return any(self.get("samples", id)["unit"] == "sequence" for id in probes_of(run))

    def leaks(self, run: Artefact) -> Leaks | None:
        """None for a run with no corpus, or one that failed and so has no figures."""
        if not self.order(run) or run["state"] == "failed":
            return None
        if self.keep_leaked:
            return "kept"
        probes = [self.get("samples", id) for id in probes_of(run)]
        matches = [found for probe in probes if (found := self.find("matches", matches_id(probe.id)))]
        if len(matches) < len(probes):
            return "unchecked"
        if any((probe["split"], probe["origin"]) == ("val", "train") for probe in probes):
            return "val is train text"
        return "rows too short" if any(each["hides_leaks"] for each in matches) else "left out"

    def entries(self) -> Iterator[tuple[str, Artefact, str, Row]]:
        """Each file that may be read: its run's name, its run, its own name, and what the manifest says."""
        for name, run in self.runs.items():
            for file, entry in run["files"].items():
                if run["state"] != "failed" or entry["table"] == "steps":  # a failed run keeps only its curve
                    yield name, run, file, entry

    @cached_property
    def audits(self) -> list[tuple[str, Artefact, Artefact]]:
        """An audit that was made again on a later format's probe takes the place of the first."""
        latest = {}
        for audit in sorted(self.warehouse.all("audits"), key=lambda audit: audit.format):
            normal_of = audit["sample"] if audit["mode"] == "normal" else None
            latest[audit["run"], audit["step"], audit["pathway"], audit["mode"], normal_of] = audit
        return [
            (name, run, audit)
            for name, run in self.runs.items()
            for audit in latest.values()
            if audit["run"] == run.id
        ]

    # Samples

    def use(self, run: Artefact, sample: str) -> Use:
        if run.id not in self._pools:
            splits = {id: self.get("samples", id)["split"] for id in probes_of(run)}
            pools = {split: tuple(id for id in splits if splits[id] == split) for split in {*splits.values()}}
            self._pools[run.id] = {id: pools[split] for id, split in splits.items()}
        return Use(sample, self.order(run), self._pools[run.id].get(sample, (sample,)))

    def uses(self, traced: bool) -> dict[Use, str]:
        """Those of the traces, or else of probes and audits, each with a run, not a control, to name."""
        uses = {
            self.use(run, entry["sample"]): name
            for name, run, _, entry in sorted(self.entries(), key=lambda each: each[0] not in self.rivals)
            if entry.get("sample") and (entry["table"] == "trace") == traced
        }
        audits = [] if traced else self.audits
        return {self.use(run, audit["sample"]): name for name, run, audit in audits} | uses
