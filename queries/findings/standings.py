"""Several designs ranked: a sweep's, or those of any runs that the user names."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from ...warehouse.configs import SEED, dotted
from ...warehouse.outdated import MEMORIES_BEFORE_3
from ...warehouse.store import Artefact
from ..database import Database
from ..leaks import leak_finding
from ..wording import RIVALS, as_text, listed, signed
from .run import Finding, budget_remark, scale
from .search import search_remark

MOST_AXES = MOST_SCALES = 4


def label_of(values: Mapping[str, Any], less: str | None = None) -> str:
    return ", ".join(
        value if key == "arm" else f"{key} = {as_text(value)}" for key, value in values.items() if key != less
    )


@dataclass(frozen=True)
class Standings:
    database: Database
    runs: Sequence[str]
    given: Mapping[str, str] = field(default_factory=dict)  # by run: the user's label

    @cached_property
    def axes(self) -> dict[str, dict[str, str]]:
        """Each run's value on its sweep's axes, or else in the few settings in which the runs differ."""
        catalog = self.database.catalog
        given = [catalog.records[run].get("axes") for run in self.runs]
        if None in given:
            given = _where_they_differ([_chosen_settings(catalog.runs[run]) for run in self.runs])
        return {
            run: {key: as_text(value) for key, value in (values or {}).items()}
            for run, values in zip(self.runs, given, strict=True)
        }

    @cached_property
    def _design_of(self) -> dict[str, str]:
        """A failed run is a design by itself."""
        designs = dict(self.database.frame("select run, design from designs").iter_rows())
        return {run: run for run in self.database.catalog.runs} | designs

    @cached_property
    def labels(self) -> dict[str, str]:
        """By run. Only seeds of one design share one."""
        return self._told_apart({run: label_of(self.axes[run]) or run for run in self.runs})

    def labels_of_controls(self, controls: Sequence[str]) -> dict[str, str]:
        """Each has the settings in which it differs from the other controls."""
        configs = [_less_idle_memories(self.database.catalog.runs[control]) for control in controls]
        labels = {
            control: f"control, {label_of(settings)}" if settings else "control"
            for control, settings in zip(controls, _where_they_differ(configs), strict=True)
        }
        told_apart = self._told_apart(self.labels | labels)
        return {control: told_apart[control] for control in controls}

    def _told_apart(self, labels: dict[str, str]) -> dict[str, str]:
        """The user's label wins, for all seeds. Designs that would share one go by their first run's name."""
        design_of = self._design_of
        first_of = {}
        designs_with = defaultdict(set)
        given = {design_of[run]: label for run, label in self.given.items() if run in design_of}
        for run, label in labels.items():
            first_of.setdefault(design_of[run], run)
            designs_with[given.get(design_of[run], label)].add(design_of[run])
        return {
            run: self.given.get(run)
            or given.get(design_of[run])
            or (label if len(designs_with[label]) == 1 else first_of[design_of[run]])
            for run, label in labels.items()
        }

    @cached_property
    def designs(self) -> pl.DataFrame:
        """One row per design: its first `run`, its `label`, and its mean last `val_loss`.

        Arms are ranked within each point of a grid, where they have the same data and control.
        `val_targets` is the same for those whose probes are of the same clean targets.
        """
        rows = self.database.frame(
            """
            with probed as (
                select run, sample, idx, loss from clean(stored_scores, stored_matches)
                where split = 'val' and run in $runs qualify step = max(step) over (partition by run)
            ),
            of_runs as (
                select run, nats(sum(ticks(loss)), count(*)) as loss,
                    bit_xor(hash(text, place, nth)) as targets
                from probed join target_places(stored_targets) using (sample, idx) group by run
            )
            select arg_min(run, list_position($runs, run)) as run, count(distinct id) as seeds,
                avg(loss order by run) as val_loss, list_sort(list(distinct targets))::text as val_targets,
                bool_and(leaks = 'left out') as is_clean
            from of_runs join designs using (run) group by design order by val_loss, 1
            """,
            {"runs": list(self.runs)},
        )
        labels = pl.Series("label", [self.labels[run] for run in rows["run"]], pl.String)
        points = {
            run: label_of(values, less="arm") if "arm" in values else "" for run, values in self.axes.items()
        }
        order = list(dict.fromkeys(points.values()))
        ranks = pl.Series([order.index(points[run]) for run in rows["run"]], dtype=pl.Int64)
        return rows.with_columns(labels).sort(ranks, maintain_order=True)

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        """Of the first run of each design, in their order."""
        self.database.keep("verdicts")
        rows = self.database.frame("from verdicts")
        return self.designs.select("run", "label").join(rows, "run", maintain_order="left_right")

    @cached_property
    def _at_both_moments(self) -> pl.DataFrame:
        """The rows of the last moment. A rival that has trained past its best is beaten too easily there."""
        agreed = pl.col("verdict").n_unique().over("run", "rival") == 1
        verdict = pl.when(agreed).then("verdict").otherwise(pl.lit("mixed"))
        return self.verdicts.with_columns(verdict=verdict).filter(moment="last")

    def finding(self) -> Finding:
        database, firsts = self.database, self.designs["run"].to_list()
        scales = sorted({scale(database, run) for run in firsts}, key=lambda text: (len(text), text))
        seen = f"This was seen {_with_one_opening(scales)}." if scales else None
        remarks = [*self._withheld(), *(leak_finding(database, run) for run in firsts[:1])]
        if len(budgets := {budget_remark(database, run) for run in firsts}) == 1:
            remarks += budgets
        remarks.append(search_remark(database, firsts))
        if "mixed" in self._at_both_moments["verdict"]:
            remarks.append("A verdict is mixed where the last probe and the best give different ones.")
        sentences = [*self._counted(), *self._best(), seen]
        return Finding(list(filter(None, sentences)), list(filter(None, remarks)), self._table())

    def _counted(self) -> Iterator[str]:
        last = self._at_both_moments.filter(pl.col("obstacle").is_null())
        if (controlled := last.filter(rival="control")).is_empty():
            return
        if (settled := controlled.filter(pl.col("seeds") > 1)).is_empty():
            ahead = (controlled["delta"] < 0).sum()
            yield (
                f"One seed cannot settle whether any memory helps; {ahead} of {len(controlled)} are ahead of "
                "their controls in it. A verdict takes two seeds or more of each."
            )
            return
        wins = last.filter(pl.col("run").is_in(settled["run"].to_list()))
        tallies = [
            f"{len(rows.filter(verdict='helps'))} of {len(rows)} beat {RIVALS[rival]}"
            for rival in RIVALS
            if len(rows := wins.filter(rival=rival))
        ]
        counts = settled["seeds"].to_list()
        seeds = " to ".join(map(str, sorted({min(counts), max(counts)})))
        yield f"Over {seeds} seeds, at both the last probe and the best, {listed(tallies)}."
        helping = self.database.frame("select run from conclusions where conclusion = 'helps'")
        every = self.designs.join(helping, "run", maintain_order="left")["label"]
        named = "; ".join(every[:MOST_SCALES]) + ("; and more" if len(every) > MOST_SCALES else "")
        yield (
            f"Those that help against every rival are: {named}."
            if len(every)
            else "No design beats every rival."
        )

    def _best(self) -> Iterator[str]:
        """Differences from different controls cannot be ranked. Val losses of the same targets can."""
        if self.designs.is_empty():
            return
        if not self.designs["is_clean"].all():
            yield "None is ranked above another, since their val text is not known to be clean."
            return
        if self.designs["val_targets"].n_unique() > 1:
            yield "They were scored on different targets, so none is ranked above another."
            return
        best = self.designs.sort("val_loss", "run").row(0, named=True)
        over = f"on average over {best['seeds']} seeds" if best["seeds"] > 1 else "with one seed"
        rows = self.verdicts.filter(run=best["run"], rival="control", moment="last", seeds=best["seeds"])
        rows = rows.filter(pl.col("obstacle").is_null())
        against = "".join(
            f", {signed(*row)} against its control" for row in rows["delta", "delta_low", "delta_high"].rows()
        )
        yield f"The lowest val loss is that of {best['label']}: {best['val_loss']:.3f} nats {over}{against}."

    def _withheld(self) -> Iterator[str]:
        rows = (
            self.verdicts.filter(moment="last")
            .drop_nulls("obstacle")
            .unique(["run", "obstacle"], keep="first", maintain_order=True)
        )
        for label, rival, obstacle in rows["label", "rival", "obstacle"].iter_rows():
            yield f"There is no verdict on {label} against {RIVALS[rival]}: {obstacle}."

    def _table(self) -> pl.DataFrame | None:
        """Val loss, that less the control's, and the verdict against each rival."""
        table = self.designs.select("label", "val_loss")
        last = self._at_both_moments
        if len(last):
            table = table.join(
                last.filter(rival="control")["label", "delta"], "label", "left", maintain_order="left"
            )
        for rival in (rival for rival in RIVALS if rival in last["rival"]):
            verdicts = last.filter(rival=rival).select("label", pl.col("verdict").alias(rival))
            table = table.join(verdicts, "label", "left", maintain_order="left")
        short = pl.col("label").str.replace_all(r"(?:\w+\.)*(\w+) = ", "$1=")
        return table.select(short.alias("design"), pl.exclude("label")) if len(table) else None


