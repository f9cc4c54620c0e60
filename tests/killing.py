"""The steps of a whole study, each of which can be run in a process that is killed partway."""

import json
import os
import signal
import sys
import threading
import time

import torch._dynamo  # noqa: F401  (an optimiser would import it, slowly, in every process)
from support import SOURCE, small

from gramgap.flows import api
from gramgap.flows.api import audits, study  # noqa: F401
from gramgap.flows.studies import curriculum, reports  # noqa: F401
from gramgap.warehouse import runs
from gramgap.warehouse.store import Warehouse

BRIEF = {"stage_steps": [3, 3, 3, 3, 3], "batch_size": 8, "dev_trials": 2, "test_trials": 5}
PHASES = {
    "ingest": lambda store: api.ingest("small", store.root.parent / "rows.jsonl", warehouse=store),
    "count": lambda store: api.count("small", 9, memory="1MB", warehouse=store),
    "train": lambda store: api.train(small(probe__trace=True), "a", warehouse=store),
    "probe": lambda store: api.train(
        small(probe__per_epoch=7, tables__optimizer="adamw"), "b", warehouse=store
    ),
    "audit": lambda store: api.audit("a", modes=["zero", "resample"], warehouse=store),
    "report": lambda store: api.report("a", warehouse=store),
    "curriculum": lambda store: api.curriculum(api.configure_curriculum("tiny", BRIEF), "c", warehouse=store),
}
VIEWS = {
    "documents": "from documents",
    "contexts": "from contexts",
    "losses": "select * exclude (sample) from losses",
    "trace": "select * exclude (sample) from trace",
    "steps": "from steps",
    "occupancy": "from occupancy",
    "audits": "select run, pathway, mode, doc, pos, loss from audit_losses",
    "trials": "from trials",
}


def write_input(folder):
    (folder / "rows.jsonl").write_text(
        "\n".join(json.dumps({"input_ids": row}) for row in SOURCE.generate().tolist())
    )


def perform(phase, root, after_seconds=None, after_operations=None):
    """Die after so long, or just before the nth file operation. Otherwise, say how many of each it took."""
    os.environ["GRAMGAP_CHECKPOINT_SECONDS"] = "0.04"
    runs.FLUSH_SECONDS = 0.01, 0.01
    operations, began = [], time.monotonic()

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def watch(event, arguments):
        if event in ("open", "os.rename", "os.remove", "os.mkdir") and str(root) in str(arguments[0]):
            operations.append(event)
            if len(operations) == after_operations:
                die()

    sys.addaudithook(watch)
    if after_seconds is not None:
        timer = threading.Timer(after_seconds, die)
        timer.daemon = True
        timer.start()
    PHASES[phase](Warehouse(root))
    (root.parent / "took.json").write_text(json.dumps([time.monotonic() - began, len(operations)]))


def visible(root):
    """Every row that a user can see, by view and by the whole that it must come in."""
    wholes = {}
    if (root / "gramgap.json").exists():
        assert api.verify(warehouse=root) == []
        for view, query in VIEWS.items():
            rows = api.sql(f"from ({query}) order by all", warehouse=root)
            by = [
                column
                for column in ("run", "step", "pathway", "mode", "corpus", "n", "wiped")
                if column in rows.columns
            ]
            wholes |= {(view, *key): part.rows() for key, part in rows.partition_by(by, as_dict=True).items()}
        finished = api.runs(warehouse=root).filter(state="finished")
        wholes |= {("finished", *row): True for row in finished["run", "steps"].rows()}
    return wholes | {
        ("report", path.name): path.read_text().endswith("</html>") for path in root.glob("reports/*.html")
    }
