"""A plain nanoGPT-style loop with an n-gram memory. The lines marked `gramgap` are all that it adds.

python examples/own_loop.py [STEPS]
"""

import sys

import torch
from torch import nn
from torch.nn import functional as F

from gramgap.flows import api

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 300
BATCH, LENGTH, WIDTH, VOCABULARY = 32, 64, 64, 512


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.memory = api.NgramMemory(WIDTH, api.Tables(rows=1 << 17))
        self.block = nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, inputs, targets):
        x = self.tokens(inputs) + self.positions.weight + self.memory(inputs)
        x = self.block(x, nn.Transformer.generate_square_subsequent_mask(LENGTH), is_causal=True)
        return F.cross_entropy(self.head(x).flatten(0, 1), targets.flatten(), reduction="none")


def batch_of(tokens):
    rows = tokens[torch.randint(len(tokens) - LENGTH, (BATCH, 1)) + torch.arange(LENGTH + 1)]
    return rows[:, :-1], rows[:, 1:]


torch.manual_seed(0)
corpus = api.builtin_corpus(VOCABULARY, documents=600)
data = {split: torch.tensor(corpus.split(split).tokens.astype("int64")) for split in ("train", "val")}
fixed = [(split, *batch_of(tokens)) for split, tokens in data.items() for _ in range(8)]

model = GPT()
backbone = [weight for name, weight in model.named_parameters() if not name.startswith("memory.")]
optimizers = [torch.optim.AdamW(backbone, 3e-3), api.TableOptimizer(model.memory.parameters())]

with api.Recorder("own-loop", corpus) as recorder:  # gramgap
    for step in range(1, STEPS + 1):
        inputs, targets = batch_of(data["train"])
        losses = model(inputs, targets)
        losses.mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        recorder.record(step, inputs, targets, losses)  # gramgap
        if step % (STEPS // 3) == 0:
            with torch.no_grad():
                for split, inputs, targets in fixed:
                    recorder.probe(step, split, inputs, targets, model(inputs, targets))  # gramgap

print(api.headline("own-loop").select("bin", "n_train", "n_val", "gap", "gap_low", "gap_high"))
print("Report:", api.report("own-loop"))  # gramgap
