"""A run's leaked documents: how many there are, what they would have shown, and what they copy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from ...kernels.documents import first_places
from ...warehouse.corpus import Split
from .page import Page
from .parts import Excerpt, Excerpts, Piece, Table
from .text import Reader, document_name

EXAMPLES = 3
LEAD, SHOWN = 16, 48  # tokens before a copied run, and of it


def add_leaks(page: Page, reader: Reader, step: int) -> None:
    shares = reader.database.frame("select * exclude (run) from leakage where run = ?", [reader.run])
    if not shares["leaked_docs"].sum():
        return
    examples = [
        passage for row in _longest_matches(reader, step) for passage in _beside_original(reader, row)
    ]
    page.add(
        "Leaks",
        reader.run,
        "A document is leaked when over half of its tokens lie in runs of 32 or more that another "
        "train document has too, or when it is an exact copy of one. To predict it, a model need only "
        "remember.",
        Table("Leaked documents", shares),
        _own_delta(reader, step),
        Excerpts(
            "Leaked val text, beside the train text that it copies",
            examples,
            "The shared run is marked.",
            columns=2,
        )
        if examples
        else None,
    )


def _own_delta(reader: Reader, step: int) -> Table | None:
    rows = reader.database.frame(
        """
        with probed as (
            select
                * replace (case when leaked then 'leaked' when copied then 'clean, copied passages'
                when not leaked then 'clean, the rest' end as leaked)
            from beside_control where run = $run and step = $step and split = 'val'
        )
        select
            level as "val text", docs_val as documents, n_val as targets,
            val_delta as difference, val_delta_low as low, val_delta_high as high
        from compare_by(probed, 'leaked') where level is not null
        """,
        {"run": reader.run, "step": step},
    )
    caption = "With 95% intervals. A memory that gains on the leaked ones alone has memorised."
    return Table("Val loss less the control's", rows, caption, step=step) if len(rows) else None


def _longest_matches(reader: Reader, step: int) -> list[dict[str, Any]]:
    """A target from each of a few leaked documents. Resampled blocks would only find themselves."""
    rows: pl.DataFrame = reader.database.frame(
        """
        select sample, place, match, coalesce(pos, visible) as room, doc, source from stored_scores
        join stored_targets using (sample, idx) join matched using (sample, idx)
        left join document_sources using (sample, doc)
        where run = ? and step = ? and split = 'val' and leaked and match > 0
            and sample in (select sample from stored_samples where origin != 'train')
        qualify row_number() over (partition by part order by match desc, place) = 1
        order by mix32(part) limit ?
        """,
        [reader.run, step, EXAMPLES],
    )
    return rows.to_dicts()


def _beside_original(reader: Reader, row: dict[str, Any]) -> Iterator[Excerpt]:
    tokens = reader.tokens(row["sample"])
    train = reader.corpus.train
    length = row["match"]
    start = row["place"] - length
    (original,) = first_places(train.tokens, tokens[None, start : start + length])
    lead = min(max(row["room"] - length, 0), LEAD)
    yield _marked(reader, f"Val: {document_name(row['doc'], row['source'])}", tokens, start, lead, length)
    title, lead = _whereabouts(train, int(original))
    yield _marked(reader, f"Train: {title}", train.tokens, int(original), lead, length)


def _whereabouts(train: Split, place: int) -> tuple[str, int]:
    (doc,), (pos,) = train.locate(np.array([place]))
    return document_name(int(doc), train.documents["source"][int(doc)].as_py()), min(int(pos), LEAD)


def _marked(reader: Reader, title: str, tokens: np.ndarray, start: int, lead: int, length: int) -> Excerpt:
    texts = reader.spell(tokens[start - lead : start + min(length, SHOWN)])
    pieces = [Piece("".join(texts[:lead])), Piece("".join(texts[lead:]), "copied")]
    return Excerpt(title, [*pieces, Piece(" …", "copied")] if length > SHOWN else pieces)
