import io
from contextlib import ExitStack
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making import NORTH, WEST, at, box, noise, read_scene, write_raster
from PIL import Image, ImageColor
from skimage.color import deltaE_ciede2000, rgb2lab

from standwise.io.grid import Grid, Window
from standwise.io.scenes.layout import MAX_PIECES, lay_out
from standwise.io.scenes.previews import colour_bands, map_patches, scene_patches
from standwise.io.scenes.scene import open_scene
from standwise.io.writing.colours import VISIONS, class_colours, difference
from standwise.report import maps
from standwise.report.photos import bands_shown

CORNERS = [(0, 0), (1500, 400), (700, 1960)]  # left and top, of tiles 40 m wide
GRID = Grid(None, at(), 20_000, 20_000)


def where(picture, colour):
    """(row, column) of a picture's pixels of about this colour."""
    pixels = np.asarray(Image.open(io.BytesIO(picture.data)), int)
    return np.argwhere(np.abs(pixels - ImageColor.getrgb(colour)).max(axis=2) < 25)


@pytest.fixture
def scattered(tmp_path):
    """A red, a green and a blue tile, and a map in 10 m cells that numbers them."""
    (tmp_path / "tiles").mkdir()
    cells = np.full((2, 200, 154), np.nan, np.float32)
    for number, (left, top) in enumerate(CORNERS):
        values = np.full((3, 40, 40), 10, np.uint8)
        values[number] = 200
        write_raster(tmp_path / "tiles" / f"{number}.tif", values, at(1, WEST + left, NORTH - top))
        cells[:, top // 10 : top // 10 + 4, left // 10 : left // 10 + 4] = number + 1
    cells[1] *= 10
    cells[:, 0, 0] = np.nan
    path = write_raster(tmp_path / "map.tif", cells, at(10), names=["low", "high"], nodata=np.nan)
    with ExitStack() as resources:
        yield path, open_scene(tmp_path / "tiles", resources)


def test_map_image_and_labels_show_each_piece_large_and_in_one_place(scattered):
    path, scene = scattered
    mapped = maps.class_band_map(path, scene, ["a", "b", "c"], "")
    image = maps.image_map(scene, np.array([box(1510, 410, 20)]), "")
    assert "moved together" in mapped.caption
    for (colour, _), primary in zip(mapped.legend, ["#f00", "#0f0", "#00f"], strict=True):
        on_map, on_image = where(mapped, colour), where(image, primary)
        assert len(on_map) > 300**2
        assert on_map.max(axis=0) == pytest.approx(on_image.max(axis=0), abs=3)
    label, green = where(image, "#ffd23f"), where(image, "#0f0")
    assert label.mean(axis=0) == pytest.approx((green.min(axis=0) + green.max(axis=0)) / 2, abs=15)


def test_a_large_photograph_is_drawn_from_its_overview(tmp_path):
    values = np.zeros((2000, 4000, 3), np.uint8)
    values[:1000, :1000, 0] = values[1000:, 3000:, 2] = 255
    Image.fromarray(values).save(tmp_path / "photo.jpg")
    with ExitStack() as resources:
        scene = open_scene(tmp_path / "photo.jpg", resources)
        assert scene.sources[0].files[0].overview(4).window.shape == (500, 1000)
        [patch] = scene_patches(scene, lay_out(scene.grid, scene.windows))
    expected = np.moveaxis(values[2::5, 2::5], 2, 0)
    assert np.mean(np.abs(patch.values - expected) < 30) > 0.99


def test_a_function_of_bands_keeps_nodata(scattered):
    path, scene = scattered
    layout = lay_out(scene.grid, scene.windows)
    patches = map_patches(path, layout, lambda band: band("high") - band(1) > 10)
    assert [np.nanmean(patch.values) for patch in patches] == [0, 1, 1]
    assert [np.isnan(patch.values).sum() for patch in patches] == [1, 0, 0]


def test_a_threshold_parts_purple_from_orange(scattered):
    drawn = maps.band_map(*scattered, "", band="high", threshold=20)
    purple, orange = where(drawn, "#2d004b"), where(drawn, "#7f3b08")
    assert min(len(purple), len(orange)) > 300**2


def test_too_many_pieces_become_dots(scattered, monkeypatch):
    windows = [Window(150 * each, 150 * each, 20, 20) for each in range(MAX_PIECES + 1)]
    assert [lay_out(GRID, each).kind for each in (windows[1:], windows)] == ["packed", "dots"]
    monkeypatch.setattr("standwise.io.scenes.layout.MAX_PIECES", 2)
    drawn = maps.class_band_map(*scattered, ["a", "b", "c"], "")
    assert all(30 < len(where(drawn, colour)) < 300 for colour, _ in drawn.legend)
    assert "larger than life" in maps.image_map(scattered[1], np.array([box(5, 5, 9)]), "").caption


def test_a_mosaic_stays_whole():
    tiles = list(GRID.window.split(5000))
    assert lay_out(GRID, tiles[1:]).kind == "whole"
    assert lay_out(GRID, [tile.padded(-100) for tile in tiles]).kind == "whole"


@given(st.lists(st.builds(Window, *[st.integers(0, 19_000)] * 2, *[st.integers(1, 900)] * 2)))
def test_packing_loses_and_hides_nothing(windows):
    layout = lay_out(GRID, windows)
    for window in windows:
        assert sum(window.within(piece) == window for piece in layout.pieces) == 1
    assert [each.shape for each in layout.pieces] == [each.shape for each in layout.places]
    assert not any(a.within(b).size for a, b in combinations(layout.places, 2))


@pytest.mark.parametrize(("count", "shown"), [(3, "b1 b2 b3"), (4, "b3 b2 b1")])
def test_unnamed_bands_are_shown_as_expected_and_named(tmp_path, count, shown):
    _, scene = read_scene(write_raster(tmp_path / "a.tif", noise(count, 9, 9, dtype=np.uint16)))
    assert colour_bands(scene) == shown.split()
    assert "{}, {} and {}".format(*shown.split()) in bands_shown(scene)


def test_plain_names_get_fitting_colours():
    names = ["Background", "dead tree", "dry_grass", "OpenWater", "shadows", "Trees"]
    grey, dead, grass, water, shadow, tree = map(ImageColor.getrgb, class_colours(names))
    assert np.ptp(grey) < 10 and max(shadow) < 60
    assert [np.argmax(each) for each in (dead, grass, tree, water)] == [0, 1, 1, 2]


def test_other_names_are_dealt_in_order():
    names = ["water oak", "non-forest", "forest to water", "forest loss", "not dead", "street"]
    assert class_colours(names) == class_colours(list("abcdef"))


@given(st.lists(st.sampled_from(["water", "tree", "grass", "dead", "road"])), st.integers(0, 240))
def test_colours_are_all_different(plain, others):
    names = [*plain, *map(str, range(others))]
    assert len(set(class_colours(names))) == len(names)


def test_colour_blind_readers_can_tell_the_classes_apart():
    names = ["water", "tree", "grass", "built", "soil", "shadow", "dead", "unknown", "x"]
    assert min(difference(*pair) for pair in combinations(class_colours(names), 2)) > 15
    assert difference("#b35900", "#5f7f00") < 15  # a brown and a green that they confuse


def test_many_classes_stay_apart_and_only_forest_looks_like_forest():
    colours = class_colours(list(map(str, range(20))))
    linear = (np.array(list(map(ImageColor.getrgb, colours))) / 255) ** 2.2
    for vision in VISIONS:
        labs = rgb2lab((linear @ vision.T).clip(0, 1) ** (1 / 2.2))
        assert min(deltaE_ciede2000(*pair) for pair in combinations(labs, 2)) > 8
    forest, *others = class_colours(["forest", "young growth", "open"])
    assert min(difference(forest, other) for other in others) > 30
