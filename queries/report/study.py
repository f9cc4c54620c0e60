"""The frequency study of one run, in reading order."""

import numpy as np

from ..database import Database
from ..findings.run import finding_of
from . import facts, training
from .frequency import FrequencyFigures
from .leaks import add_leaks
from .page import Page
from .rivals import Rivals
from .text import Reader, add_text, verbatim_finding
from .verdicts import add_verdict

MOST_STEPS = 16


def add_study(page: Page, database: Database, run: str, control: str | None, beside: Database | None) -> None:
    """`beside` holds one other run, whose norms are shown in place of the control's."""
    probed = database.frame(
        "select step from stored_scores where run = ? group by step having count(distinct split) = 2 "
        "order by step",
        [run],
    )["step"]
    page.steps = sorted(
        {probed[round(at)] for at in np.linspace(0, len(probed) - 1, min(len(probed), MOST_STEPS))}
    )
    page.notices += facts.run_notices(database, run)
    if len(probed) > MOST_STEPS:
        page.notices.append(
            f"{MOST_STEPS} of the {len(probed):,} probe steps are drawn. The views have them all."
        )
    curves = training.loss_curves(page, database, run, control)
    reader, finding = Reader(database, run), finding_of(database, run)
    page.findings += finding.sentences
    page.remarks += [
        *filter(None, [finding.advice]),
        *finding.remarks,
        *verbatim_finding(database, run, control),
    ]
    add_verdict(page, database, run)
    figures = FrequencyFigures(page, database, run, control) if page.steps else None

    if figures is None or figures.points.is_empty():
        page.add("Training", curves)
        page.steps = []
    else:
        rivals = Rivals(figures)
        page.add(
            "The gap",
            "r is how often a target's exact context occurs in the train corpus. "
            "The gap is mean val loss less mean train loss, with weights frozen. "
            "A model that only memorises shows it most where r is small.",
            figures.binned_gap(),
            figures.bin_table(),
            figures.spread_table(),
            figures.aligned_table(),
            figures.missing_mass(),
        )
        page.add(
            "Rivals",
            rivals.table(),
            figures.against_control(rivals.control),
            rivals.gain_by("match"),
            rivals.gain_by("repeat"),
        )
        add_text(page, reader, page.steps[-1])
        corpus, order = database.frame("select corpus, n from stored_runs where run = ?", [run]).row(0)
        page.add(
            "Exact frequencies",
            figures.distribution(corpus, order),
            figures.scatter(),
            figures.points_by_bin(),
            figures.losses(),
            figures.representative(),
        )
        page.add("Training", curves, figures.trajectory(), figures.trajectories())

    if len(probed):
        add_leaks(page, reader, probed[-1])
    other = next(iter(beside.catalog.runs)) if beside else control
    page.add(
        "Norms",
        training.norms(
            page,
            database,
            run,
            "Injection RMS",
            "What each memory adds to the hidden state, with the token embedding for scale; train solid, "
            "val dashed. Norms that grow with the gap are a correlation, and do not show that one causes "
            "the other.",
        ),
        other
        and training.norms(
            page,
            beside or database,
            other,
            f"An independent run's norms: {other}",
            "A separate run, shown as background and never pooled with the figure above."
            + ("" if beside else " It has no memory; the report's --beside option puts any other run here."),
        ),
    )


def add_ledger(page: Page, database: Database, run: str) -> None:
    page.add(
        "Ledger",
        facts.ledger(database, run),
        facts.occupancy(database, run),
        facts.storage(database, run),
        facts.settings(database, run),
    )
