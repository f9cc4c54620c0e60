"""Draw reports from stored rows. Nothing here loads torch."""

import html
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from altair.utils.schemapi import debug_mode

from ...kernels.errors import require
from ...queries.findings.run import Finding
from ...queries.report.compose import compose
from ...queries.report.html import as_html
from ...queries.report.pictures import pictures
from ...warehouse.files import fingerprint, replacing
from ...warehouse.store import Warehouse, WarehouseLike, package_version
from .. import progress

SUFFIXES = ".html", ".htm"


class Report(type(Path())):
    """The path of a report. Jupyter shows the report itself."""

    finding: Finding  # the one that heads it, so that a command need not work it out again

    def __reduce__(self) -> tuple[Any, ...]:
        """A plain path would lose the finding on its way back from a Dask worker."""
        return *super().__reduce__(), vars(self)

    def _repr_html_(self) -> str | None:
        if self.suffix.lower() not in SUFFIXES:  # as for its `parent`, which is of this class too
            return None
        page = html.escape(self.read_text(encoding="utf-8"))
        return (
            f'<iframe title="{html.escape(self.stem)}" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 760px; border: 0" srcdoc="{page}"></iframe>'
        )


def report(
    *runs: str,
    out: str | os.PathLike[str] | None = None,
    beside: str | None = None,
    labels: Mapping[str, str] | None = None,
    step: int | None = None,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    figures: str | os.PathLike[str] | None = None,
    sweep: str | None = None,
    notices: Sequence[str] = (),
    keep_leaked: bool = False,
    warehouse: WarehouseLike = None,
) -> Report:
    """One HTML file for a run, or a comparison of several. Returns its path, which Jupyter shows inline.

    `beside` names a run whose norms are shown as background; `labels` names runs' series; `step` is the
    probe that is drawn; `figures` is a folder for every chart as PDF, SVG and PNG; `sweep` titles a report
    that only compares. With `keep_leaked` there is no verdict.
    """
    warehouse = Warehouse(warehouse)
    if out:
        require(
            Path(out).suffix.lower() in SUFFIXES,
            f"A report is HTML, so its file must end in .html, not {Path(out).name!r}.",
        )
    with progress.bar("report"):
        page = compose(
            warehouse,
            runs,
            sweep=sweep,
            beside=beside,
            labels=labels,
            step=step,
            order=order,
            bins=bins,
            keep_leaked=keep_leaked,
        )
        page.notices += notices
        path = Report(out or warehouse.report_path(report_name(page.name, order, bins, keep_leaked)))
        assert page.headed_by is not None
        path.finding = page.headed_by
        with replacing(path) as draft:
            draft.write_text(as_html(page, package_version()), encoding="utf-8")
    if figures:
        with progress.bar("figures"):
            for name, drawn in pictures(page):
                with replacing(Path(figures) / name) as draft:
                    draft.write_bytes(drawn)
    return path


def charts(
    *runs: str,
    width: int = 560,
    beside: str | None = None,
    labels: Mapping[str, str] | None = None,
    step: int | None = None,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    keep_leaked: bool = False,
    warehouse: WarehouseLike = None,
) -> dict[str, Any]:
    """Every figure of the runs' report, by name, as an Altair chart that holds its rows."""
    require(width >= 200, f"A chart needs a width of 200 or more, not {width}.")
    page = compose(
        Warehouse(warehouse),
        runs,
        beside=beside,
        labels=labels,
        step=step,
        order=order,
        bins=bins,
        keep_leaked=keep_leaked,
    )
    with debug_mode(False):  # Altair checks a chart when it is shown
        return {figure.name: page.chart(figure, width) for figure in page.figures}


def report_name(name: str, order: int | None, bins: Sequence[int] | None, keep_leaked: bool) -> str:
    """Another order, other bins or leaked documents never replace the default report."""
    name = name if len(name.encode()) <= 160 else f"{name[:40]}-{fingerprint(name)[:8]}"
    if order:
        name += f".order-{order}"
    if bins:
        name += f".bins-{fingerprint(list(bins))[:6]}"
    return f"{name}.with-leaks" if keep_leaked else name
