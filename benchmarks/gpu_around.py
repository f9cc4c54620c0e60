"""Around a GPU's step: the start and end of the preset `full`, and gramgap's parts in somebody's own loop.

python benchmarks/gpu_around.py [loop] [full]
"""

import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from gramgap.flows import api
from gramgap.flows.studies.training import running

VOCAB, BATCH, LENGTH, WIDTH = 8192, 64, 512, 384


class Theirs(nn.Module):
    def __init__(self, memory):
        super().__init__()
        layer = nn.TransformerEncoderLayer(WIDTH, 6, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
        self.tokens, self.memory, self.head = nn.Embedding(VOCAB, WIDTH), memory, nn.Linear(WIDTH, VOCAB)
        self.layers = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(LENGTH))

    def forward(self, inputs):
        x = self.tokens(inputs) + (self.memory(inputs) if self.memory else 0)
        return self.head(self.layers(x, self.mask, is_causal=True))


def seconds_a_step(batches, steps, memory=None, recorder=None):
    model = Theirs(memory).cuda()
    dense = [each for name, each in model.named_parameters() if not name.startswith("memory.")]
    optimizers = [
        torch.optim.AdamW(dense, 1e-4, fused=True),
        *([api.TableOptimizer(memory.parameters())] if memory else []),
    ]
    for step in range(-10, steps):
        if step == 0:
            torch.cuda.synchronize()
            began = time.perf_counter()
        rows = batches[step % len(batches)]
        with torch.autocast("cuda", torch.bfloat16):
            losses = F.cross_entropy(
                model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten(), reduction="none"
            )
        losses.mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        if recorder:
            recorder.record(step + 10, rows[:, :-1], rows[:, 1:], losses)
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / steps


def loop(corpus, warehouse):
    tokens = corpus.train.tokens[: 200 * BATCH * (LENGTH + 1)].astype(np.int64)
    batches = torch.from_numpy(tokens).view(-1, BATCH, LENGTH + 1).cuda()
    plain = seconds_a_step(batches, 100)
    with api.Recorder("warm", corpus, warehouse=warehouse) as recorder:
        seconds_a_step(batches, 1, recorder=recorder)
    with api.Recorder("recorded", corpus, warehouse=warehouse) as recorder:
        recorded = seconds_a_step(batches, 500, recorder=recorder)
    remembering = seconds_a_step(batches, 100, memory=api.NgramMemory(WIDTH))
    print(
        f"a loop of {plain * 1e3:.1f} ms: {recorded / plain - 1:+.1%} with a Recorder, "
        f"{remembering / plain - 1:+.1%} with NgramMemory"
    )


def full(corpus, warehouse):
    """For 80 steps, which are too few to compile."""
    moments, store = [time.perf_counter()], running._store
    running._store = lambda *given: (moments.append(time.perf_counter()), store(*given))
    traced = running._store_traced
    running._store_traced = lambda *given: (
        traced(*given),
        print(f"full: samples stored at {time.perf_counter() - moments[0]:.0f} s"),
    )
    changes = {"corpus": corpus.name, "train.steps": 80, "probe.steps": [80]}
    api.train(api.configure("full", changes=changes), "full", warehouse=warehouse)
    print(
        f"full: {moments[1] - moments[0]:.0f} s to the first step, {np.median(np.diff(moments)) * 1e3:.0f} "
        f"ms a traced step, {time.perf_counter() - moments[-1]:.0f} s after the last"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        source = api.MarkovSource(vocab_size=VOCAB, order=2, continuations=8, documents=10_000, length=1000)
        made = api.synthetic_corpus("markov", source, warehouse=folder)
        api.count(made, warehouse=folder)
        for name in sys.argv[1:] or ["loop", "full"]:
            {"loop": loop, "full": full}[name](made, folder)
