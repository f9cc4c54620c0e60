"""What goes from a result into a notebook, a paper or a colleague's hands."""

import json
import re
import subprocess
import sys

import altair as alt
import nbformat
import numpy as np
import polars as pl
import pytest
from nbclient import NotebookClient
from reports.browser import chromium
from support import ROOT, gramgap, small
from verdicts.made_up import bring, bring_seeds, ingest_noise

from gramgap.flows import api
from gramgap.models.designs import built_in
from gramgap.queries.database import Database
from gramgap.queries.findings.methods import methods_of
from gramgap.queries.findings.pathways import MEMORIES

READER = """
import sys, duckdb, pandas, polars
from pathlib import Path
for path in sorted(Path(sys.argv[1]).glob("*.parquet")):
    tables = pandas.read_parquet(path), polars.read_parquet(path), duckdb.read_parquet(str(path))
    print(path.stem, *{len(table) for table in tables})
assert not any(name.startswith("gramgap") for name in sys.modules)
"""


@pytest.fixture
def seeds(store, tmp_path):
    """The runs a0 and a1, and their controls b0 and b1."""
    ingest_noise(tmp_path)
    noise = np.random.default_rng(0).normal(0, 0.1, (4, 120))
    ours, theirs = (
        [{1: 3 + each, 2: 2 + each} for each in noise[:2]],
        [{1: 2.5, 2: 2.5 + each} for each in noise[2:]],
    )
    bring_seeds(tmp_path, ours, theirs)


def rows_in(chart):
    return pl.DataFrame(chart.data.values, infer_schema_length=None)


