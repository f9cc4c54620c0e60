"""Whether a memory helps, against what, at what cost, and when."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from ...warehouse.differences import are_of_one_kind
from ..database import Database
from ..wording import RIVALS, capitalised, listed, ratio, signed
from .remedies import more_seeds, reanalysis

Row = dict[str, Any]
COSTS = {"parameters": "parameters", "flops": "training FLOPs", "seconds": "training time"}
CONCLUSIONS = {
    "helps": "the memory helps",
    "wins at the last probe": "the memory wins at the last probe, but not clearly at each side's best",
    "beats its control": "the memory beats its control, but is not shown to beat every rival",
    "loses to a rival": "the memory beats its control, but loses to another rival",
    "uncertain": "it is uncertain whether the memory helps",
    "hurts": "the memory hurts",
}


@dataclass(frozen=True)
class Verdict:
    """Of a run that has a control. Any run has `rows`, though they may be none."""

    database: Database
    run: str

    @cached_property
    def rows(self) -> pl.DataFrame:
        self.database.keep("verdicts")
        return self.database.frame("select * exclude (run) from verdicts where run = ?", [self.run])

    @cached_property
    def last(self) -> dict[str, Row]:
        """By rival."""
        return {row["rival"]: row for row in self.rows.filter(moment="last").to_dicts()}

    @cached_property
    def _conclusion(self) -> Row:
        return self.database.frame("from conclusions where run = ?", [self.run]).row(0, named=True)

    @property
    def stands(self) -> bool:
        """Whether the difference from the control can be put down to the memory."""
        return "control" in self.last and not self.last["control"]["obstacle"]

    def claim(self) -> str:
        if "control" not in self.last:
            control = self.database.catalog.records[self.run]["control"]
            return f"There is no verdict: it has no clean val target in common with {control}."
        control = self.last["control"]
        if not self.stands:
            figure, obstacle = _against(control), control["obstacle"]
            return f"There is no verdict on the memory: val loss is {figure}, but {obstacle}."
        figures = listed([_against(row) for row in self.last.values() if self._is_quoted(row)])
        if control["seeds"] == 1:
            return f"One seed cannot settle whether the memory helps: val loss is {figures}."
        conclusion = CONCLUSIONS[self._conclusion["conclusion"]]
        return f"Over {control['seeds']} seeds, {conclusion}: val loss is {figures}."

    def _is_quoted(self, row: Row) -> bool:
        return not row["obstacle"] and row["seeds"] == self.last["control"]["seeds"]

    def cost(self) -> str | None:
        """As a clause."""
        row = self.last["control"]
        known = [cost for cost in COSTS if row[cost] and row[f"rival_{cost}"]]
        shares = [
            f"{ratio(row[cost] / row[f'rival_{cost}'])} times {whose} {COSTS[cost]}"
            for cost, whose in zip(known, ["the control's", "its", "its"], strict=False)
        ]
        return f"it takes {listed(shares)}" if shares else None

    def course(self) -> str | None:
        """What the last probe does not show. A lead is told only where its interval leaves out zero."""
        self.database.keep("versus_control_over_seeds")
        query = """
            select savings.*, coalesce(val_delta_high < 0, false) as lead_is_clear from savings
            left join (from versus_control_over_seeds where bin = 'all') as paired
                on (paired.run, step) = (savings.run, lead_step)
            where savings.run = ? and probes > 1
        """
        saved = self.database.frame(query, [self.run]).to_dicts()
        best = self.rows.filter(rival="control", moment="best").to_dicts()
        if not (saved and best):
            return None
        (row,) = saved
        (at_best,) = best
        last = self.last["control"]
        clauses = []
        if row["stops_helping_step"] is not None and row["lead_is_clear"]:
            clauses.append(
                f"it is ahead of its control by {signed(row['lead'])[1:]} at {_when(row, 'lead')}, and stops "
                f"helping at about {_when(row, 'stops_helping')}"
            )
        if (row["steps_saved"] or 0) > 0 and (at_best["delta_high"] or 0) < 0:
            clauses.append(
                f"it reaches the control's lowest loss {row['steps_saved']:,} steps "
                f"({row['steps_saved'] / row['control_steps']:.0%}) sooner"
            )
        if (steps := (at_best["step"], at_best["rival_step"])) != (last["step"], last["rival_step"]):
            clauses.append(
                f"with each at its best probe (steps {steps[0]:,} and {steps[1]:,}), the difference is "
                f"{signed(*_interval(at_best), of='')}"
            )
        opening = "in this seed, " if last["seeds"] == 1 else ""
        return capitalised(f"{opening}{'; '.join(clauses)}.") if clauses else None

    def remarks(self) -> Iterator[str]:
        """What qualifies the claim."""
        yield from self._about_control()
        for rival in self._conclusion["unmet"]:
            remedy = (
                reanalysis(self.run)
                if rival == "counts"
                else "That rival has failed, or is yet to be trained."
            )
            yield f"It has not been compared with {RIVALS[rival]}. {remedy}"
        for rival, row in self.last.items():
            if row["obstacle"]:
                yield f"There is no verdict against {RIVALS[rival]}: {row['obstacle']}."
            elif not self._is_quoted(row):
                yield f"In the {row['seeds']} of its seeds that have that rival, val loss is {_against(row)}."
            if row["rests_on_copies"]:
                left = "unknown" if row["uncopied_delta"] is None else signed(row["uncopied_delta"])
                yield (
                    f"Its gain on {RIVALS[rival]} does not hold without the passages that are copied from "
                    f"train: there the difference is {left}."
                )

    def _about_control(self) -> Iterator[str]:
        catalog, counted = self.database.catalog, self._conclusion
        run = catalog.runs[self.run]
        control = catalog.warehouse.named("runs", self.last["control"]["rival_run"])
        if switches := catalog.differences(self.run).switches:
            yield f"The control differs in {', '.join(switches)}."
        if not (are_of_one_kind(run, control) and run["config"] and control["config"]):
            yield "No configs show that the control differs in its memory alone. That is taken on trust."
        if counted["seeds"] < counted["design_seeds"]:
            yield (
                f"The figures are of {counted['seeds']} of the design's {counted['design_seeds']} seeds: "
                "a seed counts only with a control of its own, and all controls must be of one design."
            )

    def advice(self) -> str | None:
        """What would settle the claim, if it is open."""
        catalog = self.database.catalog
        conclusion = self._conclusion["conclusion"]
        if conclusion == "one seed":
            return more_seeds(catalog, self.run, 3)
        unsettled = [
            row for row in self.last.values() if row["verdict"] == "uncertain" and not row["rests_on_copies"]
        ]
        if not unsettled or conclusion not in ("uncertain", "beats its control"):
            return None
        difference = f"A difference of this size from {RIVALS[unsettled[0]['rival']]}"
        needed = unsettled[0]["seeds_needed"]
        if needed is None:
            return f"{difference} takes more val documents to settle, however many seeds."
        return f"{difference} takes about {needed} seeds. {more_seeds(catalog, self.run, needed)}"


def _interval(row: Row) -> tuple[float, float | None, float | None]:
    return row["delta"], row["delta_low"], row["delta_high"]


def _against(row: Row) -> str:
    """The control's comes first in a sentence, so it names the unit and the interval."""
    if row["rival"] != "control":
        return f"{signed(*_interval(row), of='')} against {RIVALS[row['rival']]}"
    over = "documents" if row["seeds"] == 1 else "seeds and documents"
    figure = signed(*_interval(row), of=f"95% interval over {over}: ", unit=" nats")
    return f"{figure} against its control at step {row['step']:,}"


def _when(row: Row, event: str) -> str:
    epoch = row[f"{event}_epoch"]
    return (
        f"step {row[f'{event}_step']:,}"
        if epoch is None
        else f"epoch {round(epoch, 1 if epoch >= 1 else 2):g}"
    )
