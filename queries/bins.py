"""Bins of r, as the view `bins` and the macro `bin_of`."""

from collections.abc import Sequence
from itertools import pairwise

from ..kernels.errors import GramgapError

DEFAULT_BINS = (0, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000, 5000)


def bin_definitions(lower_edges: Sequence[int] | None) -> dict[str, str]:
    """`grp` numbers the bins. Targets with no r go to bin -1, so that bins add up to the total; -2 is all."""
    edges = [int(edge) for edge in lower_edges or DEFAULT_BINS]
    edges = edges if edges[0] == 0 else [0, *edges]
    if any(low >= high for low, high in pairwise(edges)) or len(edges) > 200 or edges[-1] >= 1 << 62:
        raise GramgapError("Bins are up to 200 rising lower edges of r, as in 0,1,2,10,100.")
    tops = [*(edge - 1 for edge in edges[1:]), None]
    rows = [
        f"({i}, '{_label(low, top)}', {low}, {'null' if top is None else top})"
        for i, (low, top) in enumerate(zip(edges, tops, strict=True))
    ]
    cases = " ".join(f"when r < {edge} then {i}" for i, edge in enumerate(edges[1:]))
    return {
        "bins": "create view bins as select grp, bin, r_min::bigint as r_min, r_max::bigint as r_max "
        f"from (values {', '.join(rows)}, (-1, 'no context', null, null), (-2, 'all', null, null)) as "
        "edges(grp, bin, r_min, r_max)",
        "bin_of": f"create macro bin_of(r) as case when r is null then -1 {cases} else {len(edges) - 1} end",
    }


def _label(low: int, top: int | None) -> str:
    if top is None:
        return f"{low // 1000}k+" if low and low % 1000 == 0 else f"{low}+"
    if low and low % 1000 == 0 and top % 1000 == 999:
        return f"{low // 1000}k-{top // 1000}.9k"
    return str(low) if low == top else f"{low}-{top}"
