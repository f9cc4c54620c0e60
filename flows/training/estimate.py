"""What a run will take, worked out before anything large is allocated."""

import shutil
from dataclasses import dataclass, replace

import torch

from ...kernels.errors import GramgapError
from ...models.gpt import GPT, padded_vocabulary
from ...models.head import CHUNK_LOGITS
from ...models.runtime import Runtime
from ...models.schedule import Schedule
from ...models.settings import Settings
from ...warehouse.corpus import Corpus
from ...warehouse.store import Warehouse
from .memory import available_memory

BASE_MEMORY = 1e9  # Python, torch and the buffers of rows
IDENTITY_BYTES, SCORE_BYTES, TRACE_BYTES = 12, 3.5, 2  # on disk, a target


@dataclass(frozen=True)
class Estimate:
    """Sizes are in bytes, for one run; its control takes less."""

    device: str
    backbone_parameters: int
    table_parameters: int  # an upper bound for exact addressing
    tokens: int  # of train text that it draws on
    tokens_available: int
    steps: int
    passes: float
    memory: int
    memory_available: int
    disk: int
    disk_available: int

    def check(self) -> None:
        if self.memory > self.memory_available:
            raise GramgapError(
                f"This run needs about {self.memory / 1e9:,.1f} GB of memory on {self.device}, and "
                f"{self.memory_available / 1e9:,.1f} GB is free. Lower tables.rows or the model's size, "
                "or raise train.accumulation."
            )
        if self.disk > self.disk_available:
            raise GramgapError(
                f"This run needs about {self.disk / 1e6:,.0f} MB of disk, and "
                f"{self.disk_available / 1e6:,.0f} MB is free. Free some space, lower tables.rows, or use "
                "another --warehouse."
            )


def estimate(warehouse: Warehouse, settings: Settings, corpus: Corpus) -> Estimate:
    model, tables, train, probe = settings.model, settings.tables, settings.train, settings.probe
    runtime, sizes = Runtime.choose(train), corpus.artefact.manifest
    tokens = min(sizes["tokens"]["train"], settings.data.tokens or 1 << 62)
    sequences = -(-tokens // model.length)
    if settings.data.layout == "blocks":
        whole_contexts = tokens * (
            1 - settings.order * sizes["documents"]["train"] / sizes["tokens"]["train"]
        )
        sequences = -(
            -(settings.blocks.count or int(whole_contexts)) // (model.length // (settings.order + 2))
        )
    sequences = max(sequences, 1)
    schedule = Schedule(replace(settings, interventions=()), sequences)

    with torch.device("meta"):
        rowless = replace(tables, rows=1, addressing="hashed", min_r=0, init="zero")
        backbone = sum(
            each.numel() for each in GPT(replace(settings, tables=rowless), corpus.vocab_size).backbone()
        )
    exact = tables.addressing == "exact"
    rows = [
        min(tokens // max(tables.min_r, 1), corpus.vocab_size**n) if exact else tables.rows
        for n in tables.orders
    ]
    table_parameters = sum(rows) * model.width
    weights = 4 * (backbone + table_parameters)
    state = 4 * (3 * backbone + table_parameters * {"sgd": 1, "rmsprop": 2, "adamw": 3}[tables.optimizer])

    batch, half = train.batch * model.length, runtime.precision == "bfloat16"
    parts = model.layers * (1 + 0.5 * (settings.matrices.d + settings.matrices.c))
    per_token = parts * model.width * (44 if half else 72)
    if runtime.device == "cpu" and model.length <= 1024:
        per_token += (model.layers + 2) * model.heads * model.length * 2  # attention's weights are kept
    logits = 6 * max(CHUNK_LOGITS[runtime.device[:4]], 64 * padded_vocabulary(corpus.vocab_size))
    memory = (
        BASE_MEMORY + state + runtime.lanes * (8 * backbone + logits) + batch / train.accumulation * per_token
    )
    memory += 8 * batch * model.width * len(tables.orders)  # the tables' gradients

    probed = 4 * probe.sequences * model.length  # each split may run to twice its size
    disk = (
        weights
        + state * (1 + len(train.checkpoints))
        + probed * (IDENTITY_BYTES + SCORE_BYTES * len(schedule.probe_steps))
    )
    if probe.trace:
        disk += IDENTITY_BYTES * sequences * model.length + TRACE_BYTES * schedule.steps * batch * (
            1 + probe.trace_batches
        )

    on_cpu = runtime.device == "cpu"
    return Estimate(
        device=runtime.device,
        backbone_parameters=backbone,
        table_parameters=table_parameters,
        tokens=tokens,
        tokens_available=sizes["tokens"]["train"],
        steps=schedule.steps,
        passes=schedule.passes(schedule.steps),
        memory=int(memory),
        memory_available=available_memory() if on_cpu else _free_on_gpu(runtime.device),
        disk=int(disk),
        disk_available=shutil.disk_usage(warehouse.root).free,
    )


def _free_on_gpu(device: str) -> int:
    torch.cuda.empty_cache()  # an earlier run's blocks would count as taken
    return torch.cuda.mem_get_info(torch.device(device))[0]
