"""A training step on a CPU, beside stock torch. Needs only torch, numba and numpy.

python benchmarks/training.py [--tokens train.tokens] [--shapes demo medium] [--peers ...] [--table-cost]
    [--memories]
"""

import argparse
import sys
import tomllib
import types
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from timing import timed
from torch import nn
from torch.nn import functional as F

# A bare image has the clone but no install.
sys.modules.setdefault("gramgap", types.ModuleType("gramgap")).__path__ = [str(Path(__file__).parents[1])]

from gramgap.flows.presets import bare, dc
from gramgap.kernels.count import count
from gramgap.kernels.threads import cores
from gramgap.models.allocator import keep_freed_memory
from gramgap.models.batch import make_examples
from gramgap.models.designs import Part
from gramgap.models.interface import padded_vocabulary
from gramgap.models.model import LanguageModel
from gramgap.models.runtime import Runtime
from gramgap.models.sampling import Dataset
from gramgap.models.sequences import TokenStream, Windows
from gramgap.models.settings import Model, Settings, Train
from gramgap.models.trainer import Trainer


def tables(**changes):
    return {"tables": Part("tables", changes)}


SEVEN_TABLES = tables(orders=(2, 2, 2, 2, 3, 3, 3), hashes=2, lr=0.004, beta2=0.999)
SHAPES = {
    "demo": (2048, Settings()),
    "medium": (
        8192,
        Settings(model=Model(4, 4, 128, 256), memories=tables(rows=1 << 20), train=Train(batch=16)),
    ),
    "wide": (
        8192,
        Settings(model=Model(6, 6, 384, 512), memories=tables(rows=1 << 20), train=Train(batch=64)),
    ),
    "full": (
        8192,
        Settings(model=Model(8, 6, 768, 2048), memories=SEVEN_TABLES, train=Train(batch=72, accumulation=4)),
    ),
}
STEPS_A_TURN = 3
SQUARE = 2048  # the side of the matrices whose product gives the peak
PEERS = ["dense", "sparse"] + ["sparse-bf16"] * (Runtime.choose(Train(device="cpu")).precision == "bfloat16")


class Text:
    def __init__(self, tokens, vocab):
        self.tokens, self.vocab = tokens % vocab, vocab

    def counts(self, order):
        return count(self.tokens, np.array([0, len(self.tokens)]), order, self.vocab)

    def spellings(self):
        return None


def designs():
    yield "demo", SHAPES["demo"][1]
    yield "dc", dc()
    for path in sorted(Path(__file__).parents[1].glob("configs/*.toml")):
        (_, (name, section)) = tomllib.loads(path.read_text()).items()
        changes = {key: tuple(value) if isinstance(value, list) else value for key, value in section.items()}
        yield path.stem, replace(bare(), memories={name: Part(name, changes)})


def zipf_tokens():
    return np.random.default_rng(0).zipf(1.2, 72 * 2048 * 40).astype(np.uint16)


def dataset_of(tokens, vocab, settings, traced=0):
    stream, length = TokenStream(tokens % vocab, np.array([0, len(tokens)]), vocab), settings.model.length
    trace = (
        Windows(stream, length, np.array([[0, traced * settings.train.batch * length]])) if traced else None
    )
    return Dataset(*[Windows.whole(stream, length)] * 3, trace)


def trainer_for(tokens, vocab, settings):
    settings = replace(settings, train=replace(settings.train, steps=10**6, device="cpu"))
    model = LanguageModel(settings, vocab, Text(tokens, vocab))
    return Trainer(model, dataset_of(tokens, vocab, settings), Runtime.choose(settings.train))


class StockGPT(nn.Module):
    """The same network from torch's own parts, with our initial weights."""

    def __init__(self, ours, sparse):
        super().__init__()
        self.ours, self.tables, self.sparse = (
            ours.backbone,
            list(ours.by_name["tables"].tables.values()),
            sparse,
        )

    def embed(self, batch, rows):
        x = self.ours.tokens(batch.inputs) + self.ours.positions.weight
        for table, row in zip(self.tables, rows, strict=True):
            x = x + F.embedding(row, table.weight, sparse=self.sparse).view_as(x)
        return x

    def forward(self, x, targets):
        for block in self.ours.blocks:
            q, k, v = (
                block.qkv(block.attention_norm(x)).unflatten(-1, (3, block.heads, -1)).permute(2, 0, 3, 1, 4)
            )
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + block.attention_out(mixed.transpose(1, 2).flatten(2))
            x = x + block.ffn_out(F.gelu(block.ffn_in(block.ffn_norm(x))))
        logits = F.linear(self.ours.norm(x), self.ours.tokens.weight)
        return F.cross_entropy(logits.flatten(0, 1).float(), targets)


