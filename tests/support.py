"""What tests of several folders share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gramgap.flows import api
from gramgap.warehouse.configs import dotted

ROOT = Path(__file__).parents[1]
GRAMGAP = [str(Path(sys.executable).with_name("gramgap"))]
AWKWARD = "exp[1]/run=3/it's here"
SOURCE = api.MarkovSource(vocab_size=32, order=2, continuations=3, documents=300, length=24)
SMALL = {
    "corpus": "small",
    "model": {"width": 16, "length": 16},
    "tables": {"rows": 4096},
    "train": {"epochs": 2, "batch": 64},
    "probe": {"sequences": 64},
}


def small(**changes):
    """Fourteen steps on SOURCE. Keys are written with `__` for the dot."""
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    return api.configure("tiny", changes=dict(dotted(SMALL)) | changes)


def plan_of(store, settings):
    from gramgap.flows.studies.training.data import ingest_for
    from gramgap.flows.studies.training.planning import Planner

    return Planner(store).plan(settings, ingest_for(store, settings))


OWN_MEMORY = """
import numpy as np, torch
from torch import nn
from torch.nn import functional as F
from gramgap.flows import api
{head}

class Mine(api.Memory):
    def __init__(self, shape, {signature}):
        super().__init__()
        self.sites, self.table = ("input",), api.Rows(rows, shape.width)
        {init}

    def forward(self, site, hidden, batch):
        {before}
        return {read}

    {more}
"""


def own_memory(folder, read="self.table(batch.inputs)", signature="rows: int = 33", **changes):
    """Write mine.py, and give small settings with it as their only memory."""
    parts = {name: changes.pop(name, "") for name in ("head", "init", "before", "more")}
    (folder / "mine.py").write_text(OWN_MEMORY.format(read=read, signature=signature, **parts))
    return small(tables="none", mine__use=f"{folder}/mine.py:Mine", **changes)


def every_key():
    """Those with a dot, of the core and of every built-in design."""
    from gramgap.flows.config import known_keys
    from gramgap.models.designs import Part, built_in

    parts = [(name, Part(name)) for name in built_in("memories")]
    parts += [("backbone", Part(name, kind="backbones")) for name in built_in("backbones")]
    of_parts = {f"{name}.{key}" for name, part in parts for key in part.design.defaults}
    return {key for key in known_keys(api.Settings) if "." in key} | of_parts


def gramgap(*arguments, fails=False, prefix=(), env=None, binary=False, **options):
    """Run the real command. It never shows a traceback."""
    command = [*prefix, *GRAMGAP, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=not binary, env=os.environ | (env or {}), **options
    )
    assert bool(done.returncode) == fails and "Traceback" not in str(done.stderr), done.stdout + done.stderr
    return done.stderr if fails else done.stdout


def rows_of(run, warehouse=None):
    """Everything that a run measured, without its name."""
    orders = {"losses": "step, split, idx", "trace": "step, split, idx", "steps": "step"}
    return [
        api.sql(
            f"select columns(lambda c: c not in ('run', 'sample')) from {view} order by {order}",
            runs=[run],
            warehouse=warehouse,
        ).rows()
        for view, order in orders.items()
    ]


def ingest_ids(folder, name, train, val, **options):
    for split, documents in ("train", train), ("val", val):
        pq.write_table(
            pa.table({"input_ids": [np.array(each, np.int64) for each in documents]}),
            folder / f"{name}-{split}.parquet",
        )
    return api.ingest(name, folder / f"{name}-train.parquet", folder / f"{name}-val.parquet", **options)


def small_toml():
    return "\n".join(['preset = "tiny"', *(f"{key} = {json.dumps(value)}" for key, value in dotted(SMALL))])


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.1)
    return result
