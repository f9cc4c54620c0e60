"""Each check passes an honest model, and catches a fault that is planted for it."""

import re

import pytest
import torch
from support import own_memory, small
from torch import nn
from torch.nn import functional as F

from gramgap.flows import api
from gramgap.models import head
from gramgap.models.checking.checks import (
    DOCUMENT_BEFORE,
    EARLIER_CALL,
    GRADIENT,
    INTERFACE,
    LATER_TOKEN,
    OTHER_ROW,
    OWN_TARGET,
    SUM,
)
from gramgap.models.foreign import Foreign

READ = "self.table(batch.inputs)"
PEEK = "self.table(F.pad(batch.inputs[:, 1:], (0, 1)))"
COUNTING = {"init": "self.register_buffer('calls', torch.zeros(()))", "before": "self.calls += self.training"}
EXPERTS = {
    "init": "self.experts = nn.ModuleList(nn.Sequential(nn.Linear(16, 16), nn.Dropout()) for _ in range(5))",
    "before": "y, to = torch.zeros_like(hidden), batch.inputs % 3\n        "
    "for i in to.unique().tolist(): y[to == i] = self.experts[i](hidden[to == i])",
}
CHECKPOINTING = {"head": "from torch.utils.checkpoint import checkpoint"}
ZEROED = "nn.init.zeros_(self.table.weight)"
SINCE_RESET = "(batch.resets.cumsum(1)[:, :, None] == batch.resets.cumsum(1)[:, None]).float().tril()"


def failed(call):
    with pytest.raises(api.GramgapError, match="fails") as refusal:
        call()
    return set(re.findall(r'^- "(.*?)":', str(refusal.value), re.MULTILINE))


@pytest.mark.parametrize(
    ("read", "parts", "checks"),
    [
        ("self.table(F.pad(batch.inputs[:, 1:], (0, 1)))", {}, {OWN_TARGET}),
        ("self.table(F.pad(batch.inputs[:, 1:], (0, 1)))", {"init": ZEROED}, {OWN_TARGET}),
        ("1e-7 * self.table(F.pad(batch.inputs[:, 1:], (0, 1)))", {}, {OWN_TARGET}),
        (f"{READ} * (1 + F.pad(batch.resets[:, 1:], (0, 1)))[..., None]", {}, {OWN_TARGET}),
        ("self.table(F.pad(batch.inputs[:, 3:], (0, 3)))", {}, {OWN_TARGET, LATER_TOKEN}),
        (f"{READ} + hidden.mean(1, keepdim=True)", {}, {OWN_TARGET, LATER_TOKEN}),
        ("self.table(batch.inputs.roll(-self.training, 1))", {}, {OWN_TARGET}),
        (
            "self.table(batch.kept['next'])",
            {"more": "def look_up(self, c): return {'next': np.roll(c[..., -1], -1, 1)}"},
            {OWN_TARGET},
        ),
        (f"{READ} + hidden.mean(0)", {}, {OTHER_ROW}),
        (
            f"self.norm({READ}.mT).mT",
            {"init": "self.norm = nn.BatchNorm1d(16)"},
            {OWN_TARGET, LATER_TOKEN, OTHER_ROW},
        ),
        (
            f"{READ} + self.seen",
            {"init": "self.seen = 0", "before": "self.seen += hidden.mean().item() * (not self.training)"},
            {EARLIER_CALL},
        ),
        (f"{SINCE_RESET} @ F.pad({READ}, (0, 0, 1, -1))", {}, {DOCUMENT_BEFORE}),
        (f"{READ}.cumsum(1)", {"init": "self.resets = True"}, {DOCUMENT_BEFORE}),
        (f"{READ} / 0", {}, {SUM, GRADIENT}),
        (READ, {"init": "self.spare = nn.Linear(2, 2)"}, {GRADIENT}),
        (f"{READ}.detach()", {}, {GRADIENT}),
        (f"{READ} * self.gate(hidden).sign()", {"init": "self.gate = nn.Linear(16, 1)"}, {GRADIENT}),
        (f"{READ} + self.table.weight[0]", {}, {GRADIENT}),
        (f"{READ}.exp().add_(1)", {}, {GRADIENT}),
        (f"checkpoint(lambda h: h * {READ}, hidden, use_reentrant=False)", CHECKPOINTING, {GRADIENT}),
        (f"self.calls.clamp(max=1) * {PEEK}", COUNTING, {OWN_TARGET}),
        (f"hidden + {READ}", {}, {INTERFACE}),
        (READ, {"before": "hidden += 1"}, {INTERFACE}),
        ("self.stash", {"init": "self.stateless = True", "before": f"self.stash = {READ}"}, {INTERFACE}),
        (f"F.dropout({READ}, 0.5, self.training)", {"init": "self.stateless = True"}, {INTERFACE}),
        (
            f"{READ} * self.calls",
            {"init": "self.calls = 0", "before": "self.calls += self.training"},
            {INTERFACE},
        ),
        (READ, COUNTING | {"before": "self.calls = F.pad(self.calls.view(-1), (0, 1))"}, {INTERFACE}),
    ],
)
def test_a_faulty_memory_is_refused_before_it_trains(store, tmp_path, read, parts, checks):
    found = failed(lambda: api.train(own_memory(tmp_path, read, **parts), "a"))
    assert checks <= found <= checks | ({OWN_TARGET, LATER_TOKEN} if OTHER_ROW in checks else set())
    assert not store.ids("runs") and not store.ids("samples")


