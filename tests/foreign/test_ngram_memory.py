"""`NgramMemory` in somebody else's model: it saves, casts, clips and distributes as an embedding does."""

import copy
import gc
import io
import os
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from gramgap.kernels.errors import GramgapError
from gramgap.kernels.keys import Packing
from gramgap.kernels.lookup import Counts
from gramgap.models.memories.tables import Tables
from gramgap.models.ngram_memory import NgramMemory
from gramgap.models.table_optimizer import TableOptimizer

INPUTS = torch.randint(6, (4, 12), generator=torch.Generator().manual_seed(0))  # n-grams repeat


def memory_of(seed=0, separator=None, counts=None, width=8, sparse=False, **settings):
    return NgramMemory(
        width, Tables(**{"rows": 64} | settings), separator=separator, seed=seed, counts=counts, sparse=sparse
    )


def model_of(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(memory_of(seed), nn.Linear(8, 3))


def loss_of(model, inputs=INPUTS):
    return (model(inputs).float() - 1).square().mean()


def bigram_counts(*r):
    return {2: Counts(Packing(2, 8), np.arange(len(r), dtype=np.uint64)[:, None], np.array(r))}


def optimizers_of(model, kind):
    if kind == "torch":
        return [torch.optim.AdamW(model.parameters(), 0.01)]
    tables = TableOptimizer(model[0].parameters(), Tables(optimizer=kind))
    return [tables, torch.optim.SGD(model[1].parameters(), 0.1)]


def train(model, optimizers, inputs=INPUTS):
    """Three clipped steps, each of two accumulated parts."""
    for step in range(3):
        for part in (inputs + step).chunk(2):
            loss_of(model, part).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad(set_to_none=step == 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("assign", [False, True])
def test_a_memory_with_another_seed_reads_as_the_saved_one(dtype, assign):
    saved, loaded = model_of(1).to(dtype), model_of(2).to(dtype)
    state = safetensors.torch.load(safetensors.torch.save(saved.state_dict()))
    loaded.load_state_dict(state, assign=assign)
    assert torch.equal(loaded(INPUTS), saved(INPUTS))
    torch.testing.assert_close(loaded.state_dict(), saved.state_dict(), rtol=0, atol=0)


def test_the_addressing_survives_a_reseeding_and_a_cast_of_the_whole_checkpoint():
    saved, loaded = memory_of(1, separator=50256).bfloat16(), memory_of(2, separator=50256).bfloat16()
    saved.tables[0].reseed(3)
    loaded.load_state_dict({name: tensor.bfloat16() for name, tensor in saved.state_dict().items()})
    assert [table.hash_seed for table in loaded.tables] == [table.hash_seed for table in saved.tables]
    assert torch.equal(loaded(INPUTS), saved(INPUTS))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"separator": 0}, "separator=None, and this memory has separator=0"),
        ({"min_r": 3}, "min_r=2, and this memory has min_r=3"),
        ({"hashes": 2, "rows": 32, "width": 16}, "hashes=1, and this memory has hashes=2"),
        ({"rows": 32}, "rows=64, and this memory has rows=32"),
        ({"addressing": "exact"}, "addressing='hashed', and this memory has addressing='exact'"),
        ({"counts": bigram_counts(3, 2, 1)}, "other counts"),
    ],
)
def test_what_cannot_be_taken_over_is_refused(change, cause):
    made = {"orders": (2,), "min_r": 2, "counts": bigram_counts(1, 2, 3)}
    with pytest.raises(GramgapError, match=cause):
        memory_of(**made | change).load_state_dict(memory_of(**made).state_dict(), strict=False)


def test_rows_of_another_order_are_refused_even_if_renamed():
    with pytest.raises(GramgapError, match="order=2, and this memory has order=3"):
        memory_of(orders=(3,)).trigram.load_state_dict(memory_of(orders=(2,)).bigram.state_dict())


def test_weights_that_come_alone_load_strictly():
    saved, loaded = memory_of(1), memory_of(1, init="zero")
    weights = dict(saved.named_parameters())
    loaded.load_state_dict(weights)
    assert list(weights) == ["bigram.weight", "trigram.weight"]
    assert torch.equal(loaded(INPUTS), saved(INPUTS))


def move_average(average, memory, decay):
    for ours, theirs in zip(average.state_dict().values(), memory.state_dict().values(), strict=True):
        ours.copy_(decay * ours + (1 - decay) * theirs)


