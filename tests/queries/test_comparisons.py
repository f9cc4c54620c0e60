"""A comparison belongs to its two runs, and a query's words never change what it reads."""

import numpy as np
import polars as pl
import pytest
from support import ingest_ids, small, small_toml

from gramgap.flows import api
from gramgap.queries.parsing import names_used
from gramgap.queries.report.compose import compose


def test_a_query_s_words_never_change_its_scope(store):
    api.train_with_control(small(), "a")
    api.retrain("a", ["bigram"])
    for query in (
        "select run as memorised_n from losses",
        "select run from losses -- unlike versus_control or benefits",
        "select run from losses where exists (from versus_control) and exists (from benefits)",
        "select run from outcomes",
    ):
        assert set(api.sql(query, runs=["a"]).to_series()) == {"a"}, query
    for view in "versus_control", "benefits", "outcomes":
        scoped = api.sql(f"from {view} where run = 'a'", runs=["a"])
        assert len(scoped) and scoped.equals(api.sql(f"from {view} where run = 'a'"))
    assert api.sql("select 1 as losses, 'from trace' as text", order=2).shape == (1, 2)  # no r at order 2


@pytest.mark.parametrize(
    ("query", "used", "unused"),
    [
        (
            'with x as (from "Losses") select steps as trace from x, runs',
            {"losses", "runs"},
            {"steps", "trace"},
        ),
        ("create macro m(t) as table from bootstrap(units) /* audits */", {"bootstrap", "units"}, {"audits"}),
        ("set threads = 1; pivot losses on split using avg(loss)", {"losses"}, set()),
        ("pragma table_info('steps')", {"steps"}, set()),
        (f"select {'1 + ' * 400} 1 from runs", {"runs"}, set()),
        ("describe from query_table('steps')", {"steps"}, set()),
    ],
)
def test_the_parser_finds_what_a_query_uses(query, used, unused):
    assert used <= set(names_used(query)) and not unused & set(names_used(query))


def test_a_second_name_with_another_control_leaves_a_sweep_alone(store, tmp_path):
    (path := tmp_path / "s.toml").write_text(f"seeds = [0, 1]\n{small_toml()}")
    api.sweep(api.read_sweep(path))
    query = "select seeds, val_delta from outcomes_over_seeds where first_run = 's.seed=0'"
    before = api.sql(query).rows()
    api.train(small(model__width=8).without_memory(), "narrow")
    api.train(small(), "alias", control="narrow")
    api.train(small(), "another", control="s.seed=1-control")
    api.train(small(seed=1), "alone")
    assert before[0][0] == 2 and api.sql(query).rows() == before
    confounds = api.sql("select distinct run, confounds from versus_control order by run").rows()
    assert confounds == [
        ("alias", ["model.width"]),
        ("another", ["seed"]),
        ("s.seed=0", []),
        ("s.seed=1", []),
    ]
    verdict = compose(store, ["alias"]).findings[0]
    assert verdict.startswith("There is no verdict") and verdict.endswith("also differ in model.width.")


def test_a_sweep_ranks_val_losses_and_not_differences_from_unlike_controls(store, tmp_path):
    (path := tmp_path / "s.toml").write_text(f"{small_toml()}\n[grid]\ntrain.lr = [0.0, 0.03]")
    result = api.sweep(api.read_sweep(path))
    by_delta, by_loss = (result.table.sort(column)["run"][0] for column in ("val_delta", "val_loss"))
    assert (by_delta, by_loss) == ("s.train.lr=0.0", "s.train.lr=0.03")
    assert "The lowest val loss is that of train.lr = 0.03:" in result.report.read_text()

    api.train(small(order=2, data__layout="blocks", blocks__count=900), "blocks")
    assert "none is ranked" in " ".join(compose(store, [by_loss, "blocks"], sweep="both").findings)


