"""The one graph of a study: its steps, their order, and that nothing is done twice."""

import errno
import pickle
import sys
from collections import Counter

import pytest
from processes import press_ctrl_c, started
from support import own_memory, plan_of, rows_of, small, small_toml, wait_for

from gramgap.flows import api
from gramgap.flows.studies import graph
from gramgap.flows.studies.training import data, planning, running
from gramgap.warehouse.corpus import Corpus
from gramgap.warehouse.runs import checkpoints


class Listing(graph.Runner):
    def __init__(self):
        self.steps = []

    def start(self, step):
        self.steps.append((step.name, *(need.name for need in step.needs)))
        return super().start(step)


def sweep_of(folder, text):
    (path := folder / "s.toml").write_text(text.replace("SMALL", small_toml()))
    return api.read_sweep(path)


def test_the_graph_of_a_run(store):
    api.run(small(), "a", runner=(runner := Listing()))
    assert runner.steps == [
        ("ingest small",),
        ("plan a",),
        ("count small",),
        ("train a", "count small"),
        ("train a-control", "count small"),
        ("probe a", "train a", "train a-control"),
        ("report a",),
    ]


def test_a_sweep_plans_reads_and_trains_each_thing_once(store, tmp_path, monkeypatch):
    calls = Counter()

    def counted(owner, name):
        work = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *given, **options: calls.update([name]) or work(*given, **options)
        )

    for spied in (
        (data, "text_dataset"),
        (data, "store_sequences"),
        (data, "store_matches"),
        (planning, "check_model"),
        (planning, "estimate"),
        (running, "_train"),
    ):
        counted(*spied)
    plan = sweep_of(tmp_path, "seeds = [0, 1]\nSMALL\n[arms.a]\n[arms.same]\n[arms.b]\ntables.rows = 64")
    api.sweep(plan, runner=(runner := Listing()))
    assert calls == {
        "text_dataset": 1,
        "store_sequences": 2,
        "store_matches": 1,
        "check_model": 3,
        "estimate": 3,
        "_train": 6,
    }
    kinds = [name.split()[0] for name, *_ in runner.steps]
    assert kinds == ["ingest", "plan", "count", *["train"] * 6, *["probe"] * 6, "report"]
    assert ("probe s.b,seed=1", "train s.b,seed=1", "train s.a,seed=1-control") in runner.steps
    assert rows_of("s.a,seed=1") == rows_of("s.same,seed=1")


def test_an_arm_can_fork_from_another_and_a_bad_fork_leaves_nothing(store, tmp_path):
    arms = '[arms.child]\nfork = {run = "s.parent", step = 7}\ntrain.epochs = 3\n'
    arms += "[arms.parent]\ntrain.checkpoints = [7]\n"
    arms += '[arms.bad]\nfork = {run = "s.parent", step = 5}\ntrain.epochs = 4'
    result = api.sweep(sweep_of(tmp_path, f"SMALL\n{arms}"), runner=(runner := Listing()))
    assert list(result.failures) == ["s.bad"] and not any("bad" in name for name in store.name_list("runs"))
    assert ("train s.child", "count small", "train s.parent") in runner.steps


def test_an_arm_can_bring_back_a_memory_that_the_file_leaves_out(tmp_path):
    plan = sweep_of(tmp_path, 'tables = "none"\n[arms.bare]\n[arms.big]\ntables.rows = 65536')
    assert [list(each.settings.active) for each in plan.members] == [[], ["tables"]]
    with pytest.raises(api.GramgapError, match="Did you mean tables"):
        small(tabels="none")


class TwoGpus(graph.Runner):
    """The processes are real. Each is told of a GPU, finds none, and trains on the CPU."""

    def gpus(self):
        return ["98", "99"]


def test_runs_go_side_by_side_on_a_machine_s_gpus(store, tmp_path):
    head = f"import os; open('{tmp_path}/gpu-' + os.environ.get('CUDA_VISIBLE_DEVICES', ''), 'w').close()"
    own_memory(tmp_path, head=head)
    arms = '[arms.a]\n[arms.wild]\ntables.optimizer = "sgd"\ntables.lr = 1e6\nmine.rows = 99'
    plan = sweep_of(tmp_path, f'mine.use = "mine.py:Mine"\nseeds = [0]\nSMALL\n{arms}\ntrain.lr = 1e6')
    result = api.sweep(plan, runner=TwoGpus())
    assert "no longer a number" in result.failures["s.wild,seed=0"] and (tmp_path / "gpu-98").exists()
    apart = rows_of("s.a,seed=0")
    api.remove("s.a,seed=0")
    assert rows_of(api.train(plan.members[0].settings, "here")) == apart


def test_ctrl_c_checkpoints_the_run_on_each_gpu(store, tmp_path):
    (path := tmp_path / "a.toml").write_text(small_toml())
    program = (
        "from gramgap.flows.cli.main import main; from gramgap.flows.studies import graph\n"
        "graph.Runner.gpus = lambda _: ['98', '99']; main()"
    )
    with started(sys.executable, "-c", program, "run", path, "--set", "train.epochs=10000") as process:
        wait_for(
            lambda: (
                len(store.names("runs")) == 2 and api.sql("select count(distinct run) from steps").item() == 2
            )
        )
        assert "Stopped after step" in press_ctrl_c(process)
    assert set(api.runs()["state"]) == {"interrupted"} and all(map(checkpoints, store.all("runs")))


def test_a_failure_stops_only_what_needs_it(store, tmp_path):
    arms = '[arms.fine]\n[arms.lost]\ncorpus = "gone"\n'
    arms += '[arms.wild]\ntables.optimizer = "sgd"\ntables.lr = 1e6\ntrain.lr = 1e6'
    result = api.sweep(sweep_of(tmp_path, f"SMALL\n{arms}"))
    assert result.table["run"].to_list() == ["s.fine"]
    assert (
        "no corpus named 'gone'" in result.failures["s.lost"]
        and "no longer a number" in result.failures["s.wild"]
    )


@pytest.mark.parametrize(
    ("code", "failures", "tries"), [(errno.EIO, 2, 3), (errno.ESTALE, 9, 3), (errno.ENOSPC, 9, 1)]
)
def test_a_step_is_tried_again_after_a_passing_io_error(store, monkeypatch, code, failures, tries):
    expected, tried = rows_of(api.train(small(train__checkpoints=[5]), "whole")), []
    api.remove("whole")

    def flaky(writer, event, samples, store=running._store):
        if event.step == 9 and (tried.append(1) or len(tried) <= failures):
            raise OSError(code, "The disk is away")
        store(writer, event, samples)

    monkeypatch.setattr(graph, "RETRY_SECONDS", (0, 0))
    monkeypatch.setattr(running, "_store", flaky)
    if failures < tries:
        assert rows_of(api.train(small(train__checkpoints=[5]), "a")) == expected
    else:
        with pytest.raises(OSError, match="The disk is away"):
            api.train(small(train__checkpoints=[5]), "a")
    assert len(tried) == tries


def test_a_plan_travels_without_its_arrays(store):
    plan = plan_of(store, small())
    before = len(pickle.dumps(plan))
    assert (
        plan.data.samples
        and len(pickle.dumps(plan)) == before < Corpus.open(store, "small").train.tokens.nbytes
    )
