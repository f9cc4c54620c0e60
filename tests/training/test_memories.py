"""Each built-in design against its formula, written out naively."""

import math
from itertools import product
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, small
from torch.nn import functional as F

from gramgap.flows import api
from gramgap.models import table_optimizer
from gramgap.models.batch import contexts_of
from gramgap.models.building import build_memory
from gramgap.models.checking.checks import zeros_stirred
from gramgap.models.memories.deltanet import delta_reads
from gramgap.models.memories.engram import merged_ids
from gramgap.models.model import LanguageModel
from gramgap.models.rows import RowSettings, taping

SHAPE = api.Shape(width=8, layers=3, heads=2, length=20, vocab_size=11)
CONFIGS = sorted((ROOT / "configs").glob("*.toml"))


def rms(x):
    return x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt()


def built(name, shape=SHAPE, **changes):
    """A memory with no weight at zero, a state, and one row of two documents."""
    part = api.configure("bare", changes={name: changes}).memories[name]
    memory, generator = build_memory(name, part, shape), torch.Generator().manual_seed(0)
    for weight in memory.parameters():
        weight.data += 0.3 * torch.randn(weight.shape, generator=generator)
    inputs, hidden = (
        torch.randint(10, (1, 20), generator=generator),
        torch.randn(1, 20, 8, generator=generator),
    )
    inputs[0, [0, 12]] = shape.start
    contexts = contexts_of(inputs, memory.order, shape.start, shape.start)
    return (
        memory,
        hidden,
        api.Batch(inputs, inputs == shape.start, contexts, dict.fromkeys(shape.sites, hidden)),
    )


def convolved(x, weight, dilation):
    """[T, width], within each of the two documents."""
    return torch.stack(
        [
            sum(
                weight[i] * x[t - i * dilation]
                for i in range(len(weight))
                if t - i * dilation >= (12 if t >= 12 else 0)
            )
            for t in range(len(x))
        ]
    )


def test_tables_with_every_setting():
    options = {"injection": "values", "layer": "alternate", "per_layer": True, "width": 4, "scale": 0.5}
    memory, hidden, batch = built("tables", rows_per_token=3, **options)
    assert memory.sites == ["0.values", "2.values"] and len(memory.bigram) == 33
    for at, site in enumerate(memory.sites):
        summed = 0
        for table, projection in zip(memory.tables.values(), memory.projections, strict=True):
            rows = api.hash_rows(batch.contexts[0, :, -table.order :], 33, table.hash_seed)[:, 0]
            summed = summed + table.weight[rows, 4 * at : 4 * at + 4] @ projection.weight.T
        gate = 2 * torch.sigmoid(F.layer_norm(hidden[0], [8]) @ memory.gate.weight[2 * at : 2 * at + 2].T)
        expected = memory.scale[at] * gate.repeat_interleave(4, 1) * summed
        torch.testing.assert_close(memory(site, hidden, batch)[0], expected)


def test_engram():
    text = SimpleNamespace(spellings=lambda: [b"a", b" A", *(bytes([each]) for each in b"cdefghij")])
    shape = api.Shape(8, 3, 2, 20, 11, text=text)
    memory, hidden, batch = built("engram", shape, heads=2, width=3, layers=[1])
    (layer,), primes, rows = memory.layers, [59, 61, 67, 71], []
    for context in batch.contexts[0].tolist():
        products = [
            (0 if id == 1 else id) * each
            for id, each in zip(context[::-1], layer.multipliers.tolist(), strict=True)
        ]
        hashes = [products[0] ^ products[1]] * 2 + [products[0] ^ products[1] ^ products[2]] * 2
        rows.append(torch.cat([layer.rows.weight[sum(primes[:h]) + hashes[h] % primes[h]] for h in range(4)]))
    key, value = torch.stack(rows) @ layer.key.weight.T, torch.stack(rows) @ layer.value.weight.T
    dot = (rms(hidden[0]) * layer.state_norm.weight * rms(key) * layer.key_norm.weight).sum(
        1, keepdim=True
    ) / 8**0.5
    value = torch.sigmoid(dot.sign() * dot.abs().sqrt()) * value
    expected = value + F.silu(convolved(rms(value) * layer.value_norm.weight, layer.convolution.weight, 3))
    assert memory.sites == ["0.output"] and (layer.multipliers % 2 == 1).all()
    torch.testing.assert_close(memory("0.output", hidden, batch)[0], expected)


