"""A user's memory or backbone: how it is found, keyed, trained and refused."""

import shutil
import sys
from textwrap import dedent

import numpy as np
import pytest
from support import ROOT, SMALL, gramgap, own_memory, rows_of, small, small_toml

from gramgap.flows import api
from gramgap.flows.studies.training import running
from gramgap.models.identity import digest
from gramgap.warehouse.runs import read_checkpoint

BACKBONE = """
from torch import nn
from gramgap.flows import api

class Recurrent(api.Backbone):
    def __init__(self, shape, depth=1):
        super().__init__()
        self.tokens = api.Rows(shape.vocab_size, shape.width)
        self.cell = nn.GRU(shape.width, shape.width, depth, batch_first=True)
        self.head = nn.Linear(shape.width, shape.vocab_size, bias=False)

    def forward(self, batch, read):
        return read("0.output", self.cell(read("input", self.tokens(batch.inputs)))[0])
"""


def weights(store, run, step):
    return {
        name.removeprefix("model."): each
        for name, each in read_checkpoint(store.named("runs", run), step).items()
    }


def test_the_example_from_the_command_line(store, tmp_path):
    assert len((ROOT / "examples/own_memory.py").read_text().splitlines()) < 30
    size = ["--corpus", "small", "--set", "model.length=16", "--set", "train.batch=16"]
    assert gramgap("check", ROOT / "examples/own_memory.toml", *size, cwd=tmp_path).count("ok  ") == 7
    gramgap("run", ROOT / "examples/own_memory.toml", "--name", "a", *size, cwd=tmp_path)
    assert "skipgram" in gramgap("audit", "a", "--mode", "zero,mean", "--retrain", "skipgram")
    assert set(api.sql("from injections where run = 'a'")["pathway"]) == {"embedding", "skipgram", "total"}
    assert api.runs()["run"].to_list() == ["a", "a-control", "a-counts"]
    assert "skipgram.use" in store.report_path("a").read_text()


def test_a_command_that_ran_it_ends_as_python_does(store, tmp_path):
    last_words = f"""
class Logger:
    def __del__(self, open=open):
        open({str(tmp_path / "closed")!r}, "w").close()

logger = Logger()
logger.itself = logger
"""
    own_memory(tmp_path, head=last_words)
    (path := tmp_path / "a.toml").write_text(f'mine.use = "mine.py:Mine"\n{small_toml()}')
    gramgap("check", path)
    assert (tmp_path / "closed").exists()


def test_what_the_code_does_is_the_key_and_not_where_it_lies(store, tmp_path):
    (tmp_path / "helper.py").write_text("SIZE = 1.0\n")
    settings = own_memory(tmp_path, "self.table(batch.inputs) * SIZE", head="from helper import SIZE")
    first = store.named("runs", api.train_with_control(settings, "a")).id
    assert not list(tmp_path.glob("__pycache__")) and not {"mine", "helper"} & set(sys.modules)

    (moved := tmp_path / "elsewhere").mkdir()
    shutil.move(tmp_path / "helper.py", moved)
    (moved / "renamed.py").write_text("# A remark.\n" + (tmp_path / "mine.py").read_text())
    (tmp_path / "mine.py").unlink()
    with pytest.raises(api.GramgapError, match="If it has moved"):
        api.audit("a")
    again = {"tables": "none", "mine.use": f"{moved}/renamed.py:Mine"}
    assert store.named("runs", api.train(small(**again), "a")).id == first
    api.audit("a")

    (moved / "helper.py").write_text("SIZE = 2.0\nopen(__file__ + '.ran', 'w').close()\n")
    for call in api.audit, api.load, api.settings_of:
        with pytest.raises(api.GramgapError, match="has changed since a was trained"):
            call("a")
    assert not (moved / "helper.py.ran").exists() and api.report("a").exists()
    with pytest.raises(api.GramgapError, match="differs in mine\\.code"):
        api.train(small(**again), "a")
    api.train_with_control(small(**again), "b")
    assert (
        rows_of("a") != rows_of("b")
        and store.named("runs", "a-control").id == store.named("runs", "b-control").id
    )
    api.train(settings, "as-it-was-read")  # from the copy that was taken with the config
    assert store.named("runs", "as-it-was-read").id == first


@pytest.mark.parametrize(
    "pair",
    [
        ("x[1:]", "x[:1]"),
        ("x[::2]", "x[:2]"),
        ("f(a, '')", "f(a)"),
        ("if a:\n b\n c", "if a:\n b\nelse:\n c"),
        ("f(a=None)", "f(a=0)"),
    ],
)
def test_code_that_differs_has_another_digest(pair):
    assert digest([pair[0].encode()]) != digest([pair[1].encode()])


def test_a_digest_is_what_python_3_11_gave_so_stored_runs_keep_their_keys():
    assert digest([b"import a\nfrom b import c\ndef f(x=0):\n    return f'{x:>{c}}'\n"]) == "9d989bc4abbf"