def _chosen_settings(run: Artefact) -> dict[str, Any]:
    """A scored model's config only says how it was read."""
    return {} if run["study"] == "score" else dict(dotted(run["config"]))


def _less_idle_memories(run: Artefact) -> dict[str, Any]:
    """A trained control keeps the sections of the memories that it lacks."""
    is_bare = run["study"] == "frequency" and not run["retrains"]
    idle = run.manifest.get("memories", MEMORIES_BEFORE_3) if is_bare else ()
    return {key: value for key, value in _chosen_settings(run).items() if key.partition(".")[0] not in idle}


def _where_they_differ(configs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each one's values of the keys that differ, seeds aside. If those are many, none."""
    differing = [
        key
        for key in dict.fromkeys(key for each in configs for key in each)
        if not (SEED.search(key) and key != "data.seed")
        and any(each.get(key) != configs[0].get(key) for each in configs)
    ]
    differing = differing if len(differing) <= MOST_AXES else []
    return [{key: each[key] for key in differing if key in each} for each in configs]


def _with_one_opening(scales: Sequence[str]) -> str:
    """Of phrases like "at some size, after some text", where the size is often the same."""
    size, _, _ = scales[0].partition("after ")
    rest = [each.removeprefix(size) or each for each in scales[1:MOST_SCALES]]
    return listed([scales[0], *rest, *(["at other scales"] if len(scales) > MOST_SCALES else [])])
