"""What a run will take, worked out before anything large is allocated."""

import shutil
from dataclasses import dataclass, replace

import torch

from ....kernels.arithmetic import divide_up
from ....kernels.errors import GramgapError
from ....models.footprint import Footprint
from ....models.model import LanguageModel
from ....models.runtime import Runtime
from ....models.schedule import Schedule
from ....warehouse.corpus import Corpus
from ....warehouse.free_memory import available_memory
from ....warehouse.store import Warehouse

IDENTITY_BYTES, SCORE_BYTES, TRACE_BYTES = 12, 3.5, 2  # on disk, a target


@dataclass(frozen=True)
class Estimate:
    """Sizes are in bytes, for one run; its control takes less."""

    device: str
    backbone_parameters: int
    memory_parameters: int  # beside their rows
    table_parameters: int  # in rows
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
                f"{self.memory_available / 1e9:,.1f} GB is free. Lower the number of rows or the model's "
                "size, or raise train.accumulation."
            )
        if self.disk > self.disk_available:
            raise GramgapError(
                f"This run needs about {self.disk / 1e6:,.0f} MB of disk, and "
                f"{self.disk_available / 1e6:,.0f} MB is free. Free some space, lower the number of rows, "
                "or use another --warehouse."
            )


def estimate(warehouse: Warehouse, sketch: LanguageModel, corpus: Corpus) -> Estimate:
    settings = sketch.settings
    model, train, probe = settings.model, settings.train, settings.probe
    runtime, sizes = Runtime.choose(train), corpus.artefact.manifest
    tokens = min(sizes["tokens"]["train"], settings.data.tokens or 1 << 62)
    sequences = divide_up(tokens, model.length)
    if settings.data.layout == "blocks":
        share_without_context = settings.order * sizes["documents"]["train"] / sizes["tokens"]["train"]
        blocks = settings.blocks.count or int(tokens * (1 - share_without_context))
        sequences = divide_up(blocks, model.length // (settings.order + 2))
    sequences = max(sequences, 1)
    schedule = Schedule(replace(settings, interventions=()), sequences)

    size = Footprint.of(sketch, runtime)
    batch = train.batch * model.length
    probed = 4 * probe.sequences * model.length  # each split may run to twice its size
    disk = (
        size.weights
        + size.state * (1 + len(train.checkpoints))
        + probed * (IDENTITY_BYTES + SCORE_BYTES * len(schedule.probe_steps))
    )
    if probe.trace:
        disk += IDENTITY_BYTES * sequences * model.length + TRACE_BYTES * schedule.steps * batch * (
            1 + probe.trace_batches
        )

    on_cpu = runtime.device == "cpu"
    return Estimate(
        device=runtime.device,
        backbone_parameters=size.in_backbone,
        memory_parameters=size.in_memories,
        table_parameters=size.in_rows,
        tokens=tokens,
        tokens_available=sizes["tokens"]["train"],
        steps=schedule.steps,
        passes=schedule.passes(schedule.steps),
        memory=size.training,
        memory_available=available_memory() if on_cpu else _free_on_gpu(runtime.device),
        disk=int(disk),
        disk_available=shutil.disk_usage(warehouse.root).free,
    )


def _free_on_gpu(device: str) -> int:
    torch.cuda.empty_cache()  # an earlier run's blocks would count as taken
    return torch.cuda.mem_get_info(torch.device(device))[0]
