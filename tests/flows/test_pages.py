"""A flow run's page, read back from a real server while the command runs and after it."""

import json
import re
import sys
from contextvars import Context
from types import SimpleNamespace
from uuid import uuid4

import httpx
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from processes import listed, press_ctrl_c, started
from support import GRAMGAP, small_toml, wait_for

from gramgap.flows import api, progress
from gramgap.flows.markup import markdown
from gramgap.flows.orchestration import connection, outbox, worker_progress
from gramgap.flows.orchestration.conclusions import Conclusion
from gramgap.flows.orchestration.environment import SWITCHED_OFF
from gramgap.flows.orchestration.page import FlowPage, artifact_key
from gramgap.flows.progress.lines import Lines
from gramgap.flows.progress.stages import Stage, Watcher, begin, watching

ON_TWO_GPUS = (
    "from gramgap.flows.cli.main import main; from gramgap.flows.studies import graph\n"
    "graph.Runner.gpus = lambda _: ['98', '99']; main()"
)


class Stored:
    """What a server holds of one flow run."""

    def __init__(self, server, flow_run):
        self.server, self.flow_run = server, str(flow_run)

    def artifacts(self):
        found = self._filter("artifacts")
        by_kind = {each["key"].partition("-")[0]: each for each in found}
        assert len(by_kind) == len(found)  # each is changed in place
        return by_kind

    def data(self, kind):
        artifact = self.artifacts().get(kind)
        return artifact and (
            json.loads(artifact["data"]) if artifact["type"] == "table" else artifact["data"]
        )

    def logs(self, task=None):
        ids = {each["id"] for each in self._filter("task_runs") if each["name"] == task}
        return [each["message"] for each in self._filter("logs") if not task or each["task_run_id"] in ids]

    def _filter(self, what):
        return httpx.post(
            f"{self.server.url}/{what}/filter",
            json={what: {"flow_run_id": {"any_": [self.flow_run]}}},
            auth=tuple(self.server.password.split(":")),
            trust_env=False,
            timeout=60,
        ).json()


def page_of(process, server):
    """The one whose address the command prints."""
    address = next(line for line in process.stderr if line.startswith("Watch it at "))
    return Stored(server, re.fullmatch(r".* http://127.0.0.1:\d+/runs/flow-run/(\S+)\n", address)[1])


