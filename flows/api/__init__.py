"""Everything that the command line does, as typed calls that need no Prefect.

Each name is imported on first use, so that asking a question never loads torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...kernels.errors import GramgapError as GramgapError
    from ...models.curriculum.network import Frames as Frames
    from ...models.curriculum.network import Network as Network
    from ...models.curriculum.retina import Retina as Retina
    from ...models.hashing import hash_rows as hash_rows
    from ...models.interface import Backbone as Backbone
    from ...models.interface import Batch as Batch
    from ...models.interface import Group as Group
    from ...models.interface import Memory as Memory
    from ...models.interface import Shape as Shape
    from ...models.memories.tables import Tables as Tables
    from ...models.ngram_memory import NgramMemory as NgramMemory
    from ...models.rows import Rows as Rows
    from ...models.settings import Settings as Settings
    from ...models.table_optimizer import TableOptimizer as TableOptimizer
    from ...warehouse.ingestion.synthetic import MarkovSource as MarkovSource
    from ..config import configure as configure
    from ..curriculum_config import configure_curriculum as configure_curriculum
    from ..studies.corpora import builtin_corpus as builtin_corpus
    from ..studies.curriculum.auditing import audit_state as audit_state
    from ..studies.curriculum.study import curriculum as curriculum
    from ..studies.curriculum.study import curriculum_name as curriculum_name
    from ..studies.curriculum.training import self_checks as self_checks
    from ..studies.curriculum.training import train_curriculum as train_curriculum
    from ..studies.reports import charts as charts
    from ..studies.reports import report as report
    from ..sweep import read_sweep as read_sweep
    from .audits import audit as audit
    from .audits import retrain as retrain
    from .bundles import bundle as bundle
    from .callback import RecorderCallback as RecorderCallback
    from .comparing import compare as compare
    from .corpora import export_corpus as export_corpus
    from .corpora import ingest as ingest
    from .corpora import synthetic_corpus as synthetic_corpus
    from .counting import count as count
    from .counting import estimate_leaks as estimate_leaks
    from .counting import lookup as lookup
    from .findings import finding as finding
    from .importing import import_losses as import_losses
    from .models import check as check
    from .models import generate as generate
    from .models import load as load
    from .queries import headline as headline
    from .queries import leak_summary as leak_summary
    from .queries import runs as runs
    from .queries import sql as sql
    from .reanalysis import reanalyze as reanalyze
    from .recorder import Recorder as Recorder
    from .scoring import audit_model as audit_model
    from .scoring import score as score
    from .study import check_study as check_study
    from .study import default_name as default_name
    from .study import dry_run as dry_run
    from .study import run as run
    from .study import settings_of as settings_of
    from .study import train as train
    from .study import train_with_control as train_with_control
    from .sweeps import sweep as sweep
    from .upkeep import remove as remove
    from .upkeep import verify as verify

_NAMES = {
    "...kernels.errors": "GramgapError",
    "...models.settings": "Settings",
    "...models.interface": "Backbone Batch Group Memory Shape",
    "...models.rows": "Rows",
    "...models.hashing": "hash_rows",
    "...models.memories.tables": "Tables",
    "...models.ngram_memory": "NgramMemory",
    "...models.table_optimizer": "TableOptimizer",
    "...warehouse.ingestion.synthetic": "MarkovSource",
    "..config": "configure",
    "..curriculum_config": "configure_curriculum",
    "..sweep": "read_sweep",
    "..studies.corpora": "builtin_corpus",
    ".corpora": "export_corpus ingest synthetic_corpus",
    ".counting": "count estimate_leaks lookup",
    ".models": "check generate load",
    ".study": "check_study default_name dry_run run settings_of train train_with_control",
    ".queries": "headline leak_summary runs sql",
    ".comparing": "compare",
    ".findings": "finding",
    "..studies.reports": "charts report",
    ".bundles": "bundle",
    ".reanalysis": "reanalyze",
    ".audits": "audit retrain",
    ".scoring": "audit_model score",
    ".importing": "import_losses",
    ".recorder": "Recorder",
    ".callback": "RecorderCallback",
    "...models.curriculum.network": "Frames Network",
    "...models.curriculum.retina": "Retina",
    "..studies.curriculum.auditing": "audit_state",
    "..studies.curriculum.study": "curriculum curriculum_name",
    "..studies.curriculum.training": "self_checks train_curriculum",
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
