import esda
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from libpysal.weights import W

import standwise


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=12)
@given(
    shape=st.tuples(st.integers(9, 14), st.integers(9, 20)),
    window=st.sampled_from([3, 5, 11]),
    missing=st.sampled_from([0, 0.15]),
    seed=st.integers(0, 99),
)
def test_agrees_with_esda(shape, window, missing, seed):
    random = np.random.default_rng(seed)
    band = 1000 + random.normal(size=shape).cumsum(axis=1)
    band[random.random(shape) < missing] = np.nan
    places, values = np.argwhere(np.isfinite(band)), band[np.isfinite(band)]
    near = (np.abs(places[:, None] - places).max(axis=2) <= window // 2) & ~np.eye(
        len(places), dtype=bool
    )

    def weights():
        return W({at: np.flatnonzero(row).tolist() for at, row in enumerate(near)})

    expected = {
        standwise.moran: esda.Moran_Local(values, weights(), permutations=0).Is
        * len(values)
        / (len(values) - 1),
        standwise.geary: esda.Geary_Local(weights(), permutations=0).fit(values).localG,
        standwise.getis: esda.G_Local(values, weights(), "B", permutations=0, star=True).Zs,
    }
    for function, theirs in expected.items():
        ours = function(band, window)
        assert np.isnan(ours[np.isnan(band)]).all()
        compared = near.any(axis=1) & (near.sum(axis=1) < len(values) - 1)
        np.testing.assert_allclose(
            ours[np.isfinite(band)][compared], theirs[compared], atol=1e-5, rtol=1e-5
        )


def test_a_flat_band_is_zero_and_a_lone_pixel_has_no_neighbours():
    band = np.full((5, 5), 3.0)
    for function in (standwise.moran, standwise.geary, standwise.getis):
        assert not function(band, 101).any()
    band[1:] = band[0, 1:] = np.nan
    assert np.isnan(standwise.moran(band, 3)).all()
    with pytest.raises(standwise.StandwiseError, match="odd"):
        standwise.geary(band, 4)
