"""Everything that the command line does, as typed calls that need no Prefect.

Each name is imported on first use, so that asking a question never loads torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...kernels.errors import GramgapError as GramgapError
    from ...models.settings import Settings as Settings
    from ...models.settings import Tables as Tables
    from ...models.table_optimizer import TableOptimizer as TableOptimizer
    from ...models.tables import NgramMemory as NgramMemory
    from ...warehouse.ingestion.synthetic import MarkovSource as MarkovSource
    from ..config import configure as configure
    from ..config import configure_curriculum as configure_curriculum
    from ..sweep import read_sweep as read_sweep
    from .audits import audit as audit
    from .audits import retrain as retrain
    from .comparing import compare as compare
    from .corpora import builtin_corpus as builtin_corpus
    from .corpora import export_corpus as export_corpus
    from .corpora import ingest as ingest
    from .corpora import synthetic_corpus as synthetic_corpus
    from .counting import count as count
    from .counting import estimate_leaks as estimate_leaks
    from .counting import lookup as lookup
    from .curricula import audit_state as audit_state
    from .curricula import curriculum as curriculum
    from .curricula import curriculum_name as curriculum_name
    from .curricula import self_checks as self_checks
    from .curricula import train_curriculum as train_curriculum
    from .importing import import_losses as import_losses
    from .queries import headline as headline
    from .queries import leak_summary as leak_summary
    from .queries import runs as runs
    from .queries import sql as sql
    from .reanalysis import reanalyze as reanalyze
    from .recorder import Recorder as Recorder
    from .reports import report as report
    from .scoring import audit_model as audit_model
    from .scoring import score as score
    from .study import check_study as check_study
    from .study import default_name as default_name
    from .study import run as run
    from .study import settings_of as settings_of
    from .study import train_with_control as train_with_control
    from .sweeps import sweep as sweep
    from .training import dry_run as dry_run
    from .training import train as train
    from .upkeep import remove as remove
    from .upkeep import verify as verify

_NAMES = {
    "...kernels.errors": "GramgapError",
    "...models.settings": "Settings Tables",
    "...models.tables": "NgramMemory",
    "...models.table_optimizer": "TableOptimizer",
    "...warehouse.ingestion.synthetic": "MarkovSource",
    "..config": "configure configure_curriculum",
    "..sweep": "read_sweep",
    ".corpora": "builtin_corpus export_corpus ingest synthetic_corpus",
    ".counting": "count estimate_leaks lookup",
    ".training": "dry_run train",
    ".study": "check_study default_name run settings_of train_with_control",
    ".queries": "headline leak_summary runs sql",
    ".comparing": "compare",
    ".reports": "report",
    ".reanalysis": "reanalyze",
    ".audits": "audit retrain",
    ".scoring": "audit_model score",
    ".importing": "import_losses",
    ".recorder": "Recorder",
    ".curricula": "audit_state curriculum curriculum_name self_checks train_curriculum",
    ".sweeps": "sweep",
    ".upkeep": "remove verify",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
