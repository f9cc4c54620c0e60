"""A memory that only remembers train must gain nothing from val text that is copied from it."""

import json

import numpy as np
import polars as pl
import pytest
from support import SOURCE, gramgap, ingest_ids, small

from gramgap.flows import api
from gramgap.queries.report.compose import compose
from gramgap.warehouse.baseline_run import name_baseline

LENGTH, CLEAN, COPIES = 100, 60, 40


def ingest_leaky(folder, name="leaky", clean=CLEAN, copies=COPIES):
    """Random text. Val is clean documents, then copies of train's with one token in fifty changed."""
    rng = np.random.default_rng(0)
    train, val = rng.integers(64, size=(120, LENGTH)), rng.integers(64, size=(CLEAN, LENGTH))
    copied = train[:copies].copy()
    copied[:, 40::50] = (copied[:, 40::50] + 1) % 64
    return ingest_ids(folder, name, train, [*val[:clean], *copied])


def import_pair(folder, corpus, name="run"):
    """The run is 3 nats better than its control on the copies, and otherwise the same but for noise."""
    for seed, (run, control) in enumerate([(f"{name}-control", None), (name, f"{name}-control")]):
        rows, copies = [], {tuple(each[:40]) for each in corpus.train.tokens.reshape(-1, LENGTH)}
        for split in "train", "val":
            documents = corpus.split(split).tokens.reshape(-1, LENGTH)
            known = np.repeat([tuple(each[:40]) in copies for each in documents], LENGTH)
            loss = 4 + np.random.default_rng(seed).normal(0, 0.1, known.shape) - 3 * known * bool(control)
            doc, pos = np.divmod(np.arange(documents.size), LENGTH)
            rows.append(pl.DataFrame({"step": 1, "split": split, "doc": doc, "pos": pos, "loss": loss}))
        pl.concat(rows).write_parquet(folder / "rows.parquet")
        api.import_losses(folder / "rows.parquet", corpus, run, control=control)


def findings(store, run="run", **options):
    page = compose(store, [run], **options)
    return " ".join([*page.findings, *page.remarks, *page.notices, page.stamp])


def test_copies_in_val_change_no_figure(store, tmp_path):
    import_pair(tmp_path, ingest_leaky(tmp_path), "leaky")
    import_pair(tmp_path, ingest_leaky(tmp_path, "clean", copies=0), "clean")
    views = "gap_by_bin", "gap_by_frequency", "aligned_gap_by_bin", "gap_overall", "missing_mass", "steps"
    for view in *views, "versus_control", "versus_counts", "versus_baseline", "outcomes":
        query = f"select columns(lambda name: name not in ('run', 'control')) from {view}"
        assert api.sql(query, runs=["leaky"]).equals(api.sql(query, runs=["clean"])), view
    assert api.sql("from leakage", runs=["leaky"]).rows() == [
        ("leaky", "train", 120, 0, 0, 0),
        ("leaky", "val", 100, 40, 0.4, 0.4),
    ]
    assert api.sql("select count(*) from losses where leaked", runs=["leaky"]).item() == COPIES * LENGTH
    by_leaked = api.compare("leaky", by="leaked")
    assert by_leaked["val_delta"].to_list() == pytest.approx([0, -3], abs=0.01)
    assert "One seed cannot settle" in (said := findings(store, "leaky")) and "40 of 100 probed val" in said


def test_keeping_them_gives_the_plain_figures_with_a_label_and_no_verdict(store, tmp_path):
    import_pair(tmp_path, ingest_leaky(tmp_path))
    kept = api.sql("select val_delta, leaks from outcomes", runs=["run"], keep_leaked=True)
    assert kept.row(0) == (pytest.approx(-1.2, abs=0.01), "kept")
    said = findings(store, keep_leaked=True)
    assert "There is no verdict on the memory" in said and "leaks kept" in said
    assert api.headline("run", keep_leaked=True)["note"].str.contains("leaks kept").all()
    assert gramgap("report", "run", "--keep-leaked").endswith("run.with-leaks.html\n")
    printed = json.loads(gramgap("compare", "run", "--keep-leaked", "--format", "json"))
    assert printed[0]["val_delta"] == pytest.approx(-1.2, abs=0.01) and printed[0]["leaks"] == "kept"


@pytest.mark.parametrize(
    ("clean", "cause"), [(0, "no verdict: it has no clean val"), (5, "too few clean val")]
)
def test_too_few_clean_documents_give_no_verdict(store, tmp_path, clean, cause):
    import_pair(tmp_path, ingest_leaky(tmp_path, clean=clean))
    assert cause in findings(store)
    assert "beside the train text that it copies" in api.report("run").read_text()


