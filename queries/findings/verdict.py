"""Whether a memory helps, against what, at what cost, and when."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from ...warehouse.relations import BUDGETS, FROM_ELSEWHERE, rivals_named
from ..database import Database
from ..wording import RIVALS, capitalised, listed, signed

Row = dict[str, Any]
COSTS = {"parameters": "parameters", "flops": "training FLOPs", "seconds": "training time"}


@dataclass(frozen=True)
class Verdict:
    """Of a run that has a control."""

    database: Database
    run: str

    @cached_property
    def rows(self) -> pl.DataFrame:
        return self.database.frame("select * exclude (run) from verdicts where run = ?", [self.run])

    @cached_property
    def last(self) -> dict[str, Row]:
        """By rival."""
        return {row["rival"]: row for row in self.rows.filter(moment="last").to_dicts()}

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
            return (
                f"There is no verdict on the memory: val loss is {self._difference(control)}, but "
                f"{control['obstacle']}."
            )
        figures = f"val loss is {listed([self._difference(row) for row in self.last.values()])}"
        if control["seeds"] == 1:
            return f"One seed cannot settle whether the memory helps: {figures}."
        return f"Over {control['seeds']} seeds, {self._outcome()}: {figures}."

    def _outcome(self) -> str:
        verdicts = {rival: row["verdict"] for rival, row in self.last.items()}
        if verdicts["control"] == "hurts":
            return "the memory hurts"
        if verdicts["control"] != "helps":
            return "it is uncertain whether the memory helps"
        if "hurts" in verdicts.values():
            return "the memory beats its control, but loses to another rival"
        if "counts" not in verdicts or set(verdicts.values()) != {"helps"}:
            return "the memory beats its control, but is not shown to beat every rival"
        if set(self.rows["verdict"]) != {"helps"}:
            return "the memory wins at the last probe, but is not shown to with each side at its best"
        return "the memory helps"

    def _difference(self, row: Row) -> str:
        if row["rival"] != "control":
            return f"{_delta(row)} against {RIVALS[row['rival']]}"
        over = "documents" if row["seeds"] == 1 else "seeds and documents"
        figure, _, interval = _delta(row, f"95% interval over {over}: ").partition(" ")
        return " ".join(
            filter(None, [figure, "nats", interval, f"against its control at step {row['step']:,}"])
        )

    def cost(self) -> str | None:
        """As a clause."""
        row = self.last["control"]
        known = [cost for cost in COSTS if row[cost] and row[f"rival_{cost}"]]
        shares = [
            f"{_times(row[cost] / row[f'rival_{cost}'])} {whose} {COSTS[cost]}"
            for cost, whose in zip(known, ["the control's", "its", "its"], strict=False)
        ]
        return f"it takes {listed(shares)}" if shares else None

    def course(self) -> str | None:
        """What the last probe does not show."""
        saved = self.database.frame("from savings where run = ? and probes > 1", [self.run]).to_dicts()
        best = self.rows.filter(rival="control", moment="best").to_dicts()
        if not (saved and best):
            return None
        (row,), (at_best,), clauses = saved, best, []
        if row["stops_helping_step"] is not None:
            clauses.append(
                f"it is ahead of its control by {signed(row['lead'])[1:]} at {_when(row, 'lead')}, and stops "
                f"helping at about {_when(row, 'stops_helping')}"
            )
        if (row["steps_saved"] or 0) > 0:
            clauses.append(
                f"it reaches the control's lowest loss {row['steps_saved']:,} steps "
                f"({row['steps_saved'] / row['control_steps']:.0%}) sooner"
            )
        steps, last = (at_best["step"], at_best["rival_step"]), self.last["control"]
        if steps != (last["step"], last["rival_step"]):
            clauses.append(
                f"with each at its best probe (steps {steps[0]:,} and {steps[1]:,}), the difference is "
                f"{_delta(at_best)}"
            )
        return capitalised("; ".join(clauses)) + "." if clauses else None

    def remarks(self) -> list[str]:
        """What qualifies the claim."""
        catalog, remarks = self.database.catalog, []
        if switches := catalog.differences(self.run).switches:
            remarks.append(f"The control differs in {', '.join(switches)}.")
        if "counts" not in self.last:
            remarks.append(
                "It has not been compared with the count baseline. Once it is finished: gramgap reanalyze "
                f"{shlex.quote(self.run)}"
            )
        for rival, row in self.last.items():
            if row["obstacle"]:
                remarks.append(f"There is no verdict against {RIVALS[rival]}: {row['obstacle']}.")
            elif _rests_on_copies(row):
                left = "unknown" if row["uncopied_delta"] is None else signed(row["uncopied_delta"])
                remarks.append(
                    f"Its gain on {RIVALS[rival]} does not hold without the passages that are copied from "
                    f"train: there the difference is {left}."
                )
        return remarks

    def advice(self) -> str | None:
        """What would settle the claim, if it is open."""
        control = self.last["control"]
        if control["seeds"] == 1:
            return self._more_seeds(3)
        unsettled = [
            row for row in self.last.values() if row["verdict"] == "uncertain" and not _rests_on_copies(row)
        ]
        if not unsettled or control["verdict"] == "hurts":
            return None
        row = unsettled[0]
        difference = f"A difference of this size from {RIVALS[row['rival']]}"
        if row["seeds_needed"] is None:
            return (
                f"{difference} is too small for more seeds alone to settle. It takes more val documents too."
            )
        return (
            f"{difference} takes about {row['seeds_needed']} seeds. {self._more_seeds(row['seeds_needed'])}"
        )

    def _more_seeds(self, seeds: int) -> str:
        catalog, name = self.database.catalog, shlex.quote(self.run)
        run, rivals = catalog.runs[self.run], rivals_named(catalog.records[self.run])
        if run["study"] in FROM_ELSEWHERE:
            return f"To settle it, bring {seeds} seeds of both, each with `seed` in its config."
        options = [f"--seeds {min(seeds, 100)}"]
        if budgets := [kind for kind in BUDGETS if kind in rivals]:
            options.append(f"--against {','.join(budgets)}")
        control = catalog.warehouse.named("runs", rivals["control"])
        if (
            control.manifest.get("retrains")
            or control.manifest.get("variant") not in run["retrains"].values()
        ):
            options.append(f"--control {shlex.quote(rivals['control'])}")
        return f"To settle it:\ngramgap run --again {name} --name {name} {' '.join(options)}"


def _delta(row: Row, of: str = "") -> str:
    return signed(row["delta"], row["delta_low"], row["delta_high"], of)


def _rests_on_copies(row: Row) -> bool:
    return (row["delta_high"] or 0) < 0 <= (row["uncopied_high"] or 0)


def _times(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 0}f} times"


def _when(row: Row, event: str) -> str:
    epoch = row[f"{event}_epoch"]
    return (
        f"step {row[f'{event}_step']:,}"
        if epoch is None
        else f"epoch {round(epoch, 1 if epoch >= 1 else 2):g}"
    )
