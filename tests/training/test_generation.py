"""A loaded model is the one that was probed, and what it copies is marked and counted."""

import numpy as np
import pytest
import torch
from support import gramgap, ingest_ids, small
from torch.nn import functional as F

from gramgap.flows import api
from gramgap.queries.report.compose import compose

TRAIN, VAL = np.random.default_rng(0).integers(64, size=(2, 40, 64))


@pytest.fixture
def noise(store, tmp_path):
    """Each document is one window, and only learning it by heart can predict it."""
    ingest_ids(tmp_path, "noise", TRAIN, VAL)
    return {"corpus": "noise", "model__length": 64, "train__batch": 20, "train__precision": "float32"}


def test_a_loaded_model_gives_the_probe_s_losses(noise):
    changes = {
        "tables__min_r": 1,
        "engram": {},
        "matrices__c": True,
        "train__checkpoints": [2],
        "model__backbone": "modern",
    }
    api.train(small(**noise, **changes, interventions=[{"action": "reseed_hash", "step": 3}]), "a")
    for step in 2, 4:
        model, ids = api.load("a", step), torch.tensor(TRAIN[3])
        losses = F.cross_entropy(
            model(F.pad(ids[:40], (1, 0), value=model.start)[None])[0], ids[:41], reduction="none"
        )
        probed = api.sql(
            "select loss from losses where split = 'train' and doc = 3 and step = ? order by pos", [step]
        )
        np.testing.assert_allclose(losses.detach(), probed["loss"][:41], atol=1e-4)
    api.audit_model(model, ["memories.engram"], "noise", "again", length=64, start=model.start)
    with pytest.raises(api.GramgapError, match="at most 64 at a time"):
        model(torch.zeros(1, 65, dtype=torch.int64))


def test_the_verbatim_share_is_what_greedy_decoding_gives(store, noise):
    api.train_with_control(small(**noise, train__epochs=22, model__width=32), "a")
    continued = [
        api.generate("a", document[:cut].tolist(), 16, temperature=0).ids == document[cut : cut + 16].tolist()
        for document in TRAIN
        for cut in (16, 32, 48)
    ]
    found = {
        (run, split): row
        for run, split, *row in api.sql("select run, split, prompts, verbatim from verbatim").rows()
    }
    assert 0 < sum(continued) < 120 and found["a", "train"] == [120, sum(continued)]
    assert found["a", "val"] == found["a-control", "train"] == [120, 0]
    said = (
        f"continues {np.mean(continued):.1%} of 120 train prompts verbatim, for 16 tokens (the control 0.0%;"
    )
    assert any(said in finding for finding in compose(store, ["a"]).remarks)

    prompt = TRAIN[continued.index(True) // 3][: 16 * (1 + continued.index(True) % 3)].tolist()
    printed = gramgap(
        "generate", "a", "--ids", "--prompt", " ".join(map(str, prompt)), "--tokens", 16, "--temperature", 0
    )
    assert f"{prompt[-1]}⟦" in printed and "16 of 16 tokens" in printed


@pytest.mark.parametrize("shortest", [1, 2, 3])
def test_copied_spans_match_their_naive_twin(noise, shortest):
    api.train(small(**noise), "a")
    made = api.generate("a", TRAIN[0, :5].tolist(), 300, shortest=shortest, seed=1)
    ids, copied = [*TRAIN[0, :5].tolist(), *made.ids], np.zeros(305, bool)
    held = {tuple(document[at : at + shortest]) for document in TRAIN for at in range(65 - shortest)}
    for at in range(306 - shortest):
        copied[at : at + shortest] |= tuple(ids[at : at + shortest]) in held
    assert made.copied == copied[5:].tolist() and any(made.copied)
    assert made.ids[:9] == api.generate("a", ids[:5], 9, seed=1).ids != api.generate("a", ids[:5], 9).ids


def test_text_in_and_text_out(store):
    api.train(api.configure("tiny", changes={"train.steps": 1, "builtin.documents": 60}), "a")
    assert api.generate("a", "déf ⟦", 3).prompt == "déf ⟦"
    printed = gramgap("generate", "a", "--tokens", 400, "--temperature", 50)
    assert all(char.isprintable() or char == "\n" for char in printed)
    assert "Give token ids" in gramgap("generate", api.train(small(), "b"), "--prompt", "text", fails=True)