def test_engram_merges_forms_accents_case_and_spacing():
    spellings = [each.encode() for each in ("fin", " Fin", "ﬁn", "fín\n", "fan", " ", "\n\t")] + [
        b"\xc3",
        b"\xc4",
    ]
    assert merged_ids(spellings, 10).tolist() == [0, 0, 0, 0, 4, 5, 5, 7, 8, 9]


def test_product_keys_find_what_a_search_of_every_row_would():
    memory, hidden, batch = built("product_keys", keys=6, heads=2, top=3, key_width=4)
    (search,), expected = memory.searches, torch.zeros(20, 8)
    queries = rms((rms(hidden[0]) @ search.query.weight.T).view(20, 2, 2, 4))
    for t, head in product(range(20), range(2)):
        (first, second), query = search.keys[head], queries[t, head].flatten()
        scores = torch.stack([query @ torch.cat(pair) for pair in product(first, second)]).topk(3)
        expected[t] += scores.values.softmax(0) @ memory.rows.weight[scores.indices]
    torch.testing.assert_close(memory("1.after_attention", hidden, batch)[0], expected, atol=1e-4, rtol=0)


def delta_rule(query, key, value, log_decay, rate, resets):
    state, reads, identity = 0 * key[:, :, 0, :, None] * value[:, :, 0, None], [], torch.eye(key.shape[-1])
    for t in range(query.shape[2]):
        k, v, beta = key[:, :, t, :, None], value[:, :, t, None], rate[:, :, t, None, None]
        alpha = (log_decay[:, :, t].exp() * ~resets[:, None, t])[..., None, None]
        state = alpha * (identity - beta * k @ k.mT) @ state + beta * k @ v
        reads.append((query[:, :, t, None] @ state)[:, :, 0])
    return torch.stack(reads, 2)


@given(st.integers(1, 40), st.sampled_from([1, 4, 16, 64]), st.sampled_from([0, 0.1, 0.9]))
def test_the_chunked_delta_rule_equals_the_token_loop(length, chunk, reset_rate):
    torch.manual_seed(length)
    (query, key, value), (decay, rate) = (
        torch.randn(3, 2, 2, length, 4).double(),
        torch.rand(2, 2, 2, length).double(),
    )
    inputs = [each.requires_grad_() for each in (query, F.normalize(key, dim=-1), value, -decay, rate)]
    resets, results = torch.rand(2, length) < reset_rate, []
    for reads in delta_reads(*inputs, resets, chunk), delta_rule(*inputs, resets):
        results.append([reads, *torch.autograd.grad(reads.sin().sum(), inputs)])
    torch.testing.assert_close(*results)


def test_gated_deltanet():
    memory, hidden, batch = built("deltanet", layers=[2])
    (layer,), state = memory.layers, rms(hidden[0])
    mixed = F.silu(convolved(state @ layer.qkv.weight.T, layer.convolution.weight, 1))
    query, key, value = (each.view(1, 20, 2, 4).transpose(1, 2) for each in mixed.chunk(3, 1))
    forgetting, writing = (layer.rates.weight @ state.T)[None].chunk(2, 1)
    alpha = torch.sigmoid(-forgetting - layer.forgetting[:, None])
    reads = delta_rule(
        F.normalize(query, dim=-1),
        F.normalize(key, dim=-1),
        value,
        alpha.log(),
        writing.sigmoid(),
        batch.resets,
    )
    expected = (
        rms(reads)[0].transpose(0, 1).flatten(1) * F.silu(state @ layer.gate.weight.T)
    ) @ layer.out.weight.T
    torch.testing.assert_close(memory("2.after_attention", hidden, batch)[0], expected, atol=1e-4, rtol=0)