def stock_steps(trainer, peer, mode="default"):
    """Dense tables with RMSprop, eager; or sparse ones with SparseAdam, compiled, in float32 or bfloat16."""
    model, device = StockGPT(trainer.model, peer != "dense"), torch.device(trainer.runtime.device)
    weights, settings = [table.weight for table in model.tables], trainer.settings.tables
    if peer == "dense":
        body, table_optimizer = model, torch.optim.RMSprop(weights, settings.lr, settings.beta2)
    else:
        body, table_optimizer = (
            torch.compile(model, mode=mode, dynamic=False),
            torch.optim.SparseAdam(weights, settings.lr),
        )
    adamw = torch.optim.AdamW(model.ours.parameters(), trainer.settings.train.lr, fused=True)
    # The peer is spared the making of batches, and the hashing.
    rows = [trainer.schedule.rows(step) for step in range(1, 9)]
    batches = [
        make_examples(trainer.dataset.training, each, trainer.model.needs)[1].to(device) for each in rows
    ]
    salts = trainer.model.by_name["tables"].salts
    hashed = [
        [table.index(each.contexts, None, salt) for table, salt in zip(model.tables, salts, strict=True)]
        for each in batches
    ]
    for batch, rows in cycle(zip(batches, hashed, strict=True)):
        with torch.autocast(device.type, torch.bfloat16, enabled=peer.endswith("bf16")):
            loss = body(model.embed(batch, rows), batch.targets)
        loss.backward()
        for optimizer in adamw, table_optimizer:
            optimizer.step()
            optimizer.zero_grad()
        yield loss.detach()


def our_steps(trainer):
    return (event.online.mean for event in trainer.events())


def side_by_side(ways, seconds):
    """Of each generator: its first result, and its median seconds. They take turns, since speed drifts."""
    firsts, threads, turns = [], [], []
    for steps in ways:
        torch.set_num_threads(cores())
        firsts.append(next(steps))
        threads.append(torch.get_num_threads())  # a trainer lowers it until it is closed
    while len(turns) < 4 or np.sum(turns) < seconds * len(ways):
        turns.append([])
        for steps, own_threads in zip(ways, threads, strict=True):
            torch.set_num_threads(own_threads)
            turns[-1].append([timed(partial(next, steps))[0] for _ in range(STEPS_A_TURN)])
    for steps in ways:
        steps.close()
    return firsts, np.median(turns, axis=(0, 2))


def square_products(runtime):
    square = torch.randn(SQUARE, SQUARE).to(getattr(torch, runtime.precision))
    while True:
        yield float((square @ square)[0, 0])


def flops(vocab, settings):
    shape = settings.model
    weights = 12 * shape.layers * shape.width**2 + padded_vocabulary(vocab + 1) * shape.width
    return settings.train.batch * shape.length * (6 * weights + 6 * shape.layers * shape.length * shape.width)


def compare(tokens, name, peers, seconds):
    vocab, settings = SHAPES[name]
    targets = settings.train.batch * settings.model.length
    runtime = Runtime.choose(Train(device="cpu"))
    ways = [
        square_products(runtime),
        our_steps(trainer_for(tokens, vocab, settings)),
        *(stock_steps(trainer_for(tokens, vocab, settings), peer) for peer in peers),
    ]
    (_, first, *losses), (product, ours, *times) = side_by_side(ways, seconds)
    share = (flops(vocab, settings) / ours) / (2 * SQUARE**3 / product)
    print(
        f"{name}: {ours * 1e3:.1f} ms, {targets / ours:,.0f} tokens/s, {share:.0%} of matmul peak, {runtime}"
    )
    for peer, loss, theirs in zip(peers, losses, times, strict=True):
        assert abs(loss - first) < 0.01, f"{peer} starts from another loss: {loss} against {first}"
        print(
            f"  {peer:12} {theirs * 1e3:7.1f} ms, {targets / theirs:9,.0f} tokens/s: ours is "
            f"{theirs / ours:.2f}x"
        )


def with_and_without_memory(tokens, vocab, settings, seconds):
    both = [our_steps(trainer_for(tokens, vocab, each)) for each in (settings, settings.without_memory())]
    return side_by_side(both, seconds)[1]


def table_cost(tokens, name, seconds):
    vocab, settings = SHAPES[name]
    for bits in 16, 20, 24 if name == "demo" else 22:
        sized = replace(settings, memories=tables(rows=1 << bits, init="zero"))
        full, plain = with_and_without_memory(tokens, vocab, sized, seconds)
        print(
            f"  tables of 2^{bits} rows: {full * 1e3:.1f} ms against {plain * 1e3:.1f} ms, "
            f"{full / plain - 1:+.1%}"
        )


def memory_costs(tokens, seconds):
    """Each built-in memory on its backbone, and that backbone alone."""
    for name, settings in designs():
        full, plain = with_and_without_memory(tokens, 2048, settings, seconds)
        targets = settings.train.batch * settings.model.length
        print(
            f"{name:17} {targets / full:7,.0f} tokens/s, against {targets / plain:7,.0f} with no memory: "
            f"{full / plain - 1:+.0%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tokens", type=Path, help="uint16 token ids; Zipf-distributed ones if left out")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["demo", "medium"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--table-cost", action="store_true")
    parser.add_argument("--memories", action="store_true", help="also time each built-in memory")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    keep_freed_memory()  # as the command line does, and for the peers too
    tokens = np.fromfile(args.tokens, np.uint16, 72 * 2048 * 40) if args.tokens else zipf_tokens()
    tokens = tokens[: len(tokens) // (72 * 2048) * 72 * 2048]  # whole batches, so that nothing recompiles
    for name in args.shapes:
        compare(tokens, name, args.peers, args.seconds)
        if args.table_cost:
            table_cost(tokens, name, args.seconds)
    if args.memories:
        memory_costs(tokens, args.seconds)


if __name__ == "__main__":
    main()