def test_train_that_is_all_duplicates_has_no_gap_but_still_a_verdict(store, tmp_path):
    train, val = np.random.default_rng(0).integers(64, size=(2, 60, LENGTH))
    import_pair(tmp_path, ingest_ids(tmp_path, "twice", [*train, *train], val))
    assert "no gap by r" in (said := findings(store)) and "One seed cannot settle" in said


def test_the_report_shows_the_train_text_that_is_copied(store, tmp_path):
    corpus = ingest_leaky(tmp_path)
    import_pair(tmp_path, corpus)
    (section,) = [each for each in compose(store, ["run"]).sections if each.title == "Leaks"]
    passages = section.parts[-1].passages
    assert len(passages) == 6
    for val, train in zip(passages[::2], passages[1::2], strict=True):
        val_doc, train_doc = (int(each.title.split()[-1]) for each in (val, train))
        assert val_doc - CLEAN == train_doc and val.pieces[1] == train.pieces[1]
        assert val.pieces[1].text in "".join(f" {id}" for id in corpus.train.tokens[train_doc * LENGTH :])


def test_audits_and_benefits_leave_them_out_too(store, tmp_path):
    ingest_leaky(tmp_path)
    api.train_with_control(small(corpus="leaky", probe__sequences=1000, train__epochs=6), "a")
    api.audit("a", ["bigram+trigram"])
    for view in "audits", "benefits":
        clean, kept = (api.sql(f"from {view}", keep_leaked=keep).row(0, named=True) for keep in (False, True))
        assert (clean["n_docs"], kept["n_docs"], kept["verdict"]) == (CLEAN, CLEAN + COPIES, "no verdict")
        assert kept["delta"] > clean["delta"] + 0.1
    levels = api.sql("select factor, sum(n_targets) as n from audit_breakdown group by factor")
    assert len(levels) == 5 and set(levels["n"]) == {CLEAN * LENGTH}


def record(name, corpus, rows, ranks=1, docs=None, **options):
    for rank in range(ranks):
        with api.Recorder(name, corpus, rank=rank, world_size=ranks, **options) as recorder:
            ours = rows[rank::ranks]
            numbers = None if docs is None else docs[rank::ranks]
            recorder.probe(1, "val", ours[:, :-1], ours[:, 1:], np.sqrt(ours[:, 1:].astype(float)), numbers)


@pytest.mark.parametrize("names_documents", [False, True])
def test_ranks_judge_a_document_together(store, tmp_path, names_documents):
    rng = np.random.default_rng(0)
    train, val = rng.integers(64, size=(2, 60, 150))
    val[:20, :100], val[20:40, :50] = train[:20, :100], train[20:40, :50]  # two rows of three, and one
    corpus, docs = ingest_ids(tmp_path, "partly", train, val), np.repeat(np.arange(60), 3)
    for ranks in 1, 3:
        record(f"of-{ranks}", corpus, val.reshape(-1, 50), ranks, docs if names_documents else None)
        name_baseline(store, f"of-{ranks}")
    shares = api.sql("select distinct docs, leaked_docs from leakage")
    assert shares.rows() == [(60, 20)]
    for runs in ["of-1", "of-3"], ["of-1-counts", "of-3-counts"]:
        assert api.sql("select distinct * exclude (run) from gap_overall", runs=runs).height == 1


@pytest.mark.parametrize("length", [24, 33, 64, 256])
def test_packed_rows_of_any_length_are_judged_by_their_documents(store, tmp_path, length):
    corpus = ingest_leaky(tmp_path)
    order = np.random.default_rng(0).permutation(CLEAN + COPIES)
    tokens = np.column_stack([corpus.val.tokens.reshape(-1, LENGTH)[order], np.full(len(order), 64)]).ravel()
    cells = np.arange(0, len(tokens) - length, length)[:, None] + np.arange(length)
    is_copy = np.repeat(order >= CLEAN, LENGTH + 1)[cells + 1]
    with api.Recorder("run", corpus, separator=64) as recorder:
        recorder.probe(1, "val", tokens[cells], tokens[cells + 1], np.where(is_copy, 0.0, 4.0))
    loss, targets, leaks = api.sql("select val_loss, n_val, leaks from gap_overall").row(0)
    assert (loss, leaks) == (4, "left out") and targets > 0.8 * CLEAN * LENGTH


def test_whole_short_documents_are_judged_as_they_are(store, tmp_path):
    train, val = np.random.default_rng(0).integers(64, size=(2, 50, 10))
    val[0] = train[0]
    record("run", ingest_ids(tmp_path, "short", train, val), val)
    assert api.sql("select docs_val, leaks from gap_overall").row(0) == (49, "left out")


