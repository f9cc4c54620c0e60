"""Everything that the command line does, as typed calls that need no Prefect.

Each name is imported on first use, so that asking a question never loads torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...kernels.errors import GramgapError as GramgapError
    from ..config import configure as configure
    from .corpora import builtin_corpus as builtin_corpus
    from .corpora import export_corpus as export_corpus
    from .corpora import ingest as ingest
    from .counting import count as count
    from .counting import lookup as lookup
    from .queries import headline as headline
    from .queries import runs as runs
    from .queries import sql as sql
    from .reports import report as report
    from .study import check_study as check_study
    from .study import control_name as control_name
    from .study import default_name as default_name
    from .study import run as run
    from .study import train_with_control as train_with_control
    from .training import dry_run as dry_run
    from .training import train as train

_HOMES = {
    "GramgapError": "...kernels.errors",
    "builtin_corpus": ".corpora",
    "export_corpus": ".corpora",
    "ingest": ".corpora",
    "count": ".counting",
    "lookup": ".counting",
    "configure": "..config",
    "sql": ".queries",
    "runs": ".queries",
    "headline": ".queries",
    "train": ".training",
    "dry_run": ".training",
    "run": ".study",
    "default_name": ".study",
    "control_name": ".study",
    "check_study": ".study",
    "train_with_control": ".study",
    "report": ".reports",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
