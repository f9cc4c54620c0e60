"""Everything that the command line does, as typed calls that need no Prefect.

Each name is imported on first use, so that asking a question never loads torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...kernels.errors import GramgapError as GramgapError
    from .corpora import builtin_corpus as builtin_corpus
    from .corpora import ingest as ingest

_HOMES = {
    "GramgapError": "...kernels.errors",
    "builtin_corpus": ".corpora",
    "ingest": ".corpora",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
