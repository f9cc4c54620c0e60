"""A loop that says where its targets stand in the corpus, and how many passes it has made."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
import torch
from support import SOURCE, ingest_ids, small

from gramgap.flows import api
from gramgap.warehouse.corpus import SPLITS, Corpus

SEP, PAD = SOURCE.vocab_size, SOURCE.vocab_size + 1
DOCUMENTS = 25  # of each split are probed
TARGETS = DOCUMENTS * 24
WHO = "select * exclude (run, visible, loss, sample, idx) from losses order by all"
PAIRED = "select n_val, round(val_delta, 4) from versus_control where bin = 'all'"


class Rows(NamedTuple):
    """Arrays of [sequences, length + 1]. A separator or padding has -1 for its doc and pos."""

    tokens: np.ndarray
    docs: np.ndarray
    pos: np.ndarray

    def part(self, rows):
        return Rows(*(each[rows] for each in self))

    def losses(self):
        return 2 + np.sin(self.docs * 24 + self.pos)[:, 1:]

    def places(self, given):
        docs, pos = self.docs[:, 1:], self.pos[:, 1:]
        first = np.arange(len(pos)), (pos >= 0).argmax(axis=1)
        return {
            "each target": {"docs": docs, "pos": pos},
            "each row": {"docs": docs[first], "pos": pos[first]},
            "docs of each target": {"docs": docs, "pos": pos[first]},
            "nothing": {},
        }[given]


def windows(side, length, stride=None, order=range(DOCUMENTS)):
    """Documents, each after a separator, cut into rows. The last is padded."""
    cells = []
    for doc in order:
        text = side.tokens[side.starts[doc] : side.starts[doc + 1]]
        cells += [(SEP, -1, -1), *((token, doc, pos) for pos, token in enumerate(text))]
    starts = np.arange(0, len(cells) - 1, stride or length)
    cells = np.array(cells + [(PAD, -1, -1)] * length, np.int64)
    return Rows(*cells[starts[:, None] + np.arange(length + 1)].transpose(2, 0, 1))


@pytest.fixture
def corpus(store):
    return Corpus.open(store, "small")


def recorder(name, corpus, **options):
    return api.Recorder(name, corpus, separator=SEP, padding=PAD, **options)


def probe(each, step, split, rows, given="each target", shift=0.0, **changes):
    tokens, places = rows.tokens, rows.places(given) | changes
    each.probe(step, split, tokens[:, :-1], tokens[:, 1:], rows.losses() + shift, **places)


def record(name, corpus, length, stride=None, given="each target", shift=0.0, ranks=1, step=1, **options):
    """Each rank takes its share of the rows and the first four, in two batches."""
    for rank in range(ranks):
        with recorder(name, corpus, rank=rank, world_size=ranks, **options) as each:
            for split in SPLITS:
                rows = windows(corpus.split(split), length, stride)
                for part in slice(rank, None, ranks), slice(4):
                    probe(each, step, split, rows.part(part), given, shift)


def import_all(name, corpus, folder, documents=DOCUMENTS):
    doc, pos = np.divmod(np.arange(documents * 24), 24)
    rows = pl.DataFrame({"step": 1, "doc": doc, "pos": pos, "loss": 2 + np.sin(doc * 24 + pos)})
    pl.concat(rows.with_columns(split=pl.lit(split)) for split in SPLITS).write_parquet(folder / "l.parquet")
    api.import_losses(folder / "l.parquet", corpus, name)


@pytest.mark.parametrize("given", ["each target", "each row", "docs of each target"])
def test_targets_are_those_of_an_imported_run(corpus, tmp_path, given):
    import_all("imported", corpus, tmp_path)
    record("a", corpus, 31, given=given, shift=0.25, control="imported")
    assert api.sql(WHO, runs=["a"]).equals(api.sql(WHO, runs=["imported"]))
    assert api.sql(PAIRED, runs=["a"]).rows() == [(TARGETS, 0.25)]
    # Document 1 starts in column 25 of the first row, and goes on in the second.
    visible = "select visible from losses where split = 'val' and doc = 1 and pos < 9 order by pos"
    assert api.sql(visible, runs=["a"])["visible"].to_list() == [0, 1, 2, 3, 4, 5, 1, 2, 3]
    assert api.compare("a", "counts")["n_val"].to_list() == [TARGETS] and api.verify() == []


def test_it_pairs_with_a_trained_run_and_with_other_windows(corpus):
    api.train(small(), "trained")
    record("a", corpus, 31, step=14, control="trained")
    record("b", corpus, 18, step=14, shift=-0.5, control="a")
    assert api.sql(PAIRED, runs=["b"]).rows() == [(TARGETS, -0.5)]
    expected = api.sql(
        """
        select count(*), round(avg(ours.loss - theirs.loss), 4)
        from losses as ours join losses as theirs using (step, split, doc, pos)
        where (ours.run, theirs.run, split) = ('a', 'trained', 'val')
        """
    )
    assert api.sql(PAIRED, runs=["a"]).rows() == expected.rows() and expected.item(0, 0) == TARGETS


def test_a_place_counts_once_with_its_most_context_whichever_rank_scored_it(corpus):
    record("one", corpus, 20, stride=5)
    record("three", corpus, 20, stride=5, ranks=3, control="one")
    for query in (
        "select split, doc, pos, visible from losses order by all",
        "select * exclude (run) from gap_intervals",
    ):
        assert api.sql(query, runs=["three"]).equals(api.sql(query, runs=["one"]))
    assert api.sql(PAIRED, runs=["three"]).rows() == [(TARGETS, 0)]
    assert api.sql("select min(visible - least(pos, 16)) from losses").item() == 0


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_without_pos_pairs_by_its_sequences_either_way_round(store, tmp_path, ranks):
    text = np.random.default_rng(0).integers(0, SEP, (2, DOCUMENTS, 24))
    text[1, 7] = text[1, 4]  # one sequence at two places
    corpus = ingest_ids(tmp_path, "twice", *text)
    record("with", corpus, 25, shift=1, ranks=ranks, control="without")
    record("without", corpus, 25, given="nothing", control="with")
    record("elsewhere", corpus, 18, given="nothing", control="with")
    pairs = "select run, count(*) from control_pairs where split = 'val' group by run order by run"
    assert api.sql(pairs).rows() == [("with", TARGETS), ("without", TARGETS - 24)]
    train = (
        "select run, round(avg(loss - other_loss), 4) from control_pairs where split = 'train' group by run"
    )
    assert dict(api.sql(train).rows()) == {"with": 1, "without": -1}


def test_packed_documents_in_any_order_with_left_padding_and_masked_prompts(corpus):
    rows = windows(corpus.val, 60, order=[9, 2, 17]).part(slice(1))
    rows = Rows(
        *(
            np.pad(each, [(0, 0), (3, 0)], constant_values=id)
            for each, id in zip(rows, (PAD, -1, -1), strict=True)
        )
    )
    targets = np.where(np.arange(63) < 8, -100, rows.tokens[:, 1:])
    with recorder("a", corpus) as each:
        each.probe(1, "val", rows.tokens[:, :-1], targets, rows.losses(), rows.docs[:, 1:], pos=[5])
    spans = "select doc, min(pos), max(pos), bool_and(visible = pos) from losses group by doc order by doc"
    assert api.sql(spans).rows() == [(2, 0, 23, True), (9, 5, 23, True), (17, 0, 9, True)]


def test_text_before_a_jump_is_not_visible(corpus):
    places = np.array([[3, 4, 5, 12, 13]])
    tokens = corpus.val.tokens[places]
    with recorder("a", corpus) as each:
        each.probe(1, "val", tokens[:, :-1], tokens[:, 1:], np.ones(4), docs=[0], pos=places[:, 1:])
    assert api.sql("select pos, visible from losses order by pos").rows() == [
        (4, 1),
        (5, 2),
        (12, 0),
        (13, 1),
    ]


@pytest.mark.parametrize("given", ["each target", "each row"])
def test_the_first_target_that_does_not_fit_is_named(corpus, given):
    rows = windows(corpus.val, 31).part(slice(1, 5))
    docs, pos = rows.places(given).values()
    with recorder("a", corpus) as each:
        for split, changes, cause in (
            ("val", {"pos": pos - 1}, "document 1 has .* at pos 5. Of .* would fit with each pos 1 higher"),
            ("val", {"pos": pos + 1}, "would fit with each pos 1 lower"),
            ("val", {"docs": docs + 1}, "would fit with each doc 1 lower"),
            ("train", {}, "would fit in the val split"),
            ("val", {"docs": docs + 1000}, "val has no document 1,001.$"),
            ("val", {"pos": pos + 18}, "val document 1 has 24 tokens, so no pos 24.$"),
        ):
            with pytest.raises(api.GramgapError, match=f"Step 3: Target 0 in sequence 0 does not .*{cause}"):
                probe(each, 3, split, rows, given, **changes)
        each.close(finished=False)


def test_a_wrong_pos_or_epoch_fails_at_once_and_can_be_put_right(corpus):
    rows, epochs = windows(corpus.val, 31).part(slice(4)), (-0.1, np.nan, np.inf, "1", True, np.ones(2))
    with recorder("a", corpus) as each:
        for changes, cause in (
            ({"docs": None}, "give docs= with pos="),
            ({"pos": [0, 1]}, "one for each of the 4 sequences"),
            ({"pos": np.zeros((31, 4), int)}, r"not as int64 of \[31, 4\]"),
            ({"pos": np.zeros(4)}, "whole numbers"),
            *(({"epoch": epoch}, "a finite number from 0 up") for epoch in epochs),
        ):
            with pytest.raises(api.GramgapError, match=cause):
                probe(each, 1, "val", rows, **changes)
        probe(each, 1, "val", rows)
    assert api.sql("select count(pos) from losses").item() == 120


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"pos": np.arange(4)}, "does not fit"), ({"pos": None}, "Give pos= with every val batch")],
)
def test_a_later_fault_keeps_the_steps_before_it_for_a_resumed_loop(corpus, changes, cause):
    rows = windows(corpus.val, 31).part(slice(4))
    with pytest.raises(api.GramgapError, match=f"Step 2: .*{cause}"), recorder("a", corpus) as each:
        probe(each, 1, "val", rows, "each row", epoch=1)
        probe(each, 2, "val", rows, "each row", epoch=9, **changes)
    with recorder("a", corpus, resume=True) as each:
        probe(each, 2, "val", rows, epoch=2)
    counted = "select epoch, count(pos) from losses join steps using (step) group by epoch order by epoch"
    assert api.sql(counted).rows() == [(1, 120), (2, 120)] and api.verify() == []


def test_a_trace_keeps_every_copy_and_the_train_loss_its_separators(corpus):
    rows = windows(corpus.train, 31).part([0, 0])
    losses = np.where(rows.tokens[:, 1:] == SEP, 32.0, 1.0)
    with recorder("a", corpus) as each:
        each.record(1, rows.tokens[:, :-1], rows.tokens[:, 1:], losses, **rows.places("each row"))
        each.probe(1, "val", [[5]], [[SEP]], [[1.0]], docs=[0], pos=[0])
    assert api.sql("select count(*), count(distinct (doc, pos)), avg(loss) from trace").row(0) == (60, 30, 1)
    assert api.sql("select train_loss from steps").item() == 2 and api.sql("from losses").is_empty()


def test_a_step_has_the_highest_epoch_of_its_ranks_and_micro_batches(corpus):
    rows = windows(corpus.train, 31)
    tokens = rows.tokens[:4]
    for rank in range(2):
        with recorder("a", corpus, rank=rank, world_size=2) as each:
            probe(each, 0, "train", rows, epoch=0)
            for micro, epoch in enumerate([torch.tensor(0.25), np.float32(0.5 + rank / 4), None]):
                each.record(1, tokens[:, :-1], tokens[:, 1:], np.full((4, 31), float(micro)), epoch=epoch)
                each.flush()
            each.record(2, tokens[:, :-1], tokens[:, 1:], np.ones((4, 31)))
    assert api.sql("select step, epoch, train_loss from steps").rows() == [
        (0, 0, None),
        (1, 0.75, 1),
        (2, None, 1),
    ]
    assert (
        api.sql("select count(*) from trace where step = 1").item() == 2 * 3 * 4 * 31 and api.verify() == []
    )
