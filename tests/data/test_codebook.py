import numpy as np
import pyarrow as pa
import pytest

from rainforest.data.binning import quantile_edges
from rainforest.data.codebook import LAST_CODE, encode, spread_segments
from rainforest.data.keys import Keys, from_keys, midpoints, to_keys
from rainforest.data.survey import sample_rows

rng = np.random.default_rng(0)
NORMAL = rng.standard_normal(200_000)
SHAPES = {
    "float32": NORMAL.astype("f4"),
    "float64": NORMAL,
    "heavy tail": np.exp(40 * NORMAL),
    "far sentinel": np.where(NORMAL > 2.5, -999.0, 1000 + NORMAL / 1000),
    "all of int64": rng.integers(-(2**63), 2**63 - 1, 200_000),
    "all of uint64": rng.integers(0, 2**64 - 1, 200_000, np.uint64),
}


def codes_of(keys, segments):
    codes = np.empty(len(keys), np.uint16)
    encode(Keys(keys), segments, codes)
    return codes


@pytest.mark.parametrize("name", SHAPES)
def test_keys_and_codes_keep_the_order_and_spread_evenly(name):
    values = np.sort(SHAPES[name])
    keys = to_keys(values)
    assert ((keys[1:] > keys[:-1]) == (values[1:] > values[:-1])).all()
    assert (from_keys(keys, pa.from_numpy_dtype(values.dtype)) == values).all()
    codes = codes_of(keys, spread_segments(keys[::13].astype(np.int64)))
    assert codes.min() >= 1 and (np.diff(codes.astype(int)) >= 0).all()
    assert np.bincount(codes // 1024).max() < 3 * len(codes) / 64


def test_a_heavy_tie_has_a_range_of_codes_to_itself():
    keys = to_keys(np.sort(np.where(NORMAL < 0.25, 0, NORMAL)))
    codes = codes_of(keys, spread_segments(keys[::13]))
    assert codes[keys > 0].min() - codes[0] == pytest.approx(LAST_CODE / 6, rel=0.05)  # half of its third


@pytest.mark.parametrize("zeros", [0, 0.6, 0.97])
def test_bins_are_used_up_even_beside_a_heavy_tie(zeros):
    keys = to_keys(np.sort(np.where(rng.random(len(NORMAL)) < zeros, 0, NORMAL)))
    assert 58 <= len(np.unique(np.digitize(keys, quantile_edges(keys, 64, pa.float64())))) <= 64


def test_midpoints_of_the_extreme_integers():
    left, right = np.array([-(2**63), 2**63 - 2, -3]), np.array([2**63 - 1, 2**63 - 1, -1])
    assert midpoints(left, right, pa.int64()).tolist() == [-1, 2**63 - 2, -2]


def test_the_sample_does_not_depend_on_the_blocks_or_overflow():
    firsts = np.arange(0, 5 * 10**9 + 1, 10**9)
    whole = np.concatenate([rows + first for rows, first in zip(sample_rows(firsts, 1000, 3), firsts, strict=False)])
    halves = np.array([0, 25 * 10**8, 5 * 10**9])
    assert (whole == np.concatenate([r + f for r, f in zip(sample_rows(halves, 1000, 3), halves, strict=False)])).all()
    assert (whole // (5 * 10**6) == np.arange(1000)).all()
