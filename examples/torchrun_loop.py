"""A nanochat-style loop on several ranks. The lines marked `gramgap` are all that recording it adds.

torchrun --standalone --nproc-per-node 2 examples/torchrun_loop.py [STEPS] [NAME]
"""

import os
import sys
from contextlib import nullcontext

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from gramgap.flows import api

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 300
NAME = sys.argv[2] if len(sys.argv) > 2 else "torchrun-loop"
BATCH, MICRO_BATCH, PROBE = 32, 8, 256  # rows: of a step on all ranks, of a forward pass, of a probe
LENGTH, WIDTH, VOCABULARY = 64, 64, 512
BOS = VOCABULARY


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY + 1, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.memory = api.NgramMemory(WIDTH, api.Tables(rows=1 << 15), separator=BOS)
        self.block = nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY + 1))

    def forward(self, inputs, targets):
        x = self.tokens(inputs) + self.positions.weight + self.memory(inputs)
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, x.device)
        logits = self.head(self.block(x, mask, is_causal=True))
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")


def packed(split):
    """[rows, 3, LENGTH + 1]: the id, doc and pos of each token. A BOS stands before each document."""
    cells = np.stack([split.tokens, *split.locate(np.arange(len(split.tokens)))])
    cells = np.insert(cells, split.starts[:-1], [[BOS], [-1], [-1]], axis=1)
    return torch.tensor(cells).unfold(1, LENGTH + 1, LENGTH).transpose(0, 1)


def batch_of(rows):
    ids, docs, pos = rows.to(device).unbind(1)
    return ids[:, :-1], ids[:, 1:], {"docs": docs[:, 1:], "pos": pos[:, 1:]}


device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
assert BATCH % (ranks * MICRO_BATCH) == 0, "The ranks must share a step's rows in whole micro-batches."

corpus = api.builtin_corpus(VOCABULARY, documents=600)
shuffling = torch.Generator().manual_seed(0)
data = {split: packed(corpus.split(split)) for split in ("train", "val")}
data = {split: rows[torch.randperm(len(rows), generator=shuffling)] for split, rows in data.items()}
epoch_rows = len(data["train"]) // BATCH * BATCH
shard = data["train"][rank:epoch_rows:ranks]
probes = {split: rows[rank:PROBE:ranks].split(MICRO_BATCH) for split, rows in data.items()}

torch.manual_seed(0)
model = GPT().to(device)
parallel = DistributedDataParallel(model)
backbone = [weight for name, weight in model.named_parameters() if not name.startswith("memory.")]
optimizers = [torch.optim.AdamW(backbone, 3e-3), api.TableOptimizer(model.memory.parameters())]

with api.Recorder(NAME, corpus, separator=BOS, config={"seed": 0}) as recorder:  # gramgap: one on each rank
    for step in range(1, STEPS + 1):
        first, epoch = (step - 1) * BATCH // ranks % len(shard), step * BATCH / epoch_rows
        micro_batches = shard[first : first + BATCH // ranks].split(MICRO_BATCH)
        for number, (inputs, targets, places) in enumerate(map(batch_of, micro_batches), 1):
            with nullcontext() if number == len(micro_batches) else parallel.no_sync():
                losses = parallel(inputs, targets)
                (losses.mean() / len(micro_batches)).backward()
            recorder.record(step, inputs, targets, losses, epoch=epoch, **places)  # gramgap
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        if step % 100 == 0 or step == STEPS:
            with torch.no_grad():
                for split, batches in probes.items():
                    for inputs, targets, places in map(batch_of, batches):
                        losses = model(inputs, targets)
                        recorder.probe(step, split, inputs, targets, losses, **places)  # gramgap

dist.barrier()  # the run is finished once every rank has closed
if rank == 0:
    print(api.headline(NAME).select("bin", "n_train", "n_val", "gap", "gap_low", "gap_high"))
    print("Report:", api.report(NAME))  # gramgap
dist.destroy_process_group()
