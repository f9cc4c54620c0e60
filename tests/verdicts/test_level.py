"""The interval over seeds and documents, against theory and by simulation."""

import numpy as np
import pytest
from scipy import stats
from verdicts.made_up import false_share, intervals, null_trials

from gramgap.flows import api


@pytest.mark.parametrize(
    ("seeds", "seed_noise", "shared"),
    [
        (2, 0, 0),
        (2, 0, 1),
        (2, 0.7, 1),
        (2, 1, 0.5),
        (2, 5, 1),
        (2, 10, 0),
        (3, 1, 1),
        (3, 10, 0.5),
        (5, 3, 0.5),
    ],
)
def test_it_holds_its_level_from_two_seeds_up(store, seeds, seed_noise, shared):
    assert 0.02 <= false_share(store, seeds, seed_noise, shared) <= 0.08


def test_student_s_t_is_scipy_s(store):
    ours = api.sql("select student_t(range) from range(1, 200)").to_series()
    np.testing.assert_allclose(ours, stats.t.ppf(0.975, range(1, 200)), atol=1e-3)


def test_where_only_seeds_vary_it_is_the_t_interval(store):
    means = np.array([0.1, 0.25, 0.3, 0.12])
    row = intervals(store, np.broadcast_to(means[None, :, None], (1, 4, 50))).row(0, named=True)
    assert (row["low"], row["high"]) == pytest.approx(
        stats.ttest_1samp(means, 0).confidence_interval(), abs=1e-4
    )


def test_copies_of_one_seed_are_no_surer_than_its_documents(store):
    one = null_trials(1, 0, 1, trials=1, documents=400)
    alone, copied = (intervals(store, rows).row(0, named=True) for rows in (one, one.repeat(5, axis=1)))
    assert copied["high"] - copied["low"] == pytest.approx(alone["high"] - alone["low"], rel=0.08)


def test_the_seeds_needed_are_the_fewest_whose_interval_would_leave_out_zero(store):
    means = np.array([-0.9, 0.1, 1.1]) + 0.3  # a spread of 1
    needed = intervals(store, np.broadcast_to(means[None, :, None], (1, 3, 50)))["seeds_needed"].item()
    assert needed == next(n for n in range(2, 99) if stats.t.ppf(0.975, n - 1) / n**0.5 < 0.4)
    by_document = np.tile([1.0, -0.98], 25)  # no number of seeds makes up for these
    assert intervals(store, np.broadcast_to(by_document, (1, 3, 50)))["seeds_needed"].item() is None
