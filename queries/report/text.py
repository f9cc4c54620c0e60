"""The text behind the figures: which documents and tokens gain, and what was learnt by heart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ...warehouse.corpus import Corpus
from ...warehouse.samples import origin_tokens
from ...warehouse.vocabulary import spell
from ..database import Database
from ..wording import signed
from .page import Page
from .parts import Excerpt, Excerpts, Piece, Table

SHOWN_TOKENS, FEWEST_TARGETS = 160, 32  # of a passage; of a document that is ranked
RANKED_DOCUMENTS, MEMORISED, LEAD = 5, 15, 8
SHADES = [0.25, 1, 2, 4]  # nats


@dataclass(frozen=True)
class Reader:
    """The text that one run was probed on."""

    database: Database
    run: str

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus.of_run(self.database.catalog.warehouse, self.run)

    @cached_property
    def _raw(self) -> list[bytes]:
        query = "select raw from vocabulary where corpus = ? order by id"
        return self.database.frame(query, [self.corpus.name])["raw"].to_list()

    def tokens(self, sample: int) -> np.ndarray:
        """What the places of a sample, as the views number it, index."""
        id = self.database.frame("select id from stored_samples where sample = ?", [sample]).item()
        return origin_tokens(self.corpus, self.database.catalog.get("samples", id))

    def spell(self, ids: Sequence[int] | np.ndarray) -> list[str]:
        return spell(self._raw, ids)


def document_name(doc: int | None, source: str | None) -> str:
    return ("A row" if doc is None else f"Document {doc:,}") + (f" of {source}" if source else "")


def verbatim_finding(database: Database, run: str, control: str | None) -> Iterator[str]:
    rows = {(row["run"], row["split"]): row for row in database.frame("from verbatim").to_dicts()}
    if ours := rows.get((run, "train")):
        others = {"the control": rows.get((control, "train")), "on val prompts": rows.get((run, "val"))}
        beside = "; ".join(f"{name} {row['share']:.1%}" for name, row in others.items() if row)
        yield (
            f"At step {ours['step']:,} it continues {ours['share']:.1%} of {ours['prompts']:,} train "
            f"prompts verbatim, for {ours['tokens']} tokens{f' ({beside})' if beside else ''}."
        )


def add_text(page: Page, reader: Reader, step: int) -> None:
    documents = reader.database.frame(
        "from document_deltas where run = ? and step = ? and split = 'val' and "
        "(not leaked or getvariable('keep_leaked')) order by delta, part",
        [reader.run, step],
    )
    long_enough = documents.filter(pl.col("n") >= FEWEST_TARGETS)
    documents = documents if long_enough.is_empty() else long_enough
    page.add(
        "Text",
        reader.run,
        _passages(reader, step, documents),
        _ranked(documents, step),
        _memorised(reader, step),
    )


def _passages(reader: Reader, step: int, documents: pl.DataFrame) -> Excerpts | None:
    ranks = {"the best": 0, "the median": len(documents) // 2, "the worst": len(documents) - 1}
    chosen = {
        name: documents.row(at, named=True) for name, at in ranks.items() if len(documents) >= len(ranks)
    }
    targets = reader.database.frame(
        """
        select part, sample, place, target, loss, other_loss from control_pairs
        join stored_targets using (sample, idx) join stored_matches using (sample, idx)
        where run = $run and step = $step and split = 'val' and part in (select unnest($parts::bigint[]))
        order by sample, place
        """,
        {"run": reader.run, "step": step, "parts": [document["part"] for document in chosen.values()]},
    )
    passages = []
    for name, document in chosen.items():
        rows = _unbroken(targets.filter(part=document["part"])).head(SHOWN_TOKENS)
        if len(rows) > 1:  # blocks are scored one target at a time
            where = document_name(document["doc"], document["source"])
            title = f"{where}: {name}, at {signed(document['delta'])}"
            losses = rows.select("loss", "other_loss").iter_rows()
            texts = reader.spell(rows["target"].to_list())
            passages.append(
                Excerpt(title, [_shaded(text, *each) for text, each in zip(texts, losses, strict=True)])
            )
    caption = (
        "Green tokens cost less than under the control, and red ones more. The shades "
        f"begin at {', '.join(map(str, SHADES))} nats. Hover over a token for both losses."
    )
    return Excerpts("Val text, by gain against the control", passages, caption, step) if passages else None


def _unbroken(targets: pl.DataFrame) -> pl.DataFrame:
    """The longest stretch of neighbours."""
    breaks = ((pl.col("place").diff() != 1) | (pl.col("sample").diff() != 0)).fill_null(True)
    return max(targets.with_columns(stretch=breaks.cum_sum()).partition_by("stretch"), key=len)


def _shaded(text: str, loss: float, control_loss: float) -> Piece:
    depth = int(np.searchsorted(SHADES, abs(loss - control_loss)))
    shade = f"{'gain' if loss < control_loss else 'loss'}-{depth}" if depth else ""
    return Piece(text, shade, f"loss {loss:.2f}; the control's {control_loss:.2f}")


def _ranked(documents: pl.DataFrame, step: int) -> Table | None:
    if documents.is_empty():
        return None
    rank = pl.int_range(pl.len())
    ends = documents.filter((rank < RANKED_DOCUMENTS) | (rank >= pl.len() - RANKED_DOCUMENTS))
    return Table(
        "The val documents that gain and lose most",
        ends.select("doc", "source", targets="n", loss="loss", difference="delta"),
        "Mean loss, and that less the control's. The view document_deltas has them all.",
        step=step,
    )


def _memorised(reader: Reader, step: int) -> Table | None:
    rows = reader.database.frame(
        """
        select sample, place, coalesce(visible, pos) as visible, r, loss, control_loss, counts_loss
        from memorised join stored_targets using (sample, idx)
        where run = ? and step = ? and r_target = 1 and counts_loss is not null
            and by_heart > greatest(best_on_val, 0)
        order by by_heart desc, context, memorised.target limit ?
        """,
        [reader.run, step, 10 * MEMORISED],
    )
    tokens = {sample: reader.tokens(sample) for sample in set(rows["sample"])}
    listed = []
    for row in rows.to_dicts():
        sample, place, visible = row.pop("sample"), row.pop("place"), row.pop("visible")
        *before, target = reader.spell(tokens[sample][place - min(visible, LEAD) : place + 1])
        context = "".join(before)
        ends_a_word = context[-1:].isalpha() and target[:1].islower()
        if not ends_a_word and tokens[sample][place] not in tokens[sample][place - visible : place]:
            listed.append({"context": repr(context), "target": repr(target), **row})
    caption = (
        "Each target follows its context just once in train, and is not in the text that the model saw "
        "before it. The run beats both the control and the counts on it, by more than on any val target."
    )
    if not listed:
        return None
    return Table("The most memorised contexts", pl.DataFrame(listed[:MEMORISED]), caption, step=step)