def test_the_notebook_goes_from_a_corpus_to_a_figure(tmp_path, monkeypatch):
    monkeypatch.delenv("GRAMGAP_WAREHOUSE", raising=False)
    notebook = nbformat.read(ROOT / "examples/corpus_to_figure.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("Over 2 seeds" in output.get("text", "") for output in outputs)

    (shown,) = [cell.outputs[0].data["text/html"] for cell in notebook.cells if cell.source == "report"]
    with chromium() as browser:
        page = browser.new_context(offline=True).new_page()
        page.set_content(shown)
        report = page.frame_locator("iframe")
        report.locator("body[data-drawn]").wait_for()
        assert (
            report.locator("h1").inner_text() == "tables"
            and report.locator("#verdict svg .role-mark").count()
        )


def test_charts_are_valid_hold_their_step_and_combine(store):
    api.train_with_control(small(), "a")
    api.audit("a")
    charts = api.charts("a", step=7, labels={"a": "ours", "a-control": "theirs"})
    assert all(chart.to_dict() for chart in charts.values())  # which validates
    assert sorted(charts) == sorted(re.findall(r'<figure id="(.*?)"', api.report("a").read_text()))
    drawn = rows_in(charts["gap-by-bin"]).filter(run="ours")
    truth = api.sql("select gap from gap_by_bin where step = 7 and gap is not null", runs=["a"])
    assert drawn["gap"].to_list() == truth["gap"].to_list()
    assert charts["gap-by-bin"].title.subtitle == ["ours, step 7"]
    assert alt.vconcat(*charts.values()).configure_axis(grid=False).to_dict()
    with pytest.raises(api.GramgapError, match=r"no probe to draw at step 8\. Try 7 or 14"):
        api.charts("a", step=8)


def test_figures_are_named_labelled_and_a_column_wide(seeds, tmp_path):
    label = "k=1 & <ours>"
    gramgap("report", "a0", "--figures", tmp_path / "figures", "--label", f"a0={label}", "--step", 1)
    files = {path.name: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    assert len(files) == 3 * len(api.charts("a0")) and "verdict_a0.pdf" in files
    assert all(re.search(rb"/MediaBox \[0 0 234 ", files[name]) for name in files if name.endswith(".pdf"))
    svg = files["gap-by-bin_a0_step-1.svg"].decode()
    assert ">k=1 &amp; &lt;ours&gt;<" in svg and ", step 1<" in svg and 'width="234pt"' in svg
    assert "begins with no run's name" in gramgap("report", "a0", "--label", "a9=x", fails=True)


def test_a_label_names_a_design_and_never_merges_two(seeds, tmp_path):
    bring(tmp_path, "c,rate=1", {1: 3.0, 2: 3.0}, control="b0", config={"seed": 0, "memory": "other"})
    charts = api.charts("a0", "a1", "c,rate=1", labels={"a1": "ours", "b0": "plain"})
    labels = dict(rows_in(charts["val-loss-of-runs"])["run", "label"].unique().rows())
    assert labels == {"a0": "ours", "a1": "ours", "c,rate=1": "memory = other", "b0": "plain", "b1": "plain"}
    path = gramgap("report", "c,rate=1", "--label", "c,rate=1=r=1").strip()
    assert path.endswith("c,rate=1.html") and "<h1>r=1</h1>" in (tmp_path / path).read_text()
    for labels, cause in (
        ({"a0": "x", "b0": "x"}, "2 runs have the label"),
        ({"c,rate=1": "x"}, "not one of these"),
        ({"a0": "b0"}, "the name of another run"),
    ):
        with pytest.raises(api.GramgapError, match=cause):
            api.report("a0", labels=labels)


def test_val_rows_alone_are_drawn_against_their_control(seeds, tmp_path):
    for name, source, options in ("theirs", "b0", {}), ("ours", "a0", {"control": "theirs"}):
        rows = api.sql("select step, split, doc, pos, loss from losses where split = 'val'", runs=[source])
        rows.write_parquet(tmp_path / "val.parquet")
        api.import_losses(tmp_path / "val.parquet", "noise", name, config={"dropout": 0}, **options)
    charts = api.charts("ours")
    assert "val-loss-against-control" in charts and "gap-by-bin" not in charts
    assert "(dropout = 0)" in api.report("ours").read_text()


def test_the_methods_are_those_of_the_run(store):
    changes = {"train__warmup": 3, "train__clip": 0.5, "tables__dropout": 0.1 + 0.2, "order": 2}
    api.run(small(**changes, interventions=[{"action": "freeze_tables", "step": 0}]), "a", seeds=2)
    methods = methods_of(Database(store, ["a", "a-control"]), "a")
    said = [
        *("1-layer GPT-2-style transformer of width 16", "dropout = 0.3,", "rows = 4096"),
        *("14 steps of 64 sequences, or 2 passes over 6,480 training tokens", "3 steps of warm-up"),
        *("clipped at 0.5", "freeze_tables (step = 0)", "count of the 2 tokens", "over 2 training seeds"),
        *("are left out", "same data, order and initial backbone, and no memory"),
    ]
    assert [each for each in said if each not in methods] == [] and "matrices" not in methods

    api.run(small(model__width=32), "b", control="a-control")
    methods = methods_of(Database(store, ["b", "a-control"], keep_leaked=True), "b")
    assert re.search("The control is the run a-control, which differs in .*model.width", methods)
    assert "are kept" in methods and "one training seed" in methods
    assert set(MEMORIES) == set(built_in("memories"))


def test_a_bundle_is_read_without_gramgap(seeds, tmp_path):
    bring(tmp_path, "private", {1: 1.0})
    out = tmp_path / "it's shared"
    gramgap("bundle", "a0", "--out", out)
    listed = subprocess.check_output([sys.executable, "-c", READER, out], text=True)
    sizes = {name: int(size) for name, size in map(str.split, listed.splitlines())}
    assert {"losses", "gap_by_bin", "verdicts", "runs"} <= set(sizes) and "stages" not in sizes
    assert set(re.findall(r"\| `(\w+)\.parquet`", (out / "README.md").read_text())) == set(sizes)

    runs = pl.read_parquet(out / "runs.parquet")["run"].to_list()
    settings = json.loads((out / "settings.json").read_text())
    assert {"a0", "a1", "b0", "b1"} <= set(runs) == set(settings) and "private" not in runs
    assert (
        settings["a1"]["config"] == {"seed": 1, "memory": True}
        and settings["a1"]["rivals"]["control"] == "b1"
    )
    assert pl.read_parquet(out / "verdicts.parquet").equals(api.sql("from verdicts", runs=runs))
    last = pl.read_parquet(out / "losses.parquet").filter(split="val", step=2)
    means = dict(last.group_by("run").agg(pl.col("loss").cast(pl.Float64).mean()).rows())
    delta = api.sql(
        "select delta from verdicts where rival = 'control' and moment = 'last'", runs=["a0"]
    ).item()
    assert (means["a0"] + means["a1"] - means["b0"] - means["b1"]) / 2 == pytest.approx(delta, abs=1e-5)
    assert "Over 2 seeds" in (out / "report.html").read_text()


def test_a_bundle_replaces_nothing_and_leaves_nothing_half_made(seeds, tmp_path, monkeypatch):
    (out := tmp_path / "out").mkdir()
    (out / "mine").mkdir()
    with pytest.raises(api.GramgapError, match="is no empty folder"):
        api.bundle("a0", out=out)
    with pytest.raises(api.GramgapError, match="not one of these runs"):
        api.bundle("a0", out=out / "new", labels={"nobody": "x"})
    assert [path.name for path in out.iterdir()] == ["mine"]
    monkeypatch.chdir(out / "mine")
    assert (api.bundle("a0", out=".") / "losses.parquet").exists()


def test_tables_are_escaped_for_markdown_and_latex(store):
    query = r"""
        select '[a|b]_ *c* <i>' || chr(10) as "the_text", -1.5e-7 as n union all
        select '50% & $x^2 \input{y} --z #~', null
    """
    assert gramgap("sql", query, "--format", "markdown").splitlines() == [
        r"| the\_text | n |",
        "|:--|--:|",
        r"| \[a\|b\]\_ \*c\* \<i\>\\n | -1.5e-07 |",
        r"| 50% \& \$x^2 \\input{y} --z \#\~ |  |",
    ]
    assert gramgap("sql", query, "--format", "latex").splitlines() == [
        *(r"\begin{tabular}{lr}", r"\toprule", r"the\_text & n \\", r"\midrule"),
        r"{[}a\textbar{}b{]}\_ {*}c{*} \textless{}i\textgreater{}\textbackslash{}n & "
        r"$-1.5 \times 10^{-7}$ \\",
        r"50\% \& \$x\textasciicircum{}2 \textbackslash{}input\{y\} -{}-z \#\textasciitilde{} &  \\",
        *(r"\bottomrule", r"\end{tabular}"),
    ]
    assert len(gramgap("sql", "from range(300)", "--format", "markdown").splitlines()) == 302
