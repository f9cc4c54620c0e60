"""What a reader must be told about a run's leaked documents."""

import shlex

from ..warehouse.catalog import Leaks
from .database import Database

CAVEATS: dict[Leaks | None, str] = {
    "kept": "Leaked documents are kept in the figures of {name}, so text copied from train counts as val.",
    "unchecked": (
        "{name} has not been checked for leaks, so text copied from train may count as val. "
        "To check it: gramgap reanalyze {quoted}"
    ),
    "rows too short": (
        "Some of this corpus's val text is copied from train, and the rows of {name} are too short to show "
        "which. Probe rows that hold 16 tokens or more of a document."
    ),
    "val is train text": (
        "The val blocks of {name} are an independent resampling of the train occurrences, not held-out text."
    ),
}


def leak_caveat(name: str, leaks: Leaks | None) -> str | None:
    """Why the run can have no verdict, if it cannot."""
    return CAVEATS[leaks].format(name=name, quoted=shlex.quote(name)) if leaks in CAVEATS else None


def leak_finding(database: Database, run: str) -> str | None:
    """How many of its documents are leaked, if any are."""
    rows = database.frame("from leakage where run = ? and leaked_docs > 0 order by split desc", [run])
    shares = [
        f"{leaked:,} of {docs:,} probed {split} documents ({share:.1%})"
        for split, docs, leaked, share in rows["split", "docs", "leaked_docs", "leaked_share"].iter_rows()
    ]
    if not shares:
        return None
    fate = "kept in" if database.catalog.keep_leaked else "left out of"
    return (
        f"Leaked: {' and '.join(shares)} are mostly copies of other train text. "
        f"They are {fate} every gap and difference."
    )