def test_the_modern_backbone():
    model = LanguageModel(
        api.configure("bare", changes={"model": {"width": 8, "layers": 1, "length": 6}}), 10
    )
    backbone, ids = model.backbone, torch.tensor([10, 3, 1, 4, 1, 5])
    backbone.head.weight.data *= 10_000  # so that the cap bites
    with zeros_stirred(model):
        x, (block,) = rms(backbone.tokens.weight[ids]), backbone.blocks
        query, key = (rms(each.view(6, 2, 4)) for each in block.query_key(rms(x)).chunk(2, 1))
        turns = torch.polar(torch.ones(2), torch.arange(6.0)[:, None, None] * torch.tensor([1, 0.01]))
        query, key = (torch.complex(*each.chunk(2, -1)) * turns for each in (query, key))
        scores = torch.einsum("thd,shd->hts", query, key.conj()).real / 2 + torch.full(
            (6, 6), -math.inf
        ).triu(1)
        x = x + block.attention_out(
            torch.einsum("hts,shd->thd", scores.softmax(-1), block.value(rms(x)).view(6, 2, 4)).flatten(1)
        )
        x = x + block.ffn_out(block.ffn_in(rms(x)).relu() ** 2)
        logits = backbone.head(rms(x))
        assert logits.abs().max() > 20
        torch.testing.assert_close(model(ids[None])[0], 15 * (logits / 15).tanh(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("update", [table_optimizer.update_compiled, table_optimizer.update_portable])
@pytest.mark.parametrize("optimizer", ["rmsprop", "sgd"])
def test_one_second_moment_a_row_and_decay_by_idleness(update, optimizer, monkeypatch):
    monkeypatch.setattr(table_optimizer, "update_compiled", update)
    torch.manual_seed(0)
    weight = torch.randn(30, 4, requires_grad=True)
    expected, second, last = weight.detach().clone(), torch.zeros(30, 1), torch.zeros(30)
    ours = api.TableOptimizer([weight], RowSettings(optimizer=optimizer, second_moment="row", idle_decay=0.1))
    for step in range(1, 40):
        rows, pull = torch.randint(30, (5,)), torch.randn(5, 4)
        (F.embedding(rows, weight, sparse=True) * pull).sum().backward()
        gradient = weight.grad.to_dense()
        second = 0.99 * second + 0.01 * gradient.square().mean(1, keepdim=True)
        stride = gradient if optimizer == "sgd" else gradient / ((second / (1 - 0.99**step)).sqrt() + 1e-8)
        for row in set(rows.tolist()):
            expected[row] = expected[row] * (1 - min(1, 0.1 * (step - last[row]))) - 0.05 * stride[row]
            last[row] = step
        ours.step()
        ours.zero_grad()
    torch.testing.assert_close(weight, expected, atol=1e-5, rtol=0)
    assert ours.state[weight]["second"].shape[1] == 1


def test_dropout_takes_whole_reads_anew_each_step_and_only_in_training():
    rows, index = api.Rows(3, 4, dropout=0.25), torch.arange(8000).view(2, 4000) % 3

    def read(step, index=index):
        with taping(step):
            return rows(index) / rows.weight[index]

    assert set(read(1).mean(-1).flatten().mul(3).round().tolist()) == {0, 4} and read(
        1
    ).mean().item() == pytest.approx(1, abs=0.03)
    assert (read(1) == read(2)).float().mean() == pytest.approx(0.625, abs=0.03)
    assert read(1)[1:].equal(read(1, index[1:]))  # however a batch is shared among threads
    assert rows.eval()(index).equal(rows.weight[index])


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_each_shipped_config_learns_is_audited_and_has_the_one_control(store, path):
    size = {"corpus": "small", "model": {"width": 16, "length": 16}, "train.batch": 16, "probe.sequences": 64}
    settings = api.configure(file=path, changes=size)
    api.train_with_control(settings, "a")
    api.audit("a")
    assert (
        store.named("runs", api.train(api.configure("bare", changes=size), "bare")).id
        == store.named("runs", "a-control").id
    )
    assert api.sql("select min(abs(delta)) from audits").item() > 0
    assert api.sql("select min(train_loss) < max(train_loss) - 0.3 from steps where run = 'a'").item()
    assert api.sql("select distinct confounds from versus_control").rows() == [([],)]
    assert api.sql("select total_rms from steps where run = 'a' order by step desc limit 1").item() > 0


def test_a_built_in_memory_can_stand_twice_under_other_names(store):
    values = {"use": "tables", "orders": [2], "rows": 64, "injection": "values"}
    api.train_with_control(small(values=values), "a")
    api.audit("a")
    assert set(api.sql("from audits")["pathway"]) == {
        "bigram",
        "trigram",
        "values",
        "values.bigram",
        "bigram+trigram+values",
    }
    assert api.retrain("a", ["values", "tables"]) == ["a", "a-no-values", "a-no-tables"]
    assert set(api.sql("from benefits where run = 'a'")["pathway"]) == {
        "values",
        "bigram+trigram",
        "bigram+trigram+values",
    }
