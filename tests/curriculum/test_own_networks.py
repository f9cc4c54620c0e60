"""A user's network: how it is loaded, checked and trained."""

from itertools import islice

import pytest
import torch
from curriculum.own_networks import BRIEF, own

from gramgap.flows import api
from gramgap.models.curriculum.isolation import CHECK, check_design
from gramgap.models.curriculum.trainer import CurriculumTrainer
from gramgap.models.designs import built_in

CHEATS = {
    "an attribute, reset for each trial": (
        {"reset": "self.last = 0", "tick": "glimpse, self.last = glimpse + self.last, glimpse"},
        "It changes last",
    ),
    "a tick counter in a buffer": (
        {
            "setup": "self.ticks = nn.Buffer(torch.zeros(()))",
            "tick": "glimpse = glimpse + self.ticks.add_(1)",
        },
        "It changes ticks",
    ),
    "a global": ({"tick": "SEEN.append(glimpse); glimpse = sum(SEEN[-2:])"}, "as in a global"),
    "an attribute of the state's tensor": (
        {
            "tick": "glimpse = glimpse + getattr(state[0], 'rider', 0)",
            "result": "setattr(hidden, 'rider', glimpse) or self.head(hidden), (hidden,)",
        },
        "carries more than its state",
    ),
    "a path whose weight starts at zero": (
        {
            "setup": "self.mix = nn.Parameter(torch.zeros(8))",
            "tick": "SEEN.append(glimpse.detach()); glimpse = glimpse + self.mix * SEEN[-2:][0]",
        },
        "carries more than its state",
    ),
    "noise": ({"tick": "glimpse = glimpse + torch.randn(8)"}, "It draws random numbers"),
    "a look at later frames": (
        {
            "more": "def watch(self, film, state): "
            "return self.head(self.retina(film).flip(0).repeat(1, 1, 2)), state"
        },
        "Does it look ahead",
    ),
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_is_refused_before_training_with_its_line(store, tmp_path, cheat):
    lines, cause = CHEATS[cheat]
    with pytest.raises(api.GramgapError, match=rf"(?s){cause}.*own_network.py, line \d+"):
        api.train_curriculum(own(tmp_path, **lines), "cheat")
    assert not store.has_name("runs", "cheat")


def test_a_cheat_that_begins_with_training_is_refused_before_it_is_tested(store, tmp_path):
    tick = "if self.training or SEEN: SEEN.append(glimpse.sum().item()); glimpse = glimpse + sum(SEEN[-2:])"
    with pytest.raises(api.GramgapError, match="carries more than its state"):
        api.train_curriculum(own(tmp_path, tick=tick), "late")
    assert api.sql("select state from runs").item() == "failed"
    assert api.sql("from stages").is_empty()


@pytest.mark.parametrize("network", built_in("networks"))
def test_the_built_in_networks_pass_and_the_planted_cheat_is_caught(network):
    result = check_design(api.configure_curriculum("tiny", {"network": network}).network, seed=0)
    assert (result.check, result.violations, result.planted, result.caught) == (CHECK, 0, 1, 1)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ({"initial": "torch.zeros(trials, 16)"}, "A state must be a tuple of tensors"),
        ({"result": "self.head(hidden), (hidden[None],)"}, "trials on its first axis"),
        ({"result": "self.head(hidden)"}, r"must give \(logits, state\)"),
        ({"result": "hidden, (hidden,)"}, r"shape \(trials, 15\)"),
        ({"more": "def forward(self, frame): ..."}, r"needs a method forward\(self, frame, state\)"),
        ({"more": "initial_state = api.Network.initial_state"}, r"initial_state\(self, trials\)"),
        ({"tick": "1 / 0"}, r"(?s)ZeroDivisionError.*line 21"),
    ],
)
def test_a_mistake_is_named(store, tmp_path, lines, cause):
    with pytest.raises(api.GramgapError, match=cause):
        api.train_curriculum(own(tmp_path, **lines), "mistaken")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"network": "gru"}, r"none of the built-in networks \(general, lstm, stack\)"),
        ({"network": 3}, "network must be text"),
        ({"network": "lstm", "network.hiden": 3}, "Did you mean network.hidden"),
        ({"network": "lstm", "network.hidden": 0}, "hidden must be from 1"),
        ({"optimizer": "sgd"}, "optimizer: Input should be 'soap', 'adamw' or 'muon'"),
    ],
)
def test_bad_settings_are_named(changes, cause):
    with pytest.raises(api.GramgapError, match=cause):
        api.configure_curriculum("tiny", changes)


def test_a_config_finds_the_network_beside_itself(tmp_path):
    expected = own(tmp_path, {"network.hidden": 4})
    (tmp_path / "mine.toml").write_text('preset = "tiny"\n[network]\nuse = "own_network.py:Own"\nhidden = 4')
    assert api.configure_curriculum(changes=BRIEF, file=tmp_path / "mine.toml") == expected


def test_pixels_dropout_a_learned_start_and_an_unused_weight_all_train_and_resume(tmp_path):
    settings = own(
        tmp_path,
        setup="self.start, self.unused = nn.Parameter(torch.ones(hidden)), nn.Parameter(torch.ones(2, 2))",
        initial="(self.start.expand(trials, -1),)",
        tick="glimpse = torch.dropout(glimpse + frame.pixels.mean((1, 2))[:, :8], 0.5, self.training)",
    )
    assert check_design(settings.network, seed=0).passed
    whole, resumed = CurriculumTrainer(settings), CurriculumTrainer(settings)
    events = whole.events()
    list(islice(events, 5))
    resumed.restore(whole.state())
    assert [event.loss for event in events] == [event.loss for event in resumed.events()]
    assert not whole.network.start.equal(torch.ones(16))


@pytest.mark.parametrize("optimizer", ["soap", "adamw", "muon"])
def test_each_optimiser_learns_to_read(tmp_path, optimizer):
    changes = {
        "optimizer": optimizer,
        "stage_steps": [80, 1, 1, 1, 60],
        "batch_size": 32,
        "learning_rate": 0.02,
    }
    losses = [event.loss for event in islice(CurriculumTrainer(own(tmp_path, changes)).events(), 80)]
    assert losses[0] > 2 and losses[-1] < 0.7


def test_a_run_is_keyed_by_its_code_and_audited_only_with_it(store, tmp_path):
    settings = own(tmp_path)
    edited = own(tmp_path, tick="glimpse = 2 * glimpse")  # on disk, as if while the first one trained
    api.curriculum(settings, "mine")
    assert api.sql("select count(*) from audits").item() == 1
    with pytest.raises(api.GramgapError, match="has changed since mine was trained"):
        api.audit_state("mine")
    with pytest.raises(api.GramgapError, match="made from other inputs or settings"):
        api.train_curriculum(edited, "mine")
    api.audit_state(api.train_curriculum(own(tmp_path, more="pass  # a comment"), "mine"))
    assert len(store.all("runs")) == 1