def test_a_setting_with_no_annotation_is_like_its_default(tmp_path):
    settings = own_memory(
        tmp_path, signature="rows=33, gate=True, scale=1", mine__gate="False", mine__scale=0.5
    )
    assert vars(settings.mine) == {"rows": 33, "gate": False, "scale": 0.5}


def test_code_is_never_run_from_inside_a_warehouse(store):
    api.train(own_memory(store.root), "a")
    with pytest.raises(api.GramgapError, match="never run from there"):
        api.load("a")


def test_a_module_of_a_package(store, tmp_path, monkeypatch):
    (package := tmp_path / "lab" / "memories").mkdir(parents=True)
    (package.parent / "__init__.py").write_text("")
    (package.parent / "sizes.py").write_text("SIZE = 1\n")
    own_memory(package)
    (package / "mine.py").write_text("from ..sizes import SIZE\n" + (package / "mine.py").read_text())
    monkeypatch.syspath_prepend(tmp_path)
    before = small(mine__use="lab.memories.mine:Mine")
    api.audit(api.train(before, "a"), ["mine"])
    (package / "__init__.py").write_text("")
    by_file, before = (
        small(mine__use=each) for each in (f"{package}/mine.py:Mine", "lab.memories.mine:Mine")
    )
    assert api.default_name(by_file) == api.default_name(before)
    (package.parent / "sizes.py").write_text("SIZE = 2\n")
    assert api.default_name(small(mine__use="lab.memories.mine:Mine")) != api.default_name(before)


def test_a_sweep_finds_code_beside_its_file_and_shares_one_control(store, tmp_path):
    own_memory(tmp_path, signature="rows: int = 33, Gain=1.0")
    arms = '[arms.mine]\nmine = {use = "mine.py:Mine", Gain = 2}\n[arms.engram.engram]\n[arms.tables]'
    (path := tmp_path / "s.toml").write_text(f"{small_toml()}\n{arms}")
    plan = api.read_sweep(path)
    assert plan.members[0].settings.mine.Gain == 2 and plan.members[1].settings.engram.heads == 8
    assert not api.sweep(plan).failures and len({member.control for member in plan.members}) == 1


def test_a_backbone_of_one_s_own_takes_any_memory_at_the_sites_that_it_offers(store, tmp_path):
    (tmp_path / "rnn.py").write_text(BACKBONE)
    own = {"model.backbone": f"{tmp_path}/rnn.py:Recurrent", "backbone.depth": 2, "train.optimizer": "muon"}
    api.train_with_control(small(**own), "a")
    assert api.sql("select max(val_delta_high) from versus_control where bin = 'all'").item() < 0
    assert api.load("a-control").backbone.cell.num_layers == 2
    with pytest.raises(api.GramgapError, match=r"never calls read\('0.values', ...\), where tables"):
        api.train(small(**own, tables__injection="values"), "b")
    api.train(small(), "c", control="a-control")
    assert "model.backbone" in api.sql("select confounds from versus_control", runs=["c"]).row(0)[0]


def test_random_numbers_buffers_and_stashes_repeat_and_resume_bit_for_bit(store, tmp_path, monkeypatch):
    init = "self.register_buffer('calls', torch.zeros(())); self.size = 1 + np.random.rand()"
    read = (
        "self.stash * self.size * F.dropout(torch.ones_like(hidden), 0.5, self.training) / (1 + self.calls)"
    )
    before = "self.stash = self.table(batch.inputs); self.calls = self.calls + self.training"
    settings = own_memory(tmp_path, read, init=init, before=before, train__checkpoints=[5])
    api.train(settings, "whole")
    expected = rows_of("whole")
    assert weights(store, "whole", 14)["memories.mine.calls"] == 14
    api.remove("whole")

    def stop_at_9(writer, event, samples, store=running._store):
        store(writer, event, samples)
        if event.step == 9:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "_store", stop_at_9)
        api.train(settings, "resumed")
    assert rows_of(api.train(settings, "resumed")) == expected


def test_groups_set_rates_and_interventions_reach_any_rows(store, tmp_path):
    init = "self.still, self.moving = (nn.Linear(shape.width, shape.width) for _ in 'ab')"
    init += "; nn.init.ones_(self.table.weight)"
    more = "def parameter_groups(self): return [api.Group(self.still.parameters(), rate=0)]"
    actions = [{"action": "reset_tables", "step": 7}, {"action": "freeze_tables", "step": 7}]
    read = "self.still(hidden) + self.moving(self.table(batch.inputs))"
    api.train_with_control(
        own_memory(tmp_path, read, init=init, more=more, interventions=actions, train__checkpoints=[7]), "a"
    )
    early, late = (weights(store, "a", step) for step in (7, 14))
    same = {
        name: np.array_equal(early[f"memories.mine.{name}.weight"], late[f"memories.mine.{name}.weight"])
        for name in ("still", "moving", "table")
    }
    assert same == {"still": True, "moving": False, "table": False}
    assert (late["memories.mine.table.weight"][:-1] == 1).all()
    with pytest.raises(api.GramgapError, match="reseed_hash would have no effect"):
        api.train(own_memory(tmp_path, interventions=[{"action": "reseed_hash", "step": 7}]), "b")