def as_read(text):
    """The words that a reader sees, and the kinds of element that hold them."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    pieces = [piece for block in blocks for piece in block.children or [block]]
    return "".join(piece.content for piece in pieces), {piece.type for piece in pieces}


def test_a_finished_run_s_page_has_its_finding_headline_report_and_logs(store, theirs, relay, tmp_path):
    name = "Größe _1_"
    (path := tmp_path / "a.toml").write_text(small_toml())
    with started(*GRAMGAP, "run", path, "--name", name) as process:
        page = page_of(process, theirs)
        output, errors = process.communicate(timeout=120)
    assert process.returncode == 0 and not re.search(r"\x1b|INFO|Warning|Flow run|started", errors), errors
    assert set(page.artifacts()) == {"progress", "losses", "finding", "headline", "report"}
    assert page.data("progress") == 100

    finding, (words, kinds) = api.finding(name), as_read(page.data("finding"))
    assert all(sentence in words for sentence in [name, *finding.sentences, *finding.remarks])
    assert "table_open" in kinds and "em_open" not in kinds
    assert finding.sentences[0] in " ".join(output.split())
    assert as_read(page.data("report"))[0] == str(store.report_path(name))
    gaps = api.headline(name)["gap"].to_list()
    assert [row["gap"] for row in page.data("headline")] == pytest.approx(gaps, abs=1e-4)

    last = api.sql(
        "select run, step, epoch, train_loss as online_loss, val_loss from steps "
        "where step = 14 order by run desc",
        runs=[name, f"{name}-control"],
    )
    assert page.data("losses") == [pytest.approx(row, abs=1e-4) for row in last.to_dicts()]
    started_, *_, ended = page.logs(f"train {name}")
    assert started_ == f"train {name}: started" and ended.startswith(f"train {name}: done after")
    assert f"Report: {store.report_path(name)}" in page.logs()
    runs = listed(theirs.url, theirs.password, "flow_runs")
    assert [run["name"] for run in runs if run["id"] == page.flow_run] == [name]


def test_the_page_moves_while_runs_train_in_processes_of_their_own(
    store, theirs, relay, tmp_path, monkeypatch
):
    monkeypatch.setenv("GRAMGAP_PROGRESS_SECONDS", "1")
    (path := tmp_path / "a.toml").write_text(small_toml())
    command = sys.executable, "-c", ON_TWO_GPUS, "run", path, "--name", "a", "--set", "train.epochs=2000"
    with started(*command) as process:
        page = page_of(process, theirs)
        wait_for(
            lambda: {row["run"] for row in page.data("losses") or [] if row["val_loss"]} == {"a", "a-control"}
        )
        share, losses = page.data("progress"), page.data("losses")
        wait_for(lambda: page.data("progress") > share and page.data("losses") != losses)
        progress_line = r"train a: \d+% after [\d:]+, epoch [\d.]+, online loss"
        wait_for(lambda: re.search(progress_line, "\n".join(page.logs("train a"))))
        errors = press_ctrl_c(process)
    assert re.search(progress_line, errors)
    assert page.artifacts()["progress"]["description"] == "Stopped." and 25 < page.data("progress") < 75
    assert any("Stopped after step" in each for each in page.logs())
    stored = dict(api.sql("select step, train_loss from steps", runs=["a"]).rows())
    seen = {row["step"]: row["online_loss"] for row in losses if row["run"] == "a"}
    assert seen == pytest.approx({step: stored[step] for step in seen}, abs=1e-4)


def test_a_server_that_comes_back_gets_what_it_missed_for_one_warning(theirs, relay, monkeypatch):
    monkeypatch.setattr(outbox, "PAUSE_SECONDS", 0.05)
    for key, value in SWITCHED_OFF.items():  # before the import, which would send telemetry
        monkeypatch.setenv(key, value)
    from prefect import settings

    connection.start_afresh()
    box, said = outbox.Outbox(uuid4()), []
    page = Stored(theirs, box.flow_run)
    address = {settings.PREFECT_API_URL: relay.url, settings.PREFECT_API_AUTH_STRING: theirs.password}
    relay.hangs_up = True
    with settings.temporary_settings(address), watching(Lines(said.append)), box.delivering():
        box.show("NOT-valid", "markdown", "It is refused, and holds up nothing.", "")
        for share in range(100):
            box.show("progress", "progress", share, "")
            box.log(str(share))
        wait_for(lambda: said)
        relay.hangs_up = False
        wait_for(page.logs)
    assert len(said) == 1 and said[0].startswith("Warning: cannot report") and not connection.is_lost()
    assert sorted(map(int, page.logs())) == list(range(100)) and page.data("progress") == 99


def test_progress_counts_planned_steps_and_failures_are_shown():
    page = FlowPage("sweep", "s", box := outbox.Outbox(None))

    def shown(what):
        with page.lock:
            page.tick()
            return box.wanted[artifact_key("sweep", "s", what)]["data"]

    with watching(page):
        page.expect(["count c", "train a", "train b", "probe a"])
        with progress.outer_stage("count c"):
            assert shown("progress") == 0
        with progress.outer_stage("train a"):
            with progress.bar("train a", 10) as update:
                update(5, losses=progress.Losses("a", 5, None, float("nan"), float("inf")))
                assert shown("progress") == 37.5
            assert shown("progress") == 37.5
        assert shown("progress") == 50
        assert json.loads(shown("losses")) == [
            {"run": "a", "step": 5, "epoch": None, "online_loss": None, "val_loss": None}
        ]
        page.conclude(Conclusion(failures={"b": "<b>no</b>"}))
        assert as_read(shown("failures"))[0] == "b failed: <b>no</b>"


def test_a_step_that_another_worker_takes_over_is_shown_once(monkeypatch):
    handlers, events = [], []
    client = SimpleNamespace(subscribe_topic=lambda _, handler: handlers.append(handler))
    worker = SimpleNamespace(log_event=lambda _, event: events.append(event))
    monkeypatch.setattr(worker_progress, "get_worker", lambda: worker)

    def train():
        begin(Stage("train a", 10))  # and its worker dies before the end

    def twice(work):
        Context().run(work), Context().run(work)
        return SimpleNamespace(result=lambda: 1 / 0)

    with watching(Watcher()) as watcher:
        outcome = worker_progress.WorkerProgress(client).submit(SimpleNamespace(submit=twice), train)
        for event in [*events, ["another command's step", *events[0][1:]]]:
            handlers[0]((0.0, event))
        assert [stage.label for stage in watcher.running] == ["train a"]
        with pytest.raises(ZeroDivisionError):
            outcome()
        assert not watcher.running


@given(st.lists(st.text(), unique=True))
@example(["a b", "a-b", "A_B", "a.b", "模型", "模式", "x" * 200, "x" * 201])
def test_each_name_has_a_valid_key_of_its_own(names):
    keys = [artifact_key(kind, name, "finding") for name in names for kind in ("sweep", "curriculum")]
    assert len(set(keys)) == len(keys) and all(re.fullmatch("[a-z0-9-]{1,70}", key) for key in keys)


@given(st.text("a1 \\`*_[]()<>&|~#$!-+.=:/@;", min_size=1).map(str.strip).filter(bool))
@example("<img src=x> [a](b) **c** &amp; a@b.org")
@example("1. one")
@example("---")
@example("- a")
def test_any_text_stays_text(words):
    read, kinds = as_read(markdown.text(words))
    assert read == words and kinds <= {"paragraph_open", "paragraph_close", "text", "code_inline"}


def test_a_cell_keeps_its_bars_and_an_address_is_no_link():
    read, _ = as_read(markdown.table(pl.DataFrame({"run": ["a|b", "c|@d"], "gap": [-0.5, None]})))
    assert read == "rungapa|b-0.5000c|@d"
    assert markdown.text("see www.a.org now") == "see `www.a.org` now"