def test_every_retraining_has_its_row(store):
    api.train(small(tables__orders=[2, 3, 3], matrices__d=True, matrices__c=True, train__epochs=1), "a")
    api.retrain("a", ["D+bigram+trigram", "trigram.1+C"])
    assert api.sql("select pathway, retrained from benefits", runs=["a"]).rows() == [
        ("bigram+trigram+D", "a-no-D+bigram+trigram"),
        ("trigram.1+C", "a-no-trigram.1+C"),
    ]
    api.train(api.settings_of("a"), "a-longer-name")
    assert set(api.sql("from benefits", runs=["a-longer-name"])["run"]) == {"a-longer-name"}
    assert api.sql("select seeds from benefits_over_seeds").rows() == [(1,), (1,)]


@pytest.mark.parametrize("changes", [{}, {"data__layout": "blocks", "blocks__count": 900}])
def test_imported_losses_pair_with_any_run_on_the_targets_of_both(store, tmp_path, changes):
    api.train(small(**changes).without_memory(), "control")
    rows = api.sql("select step, split, doc, pos, loss + 0.25 as loss from losses where step > 0")
    for name, kept in ("all", rows), ("some", rows.filter(pl.col("pos") % 2 == 0)):
        kept.sample(fraction=1, shuffle=True, seed=0).write_parquet(tmp_path / "rows.parquet")
        api.import_losses(tmp_path / "rows.parquet", "small", name, control="control")
        paired = api.sql("from versus_control where bin = 'all'", runs=[name])
        assert paired["n_train"].sum() + paired["n_val"].sum() == len(kept)
        np.testing.assert_allclose(paired["val_delta", "val_delta_low", "val_delta_high"], 0.25, atol=1e-5)
        saved = api.sql("select min(saved), max(saved) from memorised", runs=[name]).row(0)
        assert saved == pytest.approx((-0.25, -0.25), abs=1e-5)


def imported(corpus, name, folder, document_losses):
    """Every val target, with its document's loss."""
    lengths = corpus.val.documents["length"].to_numpy()
    doc = np.repeat(np.arange(len(lengths)), lengths)
    columns = {"doc": doc, "pos": np.arange(len(doc)) - corpus.val.starts[doc], "loss": document_losses[doc]}
    pl.DataFrame({"step": 1, "split": "val"} | columns).write_parquet(folder / "rows.parquet")
    api.import_losses(folder / "rows.parquet", corpus, name)
    return api.sql("select docs_val, val_high - val_low from gap_overall", runs=[name]).row(0)


def test_copies_of_a_document_are_one_unit(store, tmp_path):
    rng = np.random.default_rng(0)
    documents, losses = rng.integers(0, 50, (120, 10)).tolist(), rng.uniform(1, 5, 120)
    once, often = (
        imported(
            ingest_ids(tmp_path, name, [[1] * 9], documents * times), name, tmp_path, np.tile(losses, times)
        )
        for name, times in [("once", 1), ("often", 8)]
    )
    assert once[0] == 120 and often == pytest.approx(once)


def test_pieces_are_resampled_together_only_where_their_losses_are_correlated(store, tmp_path):
    rng = np.random.default_rng(0)
    for split, size in ("train", 300), ("val", 256_000):
        np.save(tmp_path / f"{split}.npy", rng.integers(0, 50, size))
    corpus = api.ingest("one-file", tmp_path / "train.npy", tmp_path / "val.npy")
    assert len(corpus.val.documents) == 1000
    by_article = np.repeat(rng.normal(5, 0.5, 50), 20)
    _, width = imported(corpus, "articles", tmp_path, by_article)
    assert width == pytest.approx(2 * 1.96 * by_article.std() / 50**0.5, rel=0.25)
    with api.Recorder("recorded", corpus) as recorder:
        rows, losses = corpus.val.tokens.reshape(1000, 256), by_article[:, None].repeat(255, axis=1)
        recorder.probe(1, "val", rows[:, :-1], rows[:, 1:], losses, docs=np.arange(1000))
    recorded = api.sql("select val_high - val_low from gap_overall", runs=["recorded"]).item()
    assert recorded == pytest.approx(width)
    _, width = imported(corpus, "shuffled", tmp_path, rng.permutation(by_article))
    assert width == pytest.approx(2 * 1.96 * by_article.std() / 1000**0.5, rel=0.12)
