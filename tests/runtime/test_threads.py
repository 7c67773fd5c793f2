import multiprocessing

import numpy as np
import pytest

from seqprob.runtime.threads import parallel_map, weighted_ranges


def nested(_=None):
    return parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(20))


def test_results_keep_their_order_and_nesting_does_not_deadlock():
    assert nested() == [n * (n - 1) // 2 for n in range(20)]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_pool_works_after_a_fork():
    expected = nested()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(nested).get(timeout=60) == expected


def test_weighted_ranges_cover_every_item_once():
    assert weighted_ranges(np.array([5, 6, 7, 50, 50, 51]), 2) == [(0, 2), (2, 3), (3, 5)]
    assert weighted_ranges(np.array([0]), 2) == []