@pytest.mark.parametrize("length", [400, 17_000])
def test_a_document_is_judged_whole_whatever_part_of_it_is_probed(store, tmp_path, length):
    train, val = np.random.default_rng(0).integers(64, size=(2, 40, length))
    for doc in range(40):
        copied = length * (4 + 2 * (doc % 2)) // 10
        val[doc, :copied] = train[doc, :copied]
    ingest_ids(tmp_path, "partly", train, val)
    for size in 40, 200:
        api.train(
            small(
                corpus="partly", probe__sequences=size, data__tokens=None, train__epochs=1, train__batch=512
            ),
            f"of-{size}",
        )
    rows = api.sql("select distinct doc, leaked from losses where split = 'val' order by doc")
    assert rows.rows() == [(doc, doc % 2 == 1) for doc in range(40)]


def test_a_gain_on_the_copied_passages_of_clean_documents_is_no_gain(store, tmp_path):
    train, val = np.random.default_rng(0).integers(64, size=(2, 120, LENGTH))
    val[:, :40] = train[:, :40]
    ingest_ids(tmp_path, "partly", train, val)
    api.run(small(corpus="partly", probe__sequences=1000, train__epochs=2), "a", seeds=3)
    assert api.sql("select leaked_docs from leakage where split = 'val'", runs=["a"]).item() == 0
    row = api.sql("from verdicts", runs=["a"]).row(0, named=True)
    assert row["delta_high"] < 0 and row["verdict"] == "uncertain"
    assert "the passages that are copied from train: there the difference is +" in findings(store, "a")
    assert set(api.sql("select verdict from benefits")["verdict"]) == {"uncertain"}


def test_runs_with_different_leaks_are_compared_on_what_is_clean_for_both(store, tmp_path):
    ingest_leaky(tmp_path)
    for name, tokens in ("few", 3000), ("all", None):
        changes = {"corpus": "leaky", "data.tokens": tokens, "probe.sequences": 1000, "train.steps": 3}
        api.train(api.configure("tiny", changes=changes), name)
    one, other = api.compare("few", "all"), api.compare("all", "few")
    assert one["n_val"].item() == other["n_val"].item() == CLEAN * LENGTH
    assert one["val_delta"].item() == pytest.approx(-other["val_delta"].item())
    assert "none is ranked" in " ".join(compose(store, ["few", "all"]).findings)


def test_the_verdict_is_of_the_last_val_probe(store):
    documents = SOURCE.generate()
    for name, control, losses in ("plain", None, [4.0, 4.0]), ("run", "plain", [3.0, 5.0]):
        with api.Recorder(name, "small", control=control) as recorder:
            for step, split, rows in (
                (1, "train", documents[:60]),
                (1, "val", documents[-30:]),
                (2, "val", documents[-30:]),
            ):
                recorder.probe(
                    step, split, rows[:, :-1], rows[:, 1:], np.full((len(rows), 23), losses[step - 1])
                )
    assert "val loss is +1.0" in (said := findings(store)) and "at step 2" in said


def test_rows_too_short_to_show_a_leak_say_so(store, tmp_path):
    for name, copies in ("leaky", COPIES), ("clean", 0):
        corpus = ingest_leaky(tmp_path, name, copies=copies)
        record(name, corpus, corpus.val.tokens.reshape(-1, 10))
    assert api.sql("select leaks from runs", runs=["clean", "leaky"])["leaks"].to_list() == [
        "left out",
        "rows too short",
    ]
    with pytest.warns(match="too short to show"):
        api.sql("from gap_overall", runs=["leaky"])


def test_resampled_val_blocks_give_no_verdict(store):
    api.train_with_control(small(data__layout="blocks", blocks__count=2000, blocks__val="resampled"), "a")
    assert "There is no verdict on the memory" in findings(store, "a")
    assert api.sql("select verdict from benefits").item() == "no verdict"


def test_ingest_prints_the_share_even_without_borders(store, tmp_path):
    text = np.random.default_rng(0).integers(200, size=240_000).astype(np.uint16)
    text[:200_000].tofile(tmp_path / "train.bin")
    text[190_000:230_000].tofile(tmp_path / "val.bin")
    sides = "--train", tmp_path / "train.bin", "--val", tmp_path / "val.bin"
    printed = gramgap("ingest", "tail", *sides, "--dtype", "uint16")
    estimate = api.estimate_leaks("tail")
    assert estimate.leaked / estimate.judged == pytest.approx(0.25, abs=0.02)
    assert f"Leaked: {estimate.leaked} of {estimate.judged} val documents" in printed
