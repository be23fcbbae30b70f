"""A picture of unknown scale has no hectares, in any command."""

import re

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from PIL import Image

import standwise

SIDE = 80
GROUND_UNITS = re.compile(r"\b(ha|m²|m2|hectares)\b|_ha\b|_m2\b", re.IGNORECASE)


def write(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values.astype(np.uint8)).save(path)
    return path


def noise(side, level, seed=0):
    return np.random.default_rng(seed).integers(level, level + 99, (side, side, 3))


@pytest.fixture
def photo(tmp_path):
    """Dark on the left, and bright on the last quarter."""
    return write(tmp_path / "photo.png", noise(SIDE, 0) + 90 * (np.arange(SIDE) >= 56)[:, None])


def cover(photo, **options):
    folder = photo.parent / "pictures"
    for number in range(8):
        write(folder / "ab"[number % 2] / f"{number}.png", noise(16, 90 * (number % 2), number))
    return standwise.cover(
        photo, folder, chip=8, model="lda", classify_all=True, output=photo.parent / "o", **options
    )


def ground_units(result):
    texts = [*result.summary, *result.notes]
    for path in result.files:
        if path.suffix in (".csv", ".json", ".html"):
            text = path.read_text(encoding="utf-8")
            texts.append(re.sub(r"data:image[^\"]*|<style.*?</style>", "", text, flags=re.DOTALL))
    return GROUND_UNITS.findall(" ".join(texts))


@pytest.mark.parametrize(
    ("resolution", "extent"), [(None, "6,400 px"), (0.5, "0.160 ha"), (1, "0.640 ha")]
)
def test_a_photograph_has_hectares_only_if_its_scale_is_given(photo, resolution, extent):
    result = cover(photo, picture_resolution=resolution)
    assert f"<b>{extent}</b>mapped" in result.report.read_text(encoding="utf-8")
    assert f"Mapped {extent} in " in " ".join(result.summary)
    assert bool(ground_units(result)) == bool(resolution)


def test_its_maps_keep_a_given_scale_but_another_picture_has_none(photo, tmp_path):
    result = cover(photo, picture_resolution=0.25)
    changed = standwise.change(result.map, result.map, output=tmp_path / "change")
    drawn = standwise.sample(changed.map, samples=40, output=tmp_path / "sample.csv")
    assert drawn.points["sampled_ha"].iloc[0] == pytest.approx(20 * 20 / 1e4)
    other = standwise.predict(result.model, photo, classify_all=True, output=tmp_path / "other")
    assert other.summary[0].startswith("Mapped 6,400 px in 8-pixel cells")
    in_hectares = {name: area / 4**2 for name, area in other.mapped.class_ha.items()}
    assert in_hectares == pytest.approx(result.mapped.class_ha)
    assert not ground_units(other)


def test_its_map_is_sampled_assessed_and_compared_in_its_pixels(photo, tmp_path):
    mapped = cover(photo).map
    drawn = standwise.sample(mapped, samples=40, output=tmp_path / "sample.csv")
    sheet = pd.read_csv(tmp_path / "sample.csv")
    assert set(sheet["sampled_px"]) == {SIDE**2}
    sheet.assign(reference=np.where(sheet["x"] < 56, "a", "b")).to_csv(tmp_path / "labelled.csv")
    assessed = standwise.assess(mapped, tmp_path / "labelled.csv", output=tmp_path / "assessed")
    truth = [56 * SIDE, 24 * SIDE]
    assert list(pd.read_csv(tmp_path / "assessed/areas.csv")["area_px"]) == pytest.approx(truth)
    changed = standwise.change(mapped, mapped, output=tmp_path / "change")
    assert list(changed.table["stable_px"]) == truth
    assert not [*ground_units(drawn), *ground_units(assessed), *ground_units(changed)]


@pytest.mark.parametrize(("drawn_on", "assessed_on"), [(None, 1), (1, None)])
def test_a_sample_is_refused_on_a_map_in_the_other_unit(photo, tmp_path, drawn_on, assessed_on):
    standwise.sample(cover(photo, picture_resolution=drawn_on).map, output=tmp_path / "sample.csv")
    pd.read_csv(tmp_path / "sample.csv").assign(reference="a").to_csv(tmp_path / "labelled.csv")
    other = cover(photo, picture_resolution=assessed_on, overwrite=True).map
    with pytest.raises(standwise.StandwiseError, match="only one of the two maps has a scale"):
        standwise.assess(other, tmp_path / "labelled.csv", output=tmp_path / "assessed")


def test_its_regions_are_measured_in_pixels(photo, tmp_path):
    result = standwise.segment(photo, output=tmp_path / "regions.gpkg")
    assert geopandas.read_file(tmp_path / "regions.gpkg")["area_px"].sum() == SIDE**2
    assert not ground_units(result)


@pytest.fixture
def plots():
    x, y = np.random.default_rng(0).permutation(np.indices((5, 5)).reshape(2, -1).T * 16).T
    columns = {"plot_id": np.arange(len(x)), "agb": 100 + 50 * (x > 56) + y / 10}
    return geopandas.GeoDataFrame(columns, geometry=shapely.box(x, y, x + 8, y + 8))


def test_a_quantity_on_it_has_a_mean_but_no_total(photo, plots, tmp_path):
    options = {"target": "agb", "units": "kg/acre", "features": ["bands"], "model": "linear"}
    result = standwise.biomass(photo, plots, output=tmp_path / "o", **options)
    whole = result.totals.iloc[0]
    assert whole["mapped_px"] == SIDE**2
    assert 100 < whole["mean"] < 160
    assert not {"total", "carbon"} & set(result.totals)
    assert "no total: the picture has no scale" in " ".join(result.notes)
    assert not ground_units(result)


def test_a_model_of_plots_passes_between_pictures_but_not_to_the_ground(photo, plots, tmp_path):
    options = {"target": "agb", "features": ["bands"], "model": "linear", "no_map": True}
    of_picture = standwise.biomass(photo, plots, output=tmp_path / "a", **options).model
    assert standwise.predict(of_picture, photo, output=tmp_path / "b").mapped.cell_m == 8
    values = np.moveaxis(np.asarray(Image.open(photo)), 2, 0)
    placed = standwise.Image(values, Affine(0.5, 0, 5e5, 0, -0.5, 5e6), "EPSG:32632")
    with pytest.raises(standwise.StandwiseError, match="learned from has no georeference"):
        standwise.predict(of_picture, placed, output=tmp_path / "c")
    plots = plots.set_geometry(plots.affine_transform([0.5, 0, 0, -0.5, 5e5, 5e6]), crs=32632)
    of_ground = standwise.biomass(placed, plots, output=tmp_path / "d", **options).model
    with pytest.raises(standwise.StandwiseError, match=r"photo\.png has no georeference"):
        standwise.predict(of_ground, photo, output=tmp_path / "e")


def test_plots_drawn_on_it_do_not_give_a_tree_list_its_areas(photo, plots, tmp_path):
    stems = pd.DataFrame({"plot_id": plots["plot_id"], "dbh_cm": 30.0, "species": "Quercus rubra"})
    with pytest.raises(standwise.StandwiseError, match="--plot-area"):
        standwise.biomass(photo, plots, stems=stems, equation="jenkins2003", output=tmp_path / "o")
