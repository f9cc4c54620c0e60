"""The specialised parts against plain torch, and what no position may know."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from gramgap.flows import api
from gramgap.kernels.count import count
from gramgap.kernels.rows import gather_contexts, hash_rows
from gramgap.models import head, table_optimizer
from gramgap.models.attention import attend
from gramgap.models.batch import Needs, contexts_of, make_examples
from gramgap.models.hashing import hash_salted, salts
from gramgap.models.memories.matrices import decayed_reads
from gramgap.models.memories.tables import Tables
from gramgap.models.model import LanguageModel
from gramgap.models.muon import Muon
from gramgap.models.ngram_memory import NgramMemory
from gramgap.models.sequences import TokenStream, Windows

BASE = {"model": {"layers": 2, "width": 16, "length": 24}, "tables.rows": 64}
BOTH = {"matrices.d": True, "matrices.c": True}
CHANGES = {
    "input": {},
    "values": {"tables": {"orders": [2, 3, 3], "hashes": 2, "injection": "values", "layer": 1}},
    "after attention": {"tables.injection": "after_attention"},
    "matrices": BOTH,
    "matrix variants": BOTH | {"matrices": {"gate": True, "qk_norm": True, "value_projection": True}},
}
VARIANTS = {name: api.configure("tiny", changes=BASE | changes) for name, changes in CHANGES.items()}


def losses_of(model, tokens, rows=(0, 1)):
    windows = Windows.whole(TokenStream(tokens, np.array([0, 30, len(tokens)]), 20), 24)
    return model.score(make_examples(windows, np.array(rows), model.needs)[1]).losses


@pytest.mark.parametrize("name", VARIANTS)
@torch.no_grad()
def test_no_token_influences_an_earlier_loss_or_its_own_prediction(name):
    model, tokens = LanguageModel(VARIANTS[name], 20), np.random.default_rng(0).integers(0, 20, 48)
    before = losses_of(model, tokens)
    for place in 0, 7, 24, 31, 46:
        each_token = torch.stack(
            [losses_of(model, np.where(np.arange(48) == place, id, tokens)) for id in range(21)]
        )
        assert (each_token[:, :place] == before[:place]).all()
        assert (each_token[:, place + 1] != before[place + 1]).any()
        # A model that saw its target could give every candidate a high chance. Ours shares out at most 1.
        assert 0.5 < (-each_token[:, place]).exp().sum() <= 1


@torch.no_grad()
def test_a_loss_does_not_depend_on_its_batch():
    model, tokens = LanguageModel(VARIANTS["matrices"], 20), np.random.default_rng(0).integers(0, 20, 120)
    torch.testing.assert_close(losses_of(model, tokens, range(4)), losses_of(model, tokens, range(5))[:96])


@pytest.mark.parametrize("length", [5, 64, 150])
def test_attention_is_torch_s(length):
    heads = torch.randn(3, 2, 2, length, 8, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(attend(*heads), F.scaled_dot_product_attention(*heads, is_causal=True))


@pytest.mark.parametrize("softmax", [head.softmax_compiled, head.softmax_portable])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.15)])
@pytest.mark.parametrize("cap", [None, 3.0, 15.0])
def test_the_chunked_head_is_cross_entropy(cap, softmax, bfloat16, tolerance, monkeypatch):
    monkeypatch.setattr(head, "softmax_compiled", softmax)
    monkeypatch.setitem(head.CHUNK_LOGITS, "cpu", 1)
    torch.manual_seed(0)
    hidden, weight = torch.randn(150, 8, requires_grad=True), torch.randn(37, 8, requires_grad=True)
    targets = torch.randint(37, (150,))
    logits = hidden @ weight.T
    expected = F.cross_entropy(cap * (logits / cap).tanh() if cap else logits, targets, reduction="none")
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        total, losses, guessed = head.head_losses(hidden, weight, targets, cap, guess=True)
    assert guessed.any() and (bfloat16 or guessed.equal(logits.argmax(1) == targets))
    ours, theirs = (torch.autograd.grad(loss / 3, [hidden, weight]) for loss in (total, expected.sum()))
    torch.testing.assert_close([losses, *ours], [expected, *theirs], atol=tolerance, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_top_logits_are_torch_s(dtype):
    logits = (torch.randn(50, 300, generator=torch.Generator().manual_seed(0)) - 3).to(dtype)
    assert torch.equal(head.top_logits(logits, 8)[0], logits.topk(8).values)


@pytest.mark.parametrize("update", [table_optimizer.update_compiled, table_optimizer.update_portable])
@pytest.mark.parametrize("optimizer", ["rmsprop", "sgd", "adamw"])
def test_the_sparse_update_equals_the_dense_one(update, optimizer, monkeypatch):
    monkeypatch.setattr(table_optimizer, "update_compiled", update)
    torch.manual_seed(0)
    sparse = torch.randn(50, 4, requires_grad=True)
    dense = sparse.detach().clone().requires_grad_()
    ours = table_optimizer.TableOptimizer([sparse], Tables(optimizer=optimizer, lr=0.01, weight_decay=0.1))
    theirs = {
        "rmsprop": torch.optim.Adam([dense], 0.01, (0.0, 0.99)),
        "sgd": torch.optim.SGD([dense], 0.01),
        "adamw": torch.optim.AdamW([dense], 0.01, (0.9, 0.99), weight_decay=0.1),
    }[optimizer]
    for step in range(300):
        rows = torch.randint(50, (12,))
        if optimizer == "adamw":  # it equals the dense form only where every row is touched
            rows = torch.cat([rows, torch.arange(50)])
        pull = torch.randn(len(rows), 4)
        for weight, each in (sparse, ours), (dense, theirs):
            (F.embedding(rows, weight, sparse=weight is sparse) * pull).sum().backward()
            each.step()
            each.zero_grad()
        if step == 150:
            ours.load_state_dict(ours.state_dict())
    torch.testing.assert_close(sparse, dense, atol=2e-5, rtol=0)


def token_by_token(query, key, value, log_decay, resets):
    state, reads = query.new_zeros(*query.shape[:2], query.shape[-1], value.shape[-1]), []
    for t in range(query.shape[2]):
        kept = log_decay.exp()[:, None, None] * ~resets[:, t, None, None, None]
        state = state * kept + key[:, :, t, :, None] * value[:, :, t, None, :]
        reads.append((query[:, :, t, None] @ state)[:, :, 0])
    return torch.stack(reads, 2), state


@given(st.integers(1, 40), st.sampled_from([1, 4, 16, 64]), st.sampled_from([0, 0.1, 0.9]))
def test_the_chunked_memory_equals_the_token_loop(length, chunk, reset_rate):
    torch.manual_seed(length)
    inputs = [*torch.randn(3, 2, 2, length, 4, dtype=torch.double), -torch.rand(2, dtype=torch.double)]
    inputs, resets = [each.requires_grad_() for each in inputs], torch.rand(2, length) < reset_rate
    results = []
    for reads, state in decayed_reads(*inputs, resets, chunk), token_by_token(*inputs, resets):
        results.append([reads, state, *torch.autograd.grad(reads.sin().sum() + state.cos().sum(), inputs)])
    torch.testing.assert_close(*results)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30), st.integers(1, 9), st.data())
def test_contexts_match_their_naive_twin(tokens, n, data):
    reach = [data.draw(st.integers(0, place)) for place in range(len(tokens))]
    expected = [([-1] * n + tokens[place - back : place])[-n:] for place, back in enumerate(reach)]
    assert (
        gather_contexts(np.array(tokens), np.arange(len(tokens)), np.array(reach), n, -1).tolist() == expected
    )


def test_hashes_spread_evenly_and_read_only_their_order():
    contexts = np.indices((2, 100, 100), np.int32).reshape(3, -1).T.copy()
    rows = hash_rows(contexts, 2, 2, 50, 0)
    assert (rows[:10_000] == rows[10_000:]).all() and rows[:, 0].max() < 50 <= rows[:, 1].min()
    assert abs(np.bincount(rows[:10_000].ravel()) - 200).max() < 60
    assert (rows != hash_rows(contexts, 2, 2, 50, 1)).mean() > 0.95


@given(st.integers(1, 9), st.integers(1, 3), st.sampled_from([1, 999, 1 << 31]), st.integers(0, 1 << 32))
def test_every_device_hashes_alike(order, hashes, rows, seed):
    contexts = torch.randint(-1, (1 << 31) - 1, (3, 20, order), generator=torch.Generator().manual_seed(seed))
    assert hash_salted(contexts, rows, salts(torch.tensor(seed), hashes)).equal(
        api.hash_rows(contexts, rows, seed, hashes)
    )


def test_contexts_from_inputs_are_those_of_training():
    stream = TokenStream(np.arange(20), np.array([0, 7, 8, 20]), 99)
    _, examples = make_examples(Windows.whole(stream, 20), np.arange(1), Needs(4))
    assert contexts_of(examples.inputs, 4, 99, 99).equal(examples.contexts)


def test_muon_steps_as_torch_s_does():
    torch.manual_seed(0)
    initial = [torch.randn(shape) for shape in [(8, 24), (24, 8), (8, 24), (8, 8)]]
    ours, theirs = ([each.clone().requires_grad_() for each in initial] for _ in range(2))
    optimizers = Muon([{"params": ours, "lr": 0.1, "weight_decay": 0.2}]), torch.optim.Muon(theirs, 0.1, 0.2)
    for _ in range(5):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=0.006, rtol=0)  # torch's iterates in bfloat16
    assert all((one - first * 0.98**5).abs().max() > 0.1 for one, first in zip(ours, initial, strict=True))


def test_exact_rows_never_collide_and_rare_contexts_get_none():
    tokens = np.array([1, 2, 1, 2, 1, 3, 4, 0])
    counts = {2: count(tokens, np.array([0, 8]), 2, 5)}
    contexts = np.array([[1, 2], [2, 1], [1, 3], [3, 4], [4, 4]], np.int32)
    for min_r, expected in (0, [0, 2, 1, 3, -1]), (2, [0, 1, -1, -1, -1]):
        (table,) = NgramMemory(4, Tables((2,), addressing="exact", min_r=min_r), counts=counts).tables
        assert table.allowed(contexts).tolist() == expected
        assert (table(torch.from_numpy(contexts)[None])[0] == 0).all(1).tolist() == [
            row < 0 for row in expected
        ]


def test_the_drop_in_memory_stops_at_a_separator():
    reads = NgramMemory(8, Tables(rows=999), separator=9)(
        torch.tensor([[1, 2, 9, 4, 5, 6], [7, 8, 9, 4, 5, 6]])
    )
    assert torch.equal(reads[0, 2:], reads[1, 2:]) and not torch.equal(reads[0, 1], reads[1, 1])
