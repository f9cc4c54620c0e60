"""The frequency study of one run, in reading order."""

import numpy as np

from ...kernels.errors import require
from ..database import Database
from ..findings.methods import methods_of
from ..findings.run import finding_of, with_caveat
from ..wording import listed
from . import facts, training
from .exact import ExactGaps
from .figure import Figure
from .frequency import BinnedGaps, Probes
from .leaks import add_leaks
from .page import Page
from .parts import Quotation
from .rivals import Rivals
from .text import Reader, add_text, verbatim_finding
from .verdicts import add_verdict

MOST_STEPS = 16


def add_finding(page: Page, database: Database, run: str, control: str | None, heads: bool) -> None:
    """Unless it `heads` the page, it is a section of its own."""
    finding = finding_of(database, run)
    remarks = [*filter(None, [finding.advice]), *finding.remarks, *verbatim_finding(database, run, control)]
    page.notices += facts.run_notices(database, run)
    if heads:
        page.headed_by = with_caveat(finding, database, run)
        page.findings += finding.sentences
        page.remarks += remarks
    else:
        page.add("Finding", run, *finding.sentences, *remarks)
    add_verdict(page, database, run)


def add_study(page: Page, database: Database, run: str, control: str | None, step: int | None) -> None:
    """The page opens at `step`, or else at the last probe."""
    probed = _probed_steps(database, run)
    steps = _offered(page, run, probed, step)
    series = _series(page, run, control)
    curves = training.loss_curves(database, series)
    if not steps:
        page.add("Training", run, curves)
        return
    page.steps, page.step = steps, steps[-1] if step is None else step
    probes, reader = Probes(database, run, steps), Reader(database, run)
    rivals, exact = Rivals(probes), ExactGaps(probes)
    page.add(
        "Rivals",
        run,
        rivals.table(),
        rivals.against_control(),
        rivals.gain_by("match"),
        rivals.gain_by("repeat"),
    )
    if exact.points.is_empty():
        page.add("Training", run, curves)
    else:
        _add_gaps(page, BinnedGaps(probes, series), exact, curves)
    add_text(page, reader, page.step)
    add_leaks(page, reader, probed[-1])


def _probed_steps(database: Database, run: str) -> list[int]:
    """Those with both splits. If there are none, those with val."""
    query = """
        select step from stored_scores where run = ? group by step having bool_or(split = 'val')
        qualify count(distinct split) = max(count(distinct split)) over () order by step
    """
    return database.frame(query, [run])["step"].to_list()


def _add_gaps(page: Page, bins: BinnedGaps, exact: ExactGaps, curves: Figure | None) -> None:
    run = bins.probes.run
    page.add(
        "The gap",
        run,
        bins.figure(),
        bins.table(),
        bins.spread_table(),
        bins.aligned_table(),
        bins.missing_mass(),
    )
    trajectories = [exact.trajectory(), exact.trajectories()] if len(page.steps) > 1 else []
    page.add("Training", run, curves, *trajectories)
    page.add(
        "Exact frequencies",
        run,
        exact.distribution(),
        exact.scatter(),
        exact.points_by_bin(),
        exact.losses(),
        exact.representative(),
    )


def _offered(page: Page, run: str, probed: list[int], step: int | None) -> list[int]:
    spread = {probed[round(at)] for at in np.linspace(0, len(probed) - 1, min(len(probed), MOST_STEPS))}
    if step is not None:
        known = f"Try {listed([str(each) for each in sorted(spread)], 'or')}." if probed else "It has none."
        require(step in probed, f"{run} has no probe to draw at step {step}. {known}")
        spread.add(step)
    if len(spread) < len(probed):
        page.notices.append(
            f"{len(spread)} of the {len(probed):,} probe steps are drawn. The views have them all."
        )
    return sorted(spread)


def _series(page: Page, run: str, control: str | None) -> dict[str, str]:
    """By run, its name in a legend."""
    ours = page.labels.get(run, run)
    if control is None:
        return {run: ours}
    return {run: ours, control: page.labels.get(control, control if ours == "control" else "control")}


def add_norms(page: Page, database: Database, run: str, control: str | None, beside: Database | None) -> None:
    """`beside` holds one other run, whose norms are shown in place of the control's."""
    other = next(iter(beside.catalog.runs)) if beside else control
    page.add(
        "Norms",
        run,
        training.norms(
            database,
            run,
            "norms",
            "Injection RMS",
            "What each memory adds to the hidden state, with the token embedding for scale. Norms that grow "
            "with the gap are a correlation, and do not show that one causes the other.",
        ),
        other
        and training.norms(
            beside or database,
            other,
            "norms-beside",
            "An independent run's norms",
            "A separate run, shown as background and never pooled with the figure above."
            + ("" if beside else " It is the control; the report's --beside option puts any other run here."),
        ),
    )


def add_methods(page: Page, database: Database, run: str) -> None:
    if database.catalog.runs[run]["state"] == "finished":
        page.add("Methods", run, Quotation(methods_of(database, run)))


def add_ledger(page: Page, database: Database, run: str) -> None:
    page.add(
        "Ledger",
        run,
        facts.ledger(database, run),
        facts.occupancy(database, run),
        facts.storage(database, run),
        facts.settings(database, run),
    )
