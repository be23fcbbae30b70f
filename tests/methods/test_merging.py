import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from standwise.errors import StandwiseError
from standwise.methods.merging import Criterion, advance, merge_regions, pixel_graph


def splitmix(pixel):
    bits = pixel[0] << 32 | pixel[1]
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def sides(row, column):
    return [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]


def plain_merging(image, scale, shape, compactness, weights):
    """The method as it is stated, with everything recomputed from the pixels in each pass."""

    def heterogeneity(pixels):
        rows, columns = np.array(list(pixels)).T
        size, box = len(pixels), 2 * (np.ptp(rows) + np.ptp(columns) + 2)
        perimeter = sum(side not in pixels for pixel in pixels for side in sides(*pixel))
        colour = size * image[:, rows, columns].std(axis=1) @ weights
        outline = compactness * perimeter * size**0.5 + (1 - compactness) * size * perimeter / box
        return (1 - shape) * colour + shape * outline

    valid = np.argwhere(np.isfinite(image).all(axis=0)).tolist()
    regions = {(row, column): {(row, column)} for row, column in valid}
    while True:
        owner = {pixel: first for first, pixels in regions.items() for pixel in pixels}
        own = {first: heterogeneity(pixels) for first, pixels in regions.items()}
        touching = {(owner[p], owner[q]) for p in owner for q in sides(*p) if q in owner}
        offers = {first: [] for first in regions}
        for a, b in (pair for pair in touching if pair[0] < pair[1]):
            both = regions[a] | regions[b]
            cost = round((heterogeneity(both) - own[a] - own[b]) * 2**20) / 2**20
            if cost < scale**2:
                for one in (a, b):
                    offers[one].append((cost, len(both), splitmix(a) ^ splitmix(b), a, b))
        picks = Counter(min(each)[3:] for each in offers.values() if each)
        if not (mutual := [pair for pair, count in picks.items() if count == 2]):
            break
        for a, b in mutual:
            regions[a] |= regions.pop(b)
    labels = np.zeros(image.shape[1:], int)
    for label, first in enumerate(sorted(regions), 1):
        labels[tuple(np.array(list(regions[first])).T)] = label
    return labels


@given(
    seed=st.integers(0, 999),
    size=st.tuples(st.integers(1, 3), st.integers(1, 13), st.integers(1, 13)),
    scale=st.sampled_from([2, 6, 12, 25]),
    shape=st.sampled_from([0, 0.1, 0.7]),
    compactness=st.sampled_from([0, 0.3, 1]),
    step=st.sampled_from([0.001, 32]),  # the coarse step makes flats, and so ties
)
def test_merging_matches_the_plain_method(seed, size, scale, shape, compactness, step):
    random = np.random.default_rng(seed)
    image = (gaussian_filter(random.uniform(0, 255, size), 0.8) / step).round() * step
    image[random.random(size) < 0.04] = np.nan
    options = scale, shape, compactness, random.uniform(0.2, 2, size[0])
    expected = plain_merging(image, *options)
    np.testing.assert_array_equal(merge_regions(image, *options, value_range=(0, 255)), expected)


def test_two_pixels_merge_just_below_the_square_of_the_scale():
    # Colour: 2 × SD 5 = 10. Compactness: 6√2 − 8. Smoothness: 2 × 6 / 6 − 2 = 0.
    cost = 0.9 * 10 + 0.05 * (6 * 2**0.5 - 8)
    for factor, count in ((1.001, 1), (0.999, 2)):
        assert merge_regions([[0, 10]], factor * cost**0.5, value_range=(0, 255)).max() == count


def test_noisy_fields_are_recovered_on_any_scale_of_values():
    fields = np.kron(np.arange(6).reshape(2, 3), np.ones((20, 20), int))
    image = np.array([0, 80, 160, 200, 120, 40])[fields]
    image = image + np.random.default_rng(0).normal(0, 2, (3, *fields.shape))
    for factor in (1, 1e-3, 300):
        np.testing.assert_array_equal(merge_regions(image * factor, 40), fields + 1)


def test_flat_ground_merges_in_few_passes():
    graph, _ = pixel_graph(np.ones((1, 200, 200)))
    assert len(advance(graph, Criterion.of(30, 0, 0.5, None, [(0, 1)]), 90)[0].ids) == 1


def test_all_that_a_part_keeps_is_as_in_the_whole():
    image = gaussian_filter(np.random.default_rng(1).uniform(0, 255, (2, 90, 90)), 1)
    criterion = Criterion.of(12, 0.2, 0.5, None, [(0, 255)] * 2)
    for passes, corner in itertools.product((1, 3, 6), (5, 12)):
        whole, _ = advance(pixel_graph(image)[0], criterion, passes)
        graph, _ = pixel_graph(image[:, corner:80, corner:80].copy(), corner, corner, is_part=True)
        part, _ = advance(graph, criterion, passes)
        assert len(part.ids) > 100
        np.testing.assert_array_equal(part.regions, whole.regions[np.isin(whole.ids, part.ids)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 0}, "above 0"),
        ({"shape": 1}, "below 1"),
        ({"weights": [1, 2]}, "2 weights for 1 band"),
        ({"weights": [np.nan]}, "0 or more"),
        ({"value_range": (3, 3)}, "low to high"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(StandwiseError, match=message):
        merge_regions(np.ones((3, 3)), **options)
