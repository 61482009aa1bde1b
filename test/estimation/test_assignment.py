import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_perception.estimation.assignment import assign


@given(st.integers(0, 4), st.integers(0, 4), st.integers(0, 10_000))
def test_is_as_good_as_trying_everything(height, width, seed):
    costs = np.random.default_rng(seed).uniform(0, 2, (height, width))
    rows, columns = assign(costs, 1.0)
    assert len(set(rows)) == len(set(columns)) == len(rows)
    gains = np.pad(np.maximum(1 - costs, 0), ((0, 4 - height), (0, 4 - width)))
    best = max(gains[range(4), order].sum() for order in itertools.permutations(range(4)))
    assert (1 - costs[rows, columns]).sum() == pytest.approx(best)