def test_each_site_of_a_memory_is_a_pathway(store, tmp_path):
    api.audit(api.train(own_memory(tmp_path, init="self.sites = ['input', '0.values']"), "a"), modes=["mean"])
    assert set(api.sql("from audits")["pathway"]) == {"mine", "mine.input", "mine.0.values"}


@pytest.mark.parametrize(
    ("parts", "cause", "line"),
    [
        ({"head": "import nowhere"}, "No module named 'nowhere'", "import nowhere"),
        ({"head": "def broken(:"}, "SyntaxError", "def broken(:"),
        ({"head": "raise SystemExit(3)"}, "SystemExit", "raise SystemExit(3)"),
        ({"init": "1 / 0"}, "ZeroDivisionError", "1 / 0"),
        ({"init": "self.sites = ('7.output',)"}, "a layer N from 0 to 0", "def __init__"),
        ({"init": "self.sites = 'input'"}, "has the sites 'input'", "def __init__"),
        ({"init": "self.order = 12"}, "has the order 12", "def __init__"),
        ({"init": "self.more = [nn.Linear(2, 2)]"}, "holds more.0 where torch cannot see it", "def __init__"),
        ({"init": "self.table.weight.data = torch.ones(33, 16)"}, "Fill it in place", "def __init__"),
        ({"signature": "rows=33, Rows=2"}, "differ only in case", "def __init__"),
        ({"signature": "rows"}, "mine.rows has no default", "def __init__"),
        (
            {"more": "def __init__(self, width): pass"},
            r"needs a constructor __init__\(self, shape",
            "def __init__(self, width)",
        ),
        (
            {"more": "def forward(self, hidden): pass"},
            r"needs a method forward\(self, site, hidden, batch\)",
            "def forward(self, hidden)",
        ),
        (
            {"read": "self.table(batch.inputs)[..., :4]"},
            r"shape \[2, 16, 4\] at input.*\[2, 16, 16\]",
            "def forward",
        ),
        ({"read": "None"}, "NoneType", "def forward"),
        ({"read": "self.table(batch.inputs) @ hidden[0, :3]"}, "RuntimeError", "@ hidden[0, :3]"),
        ({"read": "self.table(batch.targets)"}, "no attribute 'targets'", "batch.targets"),
        ({"read": "self.table(batch.inputs + 5)"}, "has 33 rows", "batch.inputs + 5"),
        (
            {"read": "self.table(batch.inputs * 9999)", "mine__rows": 9999},
            "has 9,999 rows",
            "batch.inputs * 9999",
        ),
    ],
)
def test_a_broken_module_is_refused_with_its_own_line_and_leaves_nothing(store, tmp_path, parts, cause, line):
    before = {path for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(api.GramgapError, match=cause) as refusal:
        api.train_with_control(own_memory(tmp_path, **parts), "a")
    assert f"{tmp_path}/mine.py, line " in str(refusal.value) and line in str(refusal.value).splitlines()[-1]
    assert {path for path in tmp_path.rglob("*") if path.is_file()} - before == {tmp_path / "mine.py"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[mine]\nuse = "mine.py:Mein"', "has no Mein that is an api.Memory. It has Mine"),
        ('[mine]\nuse = "gone.py:Mine"', "There is no file .*gone.py"),
        ('[mine]\nuse = "gone:Mine"', "There is no module gone"),
        ('[mine]\nuse = "mine.py"', "as file.py:Class"),
        ("[mine]\nrows = 4", 'needs use = "file.py:Class"'),
        ('[mine]\nuse = "mine.py:Mine"\nrow = 4', "Did you mean mine.rows"),
        ('[mine]\nuse = "mine.py:Mine"\nrows = "many"', "mine.rows: .*integer"),
        ('[bigram]\nuse = "mine.py:Mine"', "another memory's pathway"),
        ('[total]\nuse = "mine.py:Mine"', "cannot name a memory"),
        ('model.backbone = "mine.py:Mine"', "no Mine that is an api.Backbone"),
        ('model.backbone = "gpt3"', r"built-in backbones \(gpt2, modern\)"),
        ("[engram]\nheads = 0", "engram.heads must be from 1 to 64"),
        ("[product_keys]\nbeta1 = 0.5", "product_keys.optimizer is not"),
        ("engram = 3", "engram is a section"),
    ],
)
def test_a_mistake_in_a_section_names_its_cause(tmp_path, text, cause):
    own_memory(tmp_path)
    (path := tmp_path / "a.toml").write_text(dedent(text))
    with pytest.raises(api.GramgapError, match=cause):
        api.configure(file=path, changes=SMALL)
