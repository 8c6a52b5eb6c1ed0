import numba
import numpy as np
import pytest

from stream_nb.kernels import lanes


@numba.njit
def logs_and_exps(values, out):
    for at in range(0, len(values), lanes.LANES):
        lanes.store(out, (0, at), lanes.log(lanes.load(values, at)))
        lanes.store(out, (1, at), lanes.exp(0 - lanes.load(values, at)))


@pytest.mark.parametrize("size", [1, 7, 8, 9, 10_001])
def test_lanes_agree_with_numpy_and_stay_in_bounds(size):
    random = np.random.default_rng(size)
    values = np.where(random.random(size) < 0.5, 10 ** random.uniform(-300, 300, size), 699)
    values *= random.random(size)
    out = np.full((3, size), 5.0)
    logs_and_exps(values, out)
    np.testing.assert_allclose(out[0], np.log(values), rtol=1e-14, atol=1e-13)
    np.testing.assert_allclose(out[1], np.exp(-values), rtol=1e-13, atol=1e-300)
    assert (out[2] == 5).all()