def seeds_read(memory):
    memory(INPUTS)
    return [table.hash_seed for table in memory.tables]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("decay", [0.5, 0.9, 0.99, 0.998, 0.9999])
def test_a_moving_average_keeps_one_seed_and_refuses_two(dtype, decay):
    memory, average = memory_of(1).to(dtype), memory_of(1).to(dtype)
    for _ in range(100):
        move_average(average, memory, decay)
    assert seeds_read(average) == seeds_read(memory)
    move_average(average, memory_of(2).to(dtype), decay)
    for use in lambda: average(INPUTS), lambda: memory.load_state_dict(average.state_dict()):
        with pytest.raises(GramgapError, match="different seeds"):
            use()


@pytest.mark.parametrize("n", [2, 3, 7, 10])
def test_an_average_of_one_checkpoint_reads_as_it_does(n):
    saved, loaded = memory_of(1), memory_of(2)
    loaded.load_state_dict({name: sum([each / n] * n) for name, each in saved.state_dict().items()})
    torch.testing.assert_close(loaded(INPUTS), saved(INPUTS))


def test_damaged_addressing_is_never_adopted():
    table = memory_of(1).bigram
    whole, seed = table.saved_addressing, table.hash_seed
    for cells in *(whole - torch.eye(len(whole))).abs(), whole * 0, whole * torch.nan, whole[:64]:
        with pytest.raises(GramgapError, match="damaged"):
            table.load_state_dict({"weight": table.weight, "saved_addressing": cells})
    assert table.hash_seed == seed


@pytest.mark.parametrize("moved", [False, True])
def test_a_memory_made_on_meta_has_its_own_addressing(moved):
    with torch.device("meta"):
        memory = memory_of(1)
    memory = copy.deepcopy(memory.to("meta") if moved else memory).to_empty(device="cpu")
    for table in memory.tables:
        table.reset()
    torch.testing.assert_close(memory.state_dict(), memory_of(1).state_dict(), rtol=0, atol=0)
    assert torch.equal(memory(INPUTS), memory_of(1)(INPUTS))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("weights_alone", [False, True])
def test_from_pretrained_takes_the_saved_seed_or_else_keeps_its_own(tmp_path, weights_alone, dtype):
    import transformers as hf  # the ranks below run this file, and need not wait for it

    class Holder(hf.PreTrainedModel):
        config_class = hf.GPT2Config

        def __init__(self, config, seed=1):
            super().__init__(config)
            self.memory = memory_of(seed)
            self.post_init()

    saved = Holder(hf.GPT2Config(), seed=1 if weights_alone else 2)
    saved.save_pretrained(tmp_path, state_dict=dict(saved.named_parameters()) if weights_alone else None)
    loaded = Holder.from_pretrained(tmp_path, dtype=dtype)
    assert seeds_read(loaded.memory) == seeds_read(saved.memory)
    assert torch.equal(loaded.memory.to(dtype)(INPUTS), saved.memory.to(dtype)(INPUTS))


def test_sparse_adam_takes_the_first_step_that_adam_does():
    sparse, dense = memory_of(sparse=True), memory_of()
    for memory, kind in (sparse, torch.optim.SparseAdam), (dense, torch.optim.Adam):
        loss_of(memory).backward()
        kind(memory.parameters(), 0.1, eps=1e-12).step()
    torch.testing.assert_close(sparse.state_dict(), dense.state_dict())
    assert loss_of(sparse) < loss_of(memory_of())


@pytest.mark.parametrize("foreach", [None, True])
@pytest.mark.parametrize(
    ("clip", "options"),
    [
        (nn.utils.clip_grad_norm_, {"max_norm": 0.01}),
        (nn.utils.clip_grad_norm_, {"max_norm": 0.01, "norm_type": 1}),
        (nn.utils.clip_grad_norm_, {"max_norm": 0.01, "norm_type": "inf"}),
        (nn.utils.clip_grad_value_, {"clip_value": 0.002}),
    ],
)
def test_sparse_gradients_are_clipped_as_dense_ones_are(clip, options, foreach):
    sparse, dense = model_of(), model_of()
    optimizer, results = TableOptimizer(sparse[0].parameters()), []
    for model in sparse, dense:
        for part in INPUTS.chunk(2):
            loss_of(model, part).backward()
        unclipped = model[0].bigram.weight.grad.to_dense().clone()
        norm = clip(model.parameters(), **options, foreach=foreach)
        assert model[0].bigram.weight.grad.to_dense().abs().max() < unclipped.abs().max()
        results.append([norm, [weight.grad.to_dense() for weight in model.parameters()]])
    torch.testing.assert_close(*results, atol=1e-9, rtol=1e-4)
    assert all(weight.grad.is_sparse for weight in optimizer.param_groups[0]["params"])
    assert not any(weight.grad.is_sparse for weight in dense.parameters())