@pytest.mark.parametrize(
    ("read", "parts", "resets"),
    [
        (f"{SINCE_RESET} @ {READ}", {}, True),
        (f"{READ}.cumsum(1)", {}, False),
        (f"checkpoint(torch.sin, {READ}, use_reentrant=False)", CHECKPOINTING, False),
        (f"{READ} + y", EXPERTS, False),
        (READ, {"init": "self.table.weight.data[:-1] = torch.randn(rows, 16)", "mine__rows": 5000}, False),
        (
            f"self.map({READ})",
            {"init": "self.map = nn.Linear(16, 16); self.map.weight.data = torch.eye(16)"},
            False,
        ),
        (f"{READ}.cumsum(1) * (1 + batch.resets[..., None])", {"init": "self.resets = False"}, False),
        (
            f"F.dropout({READ}, 0.5, self.training).mul_(self.size)",
            {"init": f"self.size = nn.Parameter(torch.zeros(())); {ZEROED}"},
            False,
        ),
        (f"{READ} * self.primes[0]", {"init": "self.primes = torch.arange(3, 9).tolist()"}, False),
    ],
)
def test_an_honest_memory_passes(store, tmp_path, read, parts, resets):
    assert (DOCUMENT_BEFORE in api.check(own_memory(tmp_path, read, **parts))) == resets


def test_a_path_that_opens_only_in_training_fails_the_run(store, tmp_path):
    with pytest.raises(api.GramgapError, match=f"(?s)Now that it is trained.*{OWN_TARGET}"):
        api.train(own_memory(tmp_path, f"{READ} + (self.calls > 12) * {PEEK}", **COUNTING), "a")
    assert api.runs()["state"].item() == "failed" and api.sql("from losses").is_empty()


def test_a_threshold_that_no_context_reaches_is_no_fault(store):
    assert GRADIENT in api.check(small(tables__min_r=10**9, tables__injection="values"))


def test_a_head_that_does_not_normalise_is_caught(store, monkeypatch):
    def generous(logits, targets, losses, cap, softmax=head.softmax_compiled):
        totals = softmax(logits, targets, losses, cap)
        losses -= 0.01
        return totals

    monkeypatch.setattr(head, "softmax_compiled", generous)
    assert failed(lambda: api.check(small())) == {SUM}


class Theirs(nn.Module):
    def __init__(self, mix=lambda x, inputs: x.cumsum(1)):
        super().__init__()
        self.tokens, self.mix, self.head = nn.Embedding(20, 8), mix, nn.Linear(8, 20)
        self.dropout = nn.Dropout(0.5)
        nn.init.zeros_(self.head.weight)

    def forward(self, inputs):
        return self.head(self.dropout(self.mix(self.tokens(inputs), inputs)))


def scorer(model, adjust=lambda losses, inputs, targets: losses):
    return lambda inputs, targets: adjust(
        F.cross_entropy(model(inputs).mT, targets, reduction="none"), inputs, targets
    )


def test_any_module_is_checked_and_left_as_it_was():
    model = Theirs()
    before, random = Foreign(model).fingerprint(), torch.get_rng_state()
    assert len(api.check(model, 20)) == len(api.check(model, 20, losses=scorer(model))) == 6
    assert Foreign(model).fingerprint() == before and model.training and random.equal(torch.get_rng_state())
    assert all(each.grad is None for each in model.parameters())
    assert DOCUMENT_BEFORE in api.check(Theirs(lambda x, inputs: x), 20, separator=0)


@pytest.mark.parametrize("own_scorer", [False, True])
@pytest.mark.parametrize(
    ("mix", "options", "check"),
    [
        (lambda x, inputs: x.roll(-1, 1), {}, OWN_TARGET),
        (lambda x, inputs: x.roll(-4, 1), {}, LATER_TOKEN),
        (lambda x, inputs: x + x.roll(1, 0), {}, OTHER_ROW),
        (lambda x, inputs: x + torch.randn_like(x), {}, EARLIER_CALL),
        (lambda x, inputs: x.cumsum(1), {"separator": 0}, DOCUMENT_BEFORE),
        (lambda x, inputs: x.detach(), {}, GRADIENT),
    ],
)
def test_a_fault_in_any_module_is_caught(mix, options, check, own_scorer):
    model = Theirs(mix)
    assert check in failed(
        lambda: api.check(model, 20, losses=scorer(model) if own_scorer else None, **options)
    )


def seen_before(losses, inputs, targets):
    """A cache with the target in its key: half the chance goes to each token that was an input."""
    hit = (targets[:, :, None] == inputs[:, None]).tril().any(-1)
    return -(0.5 * (-losses).exp() + 0.5 * hit).log()


@pytest.mark.parametrize(
    ("adjust", "check"),
    [
        (seen_before, SUM),
        (lambda losses, inputs, targets: losses - 0.01, SUM),
        (lambda losses, inputs, targets: losses + 0.1 * (targets.roll(-1, 1) > 9), LATER_TOKEN),
    ],
)
def test_a_fault_in_any_scorer_is_caught(adjust, check):
    model = Theirs()
    assert check in failed(lambda: api.check(model, 20, losses=scorer(model, adjust)))
