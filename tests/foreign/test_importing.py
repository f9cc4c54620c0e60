"""`import-losses` and `score`."""

import json

import numpy as np
import polars as pl
import pytest
import torch
from support import gramgap, ingest_ids

from gramgap.flows import api

CLEAN = "step,split,doc,pos,loss\n1,train,0,3,0.5\n1,val,0,3,2\n"


@pytest.fixture(autouse=True)
def hand(store, tmp_path):
    ingest_ids(tmp_path, "hand", [[1, 2, 3, 4], [2, 3, 4, 1]], [[1, 2, 3, 1]])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        '\nLoss; Pos;DOC;note;Split;step\n0,5;3;0;"a;b";Train;1.0\n;;;;;\n2e0; 3;0;é;val;1',
        None,
    ],
)
def test_rows_as_people_save_them(tmp_path, content):
    path = tmp_path / "my [losses].txt"
    if content:
        path.write_bytes(content.encode())
    else:
        pl.read_csv(CLEAN.encode()).write_parquet(path)
    assert api.import_losses(path, "hand", "a") == api.import_losses(path, "hand", "a") == 2
    assert api.sql("select r, n_train, gap from gap_by_frequency").rows() == [(1, 1, 1.5)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,val,1,0,1", "line 4 does not fit hand: val has no document 1"),
        ("1,val,0,4,1", "line 4 .* has 4 tokens, so no pos 4"),
        ("1,val,0,3,1", "line 4 .* scored twice"),
        ("1,test,0,0,1", "line 4: split is 'test'"),
        ("1,val,0,0.5,1", "line 4: pos is '0.5'"),
        ("1,val,0,0,nan", "line 4: loss is 'nan'"),
        ("1,val,0,0,-2.5", "line 4: loss is '-2.5'"),
        ("1,val,0,0,1,5", "line 4 has more fields"),
        ("1,val,0,0", "line 4: loss is None"),
    ],
)
def test_the_first_row_that_does_not_fit_is_named(store, tmp_path, line, cause):
    (path := tmp_path / "rows.csv").write_text(f"{CLEAN}{line}\n1,val,7,0,1\n")
    with pytest.raises(api.GramgapError, match=cause):
        api.import_losses(path, "hand", "a")
    assert not store.ids("runs") and not store.ids("samples")


def test_probe_files_of_blocks_add_up_to_a_run(tmp_path):
    row = np.array([[1, 2, 3, 4, 9, 2, 3, 4, 1, 9, 9, 9, 9, 9, 9, 9]])  # two blocks, padded with separators
    path, options = tmp_path / "probe.npz", ["--corpus", "hand", "--name", "a", "--step", 100, "--blocks"]
    for split, offset in ("train", 0.0), ("val", 1.0):
        np.savez_compressed(
            path, inputs=row[:, :-1], targets=row[:, 1:], token_losses=np.arange(15)[None] + offset
        )
        gramgap("import-losses", path, *options, "--split", split)
    assert api.sql(
        "select context, target, r, loss from losses where split = 'train' order by idx"
    ).rows() == [([1, 2, 3], 4, 1, 2), ([2, 3, 4], 1, 1, 7)]
    assert api.sql("select gap from gap_overall", keep_leaked=True).item() == 1
    with pytest.raises(api.GramgapError, match="already has another train probe at step 100"):
        api.import_losses(path, "hand", "a", step=100, split="train", blocks=True)
    with pytest.raises(api.GramgapError, match="not blocks of 2"):
        api.import_losses(path, "hand", "b", step=1, split="val", blocks=True, order=2)
    np.savez(path, inputs=np.array([{}]), targets=row, token_losses=row)
    with pytest.raises(api.GramgapError, match="allow_pickle"):
        api.import_losses(path, "hand", "c", step=1, split="val")


def test_a_hub_model_scores_as_its_own_library_does(tmp_path):
    import transformers

    name = "distilbert/distilgpt2"
    texts = {
        "train": ["The cat sat on the mat. The cat sat on the hat."],
        "val": ["The cat sat down. Ça va? 猫", "One two three. " * 30],
    }
    for split, documents in texts.items():
        (tmp_path / f"{split}.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in documents))
    api.ingest("text", tmp_path / "train.jsonl", tmp_path / "val.jsonl", vocab_size=256)
    api.score(name, "text", "gpt", length=48)

    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(name),
        transformers.AutoModelForCausalLM.from_pretrained(name),
    )
    short, long = tokenizer(texts["val"])["input_ids"]
    ids = torch.tensor([[tokenizer.bos_token_id, *short]])
    ours = api.sql(
        "select doc, avg(loss) as loss, list(target order by pos) as targets from losses where split = "
        "'val' group by doc order by doc"
    )
    assert ours["loss"][0] == pytest.approx(model(ids, labels=ids).loss.item(), abs=1e-4)
    assert ours["targets"].to_list() == [short, long] and len(long) > 2 * 48
    assert "need not be what this model was trained on" in api.report("gpt").read_text()
