"""Draw reports from stored rows. Nothing here loads torch."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...kernels.errors import GramgapError
from ...queries.report.compose import compose
from ...warehouse.files import fingerprint, replacing
from ...warehouse.store import Warehouse, WarehouseLike, package_version
from .. import progress


def report(
    *runs: str,
    out: str | os.PathLike[str] | None = None,
    beside: str | None = None,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    figures: str | os.PathLike[str] | None = None,
    sweep: str | None = None,
    notices: Sequence[str] = (),
    keep_leaked: bool = False,
    warehouse: WarehouseLike = None,
) -> Path:
    """One HTML file for a run, or a comparison of several. Returns its path.

    `beside` names a run whose norms are shown as background; `figures` is a folder for every chart as
    SVG and PNG; `sweep` titles a report that only compares. With `keep_leaked` there is no verdict.
    """
    warehouse, runs = Warehouse(warehouse), tuple(dict.fromkeys(runs))
    if not runs:
        raise GramgapError("Name at least one run to report on. `gramgap runs` lists them.")
    name = sweep or (
        runs[0] if len(runs) == 1 else f"{runs[0][:40]}-and-{len(runs) - 1}-more-{fingerprint(runs)[:6]}"
    )
    path = Path(out) if out else warehouse.report_path(report_name(name, order, bins, keep_leaked))
    if path.suffix.lower() not in (".html", ".htm"):
        raise GramgapError(f"A report is HTML, so its file must end in .html, not {path.name!r}.")
    with progress.bar("report"):
        title = sweep or (
            " and ".join(runs) if len(runs) <= 3 else f"{runs[0]} and {len(runs) - 1} more runs"
        )
        page = compose(
            warehouse, runs, title, beside, order, bins, details=sweep is None, keep_leaked=keep_leaked
        )
        page.notices += notices
        with replacing(path) as draft:
            draft.write_text(page.html(package_version()), encoding="utf-8")
        for format in ("svg", "png") if figures else ():
            for file, drawn in page.pictures(format):
                with replacing(Path(figures or "") / file) as draft:
                    draft.write_bytes(drawn)
    return path


def report_name(name: str, order: int | None, bins: Sequence[int] | None, keep_leaked: bool) -> str:
    """Another order, other bins or leaked documents never replace the default report."""
    name = name if len(name.encode()) <= 160 else f"{name[:40]}-{fingerprint(name)[:8]}"
    if order:
        name += f".order-{order}"
    if bins:
        name += f".bins-{fingerprint(list(bins))[:6]}"
    return f"{name}.with-leaks" if keep_leaked else name