@pytest.mark.parametrize("kind", ["rmsprop", "adamw", "sgd"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_cast_model_trains_as_it_does_in_float32(dtype, kind):
    cast, plain = model_of(), model_of()
    optimizers = optimizers_of(cast, kind)
    train(cast.to(dtype), optimizers)
    train(plain, optimizers_of(plain, kind))
    for ours, theirs, initial in zip(
        cast[0].parameters(), plain[0].parameters(), memory_of().parameters(), strict=True
    ):
        assert ours.dtype == dtype and not torch.equal(ours, initial.to(dtype))
        assert (ours - theirs).abs().mean() < 0.002


def test_moments_stay_float32_through_a_checkpoint():
    model = model_of().half()
    optimizers = optimizers_of(model, "adamw")
    train(model, optimizers)
    resumed = TableOptimizer(model[0].parameters())
    resumed.load_state_dict(optimizers[0].state_dict())
    state = resumed.state_dict()["state"]
    assert state[0]["first"].dtype == state[0]["second"].dtype == torch.float32
    torch.testing.assert_close(state, optimizers[0].state_dict()["state"], rtol=0, atol=0)


def test_autocast_and_a_loss_scale_change_no_step():
    scaled, plain = model_of(), model_of()
    for model, scale in (scaled, 1024.0), (plain, 1.0):
        optimizer, scaler = TableOptimizer(model[0].parameters()), torch.GradScaler("cpu", scale)
        with torch.autocast("cpu", torch.bfloat16):
            loss = loss_of(model)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model[0].parameters(), 0.01)
        scaler.step(optimizer)
    torch.testing.assert_close(scaled.state_dict(), plain.state_dict())
    assert loss_of(scaled) < loss_of(model_of())


def pickled(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("copied", [copy.deepcopy, pickled])
def test_a_copy_reads_the_same_and_trains_with_torch_s_optimiser(copied):
    model = model_of(1)
    optimizers = optimizers_of(model, "rmsprop")
    train(model, optimizers)
    twin = copied(model)
    assert torch.equal(twin(INPUTS), model(INPUTS))
    train(twin, optimizers_of(twin, "torch"))
    assert loss_of(twin) < loss_of(model)
    assert not torch.equal(twin[0](INPUTS), model[0](INPUTS))


def test_a_whole_model_is_refused_by_the_table_optimiser():
    model = model_of()
    with pytest.raises(GramgapError, match="the tables' parameters and no others"):
        train(model, [TableOptimizer(model.parameters())])


KINDS = "rmsprop", "adamw", "sgd", "torch"


def test_two_ranks_train_as_one_process_on_the_joined_batch(tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, rank, tmp_path], env=os.environ | loopback)
        for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=180) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for kind in KINDS:
        alone = model_of()
        train(alone, optimizers_of(alone, kind))
        first, second = (torch.load(tmp_path / f"{kind}-{rank}.pt") for rank in "01")
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        torch.testing.assert_close(first, alone.state_dict())


def train_as_rank(rank, folder):
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/rendezvous", timedelta(seconds=120), world_size=2, rank=rank
    )
    for kind in KINDS:
        torch.save(trained_together(rank, kind), f"{folder}/{kind}-{rank}.pt")
    # A DDP that outlives its group ends gloo's threads while it holds the GIL, which they may be waiting for.
    gc.collect()
    torch.distributed.destroy_process_group()


def trained_together(rank, kind):
    model = model_of(seed=rank)  # rank 0's hashes must come along with its weights
    optimizers, shared = optimizers_of(model, kind), nn.parallel.DistributedDataParallel(model)
    train(shared, optimizers, INPUTS[rank::2])
    assert not any(weight.grad.is_sparse for weight in model.parameters())  # which NCCL would refuse
    return model.state_dict()


if __name__ == "__main__":
    train_as_rank(int(sys.argv[1]), sys.argv[2])
