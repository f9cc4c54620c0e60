"""Audits find what a model needs, and disturb nothing."""

import numpy as np
import pytest
import torch
from support import SOURCE, small
from torch import nn

from gramgap.flows import api
from gramgap.models.audit import Auditor
from gramgap.models.foreign import Foreign


class Planted(nn.Module):
    """`needed` knows which token follows which; `dead` adds nothing; `faint` adds a whisper of the truth."""

    def __init__(self, corpus):
        super().__init__()
        tokens, pairs = corpus.train.tokens.astype(np.int64), np.full((32, 32), 0.5)
        np.add.at(pairs, (tokens[:-1], tokens[1:]), 1)
        truth = torch.tensor(np.log(pairs / pairs.sum(1, keepdims=True)), dtype=torch.float32)
        weights = {"needed": truth / 2, "dead": truth * 0, "faint": truth * 0.0004, "noise": -truth / 4}
        for name, weight in weights.items():
            self.add_module(name, nn.Embedding.from_pretrained(weight))
        self.dropout, self.unused = nn.Dropout(0.5), nn.Identity()

    def forward(self, inputs):
        return self.dropout(self.needed(inputs) + self.dead(inputs) + self.faint(inputs) + self.noise(inputs))


def test_any_module_is_audited_and_left_as_it_was(store):
    corpus = api.synthetic_corpus("small", SOURCE)
    model = Planted(corpus)
    before, random = Foreign(model).fingerprint(), torch.get_rng_state()
    api.audit_model(
        model,
        ["needed", "dead", "faint", "noise"],
        corpus,
        "m",
        length=32,
        modes=["zero", "mean", "resample"],
    )
    assert (
        Foreign(model).fingerprint() == before
        and model.training
        and torch.equal(random, torch.get_rng_state())
    )
    assert not any(module._forward_hooks for module in model.modules())

    audits = api.sql("from audits")
    verdicts = dict(audits.filter(mode="zero")["pathway", "verdict"].rows())
    assert verdicts == {"needed": "relied on", "dead": "uncertain", "faint": "relied on", "noise": "harmful"}
    assert audits.filter(pathway="dead")["delta"].to_list() == [0, 0, 0]
    assert set(audits.filter(pathway="needed")["verdict"]) == {"relied on"}

    val = torch.tensor(corpus.val.tokens.astype(np.int64)).view(-1, 24)
    logits = model.eval().double()(val[:, :-1])
    less = logits - model.faint(val[:, :-1])
    normal, changed = (
        nn.functional.cross_entropy(each.flatten(0, 1), val[:, 1:].flatten()).item()
        for each in (logits, less)
    )
    assert 0.0002 < changed - normal < 0.0008
    assert audits.filter(pathway="faint", mode="zero")["delta"].item() == pytest.approx(
        changed - normal, abs=1e-6
    )
    with pytest.raises(api.GramgapError, match="never calls unused"):
        api.audit_model(model.float(), ["unused"], corpus, "m", length=32)


def test_a_run_s_audit_and_its_retrains(store, monkeypatch):
    passes, score = [], Auditor._score
    monkeypatch.setattr(Auditor, "_score", lambda *arguments: passes.append(1) or score(*arguments))
    reseeded = [{"action": "reseed_hash", "step": 3}]
    api.train_with_control(
        small(model__layers=2, matrices__d=True, matrices__c=True, interventions=reseeded), "a"
    )
    before = store.named("runs", "a").manifest
    api.audit("a")
    api.audit("a")
    audits = api.sql("from audits")
    assert set(audits["pathway"]) == {
        "bigram",
        "trigram",
        "D",
        "D.0",
        "D.1",
        "C",
        "C.0",
        "C.1",
        "bigram+trigram+D+C",
    }
    assert len(passes) == len(audits) + 1 and store.named("runs", "a").manifest == before
    assert audits.filter(pathway="bigram")["verdict"].item() == "relied on"

    same = (
        "select max(abs(normal_loss - l.loss)) from audit_losses join losses l using (run, step, doc, pos) "
        "where split = 'val'"
    )
    assert api.sql(same).item() == 0
    sums = api.sql(
        "select sum(n_targets)::int, sum(delta * n_targets) / sum(n_targets) from audit_breakdown "
        "where pathway = 'D' group by factor"
    )
    np.testing.assert_allclose(
        sums.rows(), [audits.filter(pathway="D")["n_targets", "delta"].row(0)] * 5, atol=1e-9
    )

    assert api.retrain("a", ["C"], seeds=2) == ["a", "a-no-C", "a-seed1", "a-seed1-no-C"]
    val = dict(api.sql("select run, val_loss from gap_overall where step = 14").rows())
    deltas = [val["a-no-C"] - val["a"], val["a-seed1-no-C"] - val["a-seed1"]]
    spread = api.sql("select seeds, delta, delta_sd from benefits_over_seeds where pathway = 'C'").row(0)
    assert spread == pytest.approx((2, np.mean(deltas), np.std(deltas, ddof=1)), abs=1e-9)
    with pytest.raises(api.GramgapError, match="no pathway 'E'"):
        api.audit("a", ["D+E"])
