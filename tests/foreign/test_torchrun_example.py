"""The example for several ranks, under torchrun."""

import numpy as np
from foreign.launching import torchrun
from support import ROOT

from gramgap.flows import api


def test_two_ranks_store_what_one_does(store):
    for name, ranks in ("two", 2), ("one", 1):
        assert f"{name}.html" in torchrun(ranks, ROOT / "examples" / "torchrun_loop.py", "3", name)

    def both(query):
        return (api.sql(query, runs=[name]) for name in ("one", "two"))

    for targets in (
        "select step, split, doc, pos, visible, r, unit, match, leaked from losses order by all",
        "select step, doc, pos, r from trace order by all",
    ):
        one, two = both(targets)
        assert two.equals(one) and two["pos"].null_count() == 0 and len(two) > 3 * 32 * 60
    for figures in (
        "select step, epoch, train_loss from steps",
        "select n_train, n_val, gap, gap_low, gap_high from gap_overall",
    ):
        one, two = both(figures)
        assert np.allclose(two.rows(), one.rows(), atol=1e-4) and len(two)
    assert set(store.named("runs", "two")["ranks"].values()) == {"finished"} and api.verify() == []
