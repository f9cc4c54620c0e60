"""What the corpus already knows of a stored run's targets: their matches, and the count baseline."""

from ..warehouse.baseline import add_baseline
from ..warehouse.baseline_run import name_baseline
from ..warehouse.catalog import Catalog
from ..warehouse.corpus import Corpus
from ..warehouse.derived import of_blocks
from ..warehouse.jobs import Map
from ..warehouse.matching.storing import store_matches
from ..warehouse.relations import baseline_of
from ..warehouse.store import Artefact, Warehouse
from . import progress
from .jobs import shown_jobs


def match_run(warehouse: Warehouse, name: str, memory: str | int = "4GB", map: Map = map) -> None:
    """Match the targets of its probes and audits against train, unless that is done."""
    catalog = Catalog(warehouse, [name])
    samples = [catalog.get("samples", use.sample) for use in catalog.uses(traced=False)]
    store_matches(warehouse, Corpus.of_run(warehouse, name), samples, shown_jobs("probes", memory, map))


def analyse_run(
    warehouse: Warehouse, name: str, memory: str | int = "4GB", map: Map = map, named: bool = False
) -> None:
    """Match a finished run, and score its count baseline. Once `named`, that is the run `RUN-counts` too."""
    match_run(warehouse, name, memory, map)
    text = _trained_text(warehouse, warehouse.named("runs", name), Corpus.of_run(warehouse, name))
    with progress.bar("count baseline"):
        add_baseline(warehouse, name, text, shown_jobs("5-grams", memory, map))
    if named or baseline_of(warehouse, name):
        name_baseline(warehouse, name)


def _trained_text(warehouse: Warehouse, run: Artefact, corpus: Corpus) -> Corpus:
    """A rival must not see text that the run did not."""
    if run["study"] != "frequency" or run["config"]["data"]["layout"] != "blocks":
        return corpus
    from ..models.sequences import BlockRows
    from ..models.settings import Settings
    from .config import restore
    from .training.data import RunData

    blocks = RunData(warehouse, restore(Settings, run["config"]), corpus).dataset.training
    assert isinstance(blocks, BlockRows)
    return of_blocks(warehouse, corpus, blocks.occurrences, blocks.order)
