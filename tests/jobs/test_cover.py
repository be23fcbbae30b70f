"""`cover` on pictures of three made-up classes, and on a source whose layout is known."""

import shutil

import numpy as np
import pytest
import rasterio
from making import at, read_map, write_raster
from PIL import Image
from tiny_encoder import tiny_encoder  # noqa: F401

import standwise
from standwise import StandwiseError
from standwise.commands.cover import cover
from standwise.pipeline.model_file import load_model

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
# Bamboo and oak differ only in their grain.
LOOKS = {"bamboo": ((70, 150, 60), 5), "oak": ((70, 150, 60), 22), "soil": ((160, 110, 90), 10)}
QUICK = {"model": "lda", "chip": 16, "folds": 2, "workers": 1}
LAYOUT = np.array([[1, 2, 3], [3, 1, 2]])  # in squares of 32 pixels


def paint(name, rows, columns, seed):
    colour, grain = LOOKS[name]
    values = np.random.default_rng(seed).normal(colour, grain, (rows, columns, 3))
    return values.clip(1, 254).astype(np.uint8)


def save(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, **options)


def write_pictures(root, sites=("",), count=4):
    for number, (site, name, photo) in enumerate(
        (site, name, photo) for site in sites for name in LOOKS for photo in range(count)
    ):
        save(root / site / name / f"{site}{photo}_x.png", paint(name, 40, 48, number))
    return root


def scene(zoom=1):
    names = list(LOOKS)
    rows = [[paint(names[code - 1], 32, 32, 99) for code in row] for row in LAYOUT]
    return np.vstack([np.hstack(row) for row in rows]).repeat(zoom, 0).repeat(zoom, 1)


def expected(cell):
    return LAYOUT.repeat(32 // cell, 0).repeat(32 // cell, 1)


@pytest.fixture
def pictures(tmp_path):
    return write_pictures(tmp_path / "pictures")


@pytest.fixture
def source(tmp_path):
    return write_raster(tmp_path / "source.tif", scene().transpose(2, 0, 1), at(0.5))


@pytest.fixture
def quick(source, pictures, tmp_path, monkeypatch):
    """A run without the report's figures."""
    monkeypatch.setattr("standwise.jobs.training.road.write_report", lambda *_, **__: None)
    monkeypatch.setattr("standwise.jobs.predict.write_report", lambda *_, **__: None)
    monkeypatch.setattr("standwise.jobs.cover.cover_sections", lambda *_: [])

    def run(image=source, folder=pictures, **options):
        return cover(image, folder, output=tmp_path / "out", overwrite=True, **QUICK | options)

    return run


@pytest.mark.usefixtures("tiny_encoder")
def test_the_default_maps_a_picture_and_compares_sites(tmp_path):
    root = write_pictures(tmp_path / "pictures", ("east", "west"), 3)
    save(root / "to_map" / "scene.png", scene())
    save(root / "east" / "oak" / "misfiled.png", paint("soil", 40, 40, 1000))
    result = cover(
        root / "to_map" / "scene.png", root, group="site", stride=4, output=tmp_path / "o"
    )
    assert result.metrics["chip"] == 28
    assert result.validation.groupby("site")["fold"].nunique().tolist() == [1, 1]
    assert np.shape(result.metrics["sites"]["matrix"]) == (2, 2)
    np.testing.assert_array_equal(read_map(result.map)[0, 4::8, 4::8], LAYOUT)
    assert any("to_map" in note for note in result.notes)
    assert Image.open(tmp_path / "o" / "overlay.png").size == (96, 64)
    page = result.report.read_text(encoding="utf-8")
    for text in ("misfiled.png", "Training site against test site", "lda on the encoder"):
        assert text in page


def test_without_the_extras_the_default_says_what_it_used(quick, monkeypatch):
    monkeypatch.setattr("standwise.pipeline.features.encoder_weights.find_spec", lambda _: None)
    result = quick(model=None)
    assert any("Only colour and texture" in note for note in result.notes)
    np.testing.assert_array_equal(read_map(result.map)[0], expected(16))
    areas = dict.fromkeys(LOOKS, 2 * 16 * 16 / 1e4) | {"unknown": 0}
    assert result.mapped.class_ha == pytest.approx(areas)
    assert result.metrics["per_sample"]["n"] == 12 * 4 * 5


@pytest.mark.parametrize(("model", "stride"), [("lda", 5), ("lenet:epochs=2", 4)])
def test_tiles_and_a_saved_model_change_nothing(quick, source, tmp_path, model, stride):
    if "lenet" in model:
        pytest.importorskip("torch")
    result = quick(model=model, stride=stride)
    standwise.predict(result.model, source, output=tmp_path / "again", tile_size=23, workers=2)
    for file in ("probabilities.tif", "applicability.tif"):
        first, again = (read_map(tmp_path / name / file) for name in ("out", "again"))
        np.testing.assert_array_equal(again, first)
        assert np.isfinite(first[:, 1:-1, 1:-1]).all()


def test_a_cell_gets_what_the_network_says_of_the_chip_around_it(quick, tmp_path):
    pytest.importorskip("torch")
    model = load_model(quick(model="lenet:epochs=1", stride=8).model)
    # Cell (3, 4) spans rows 24 to 32 and columns 32 to 40. An even patch has a spare pixel.
    chip = scene()[20:37, 28:45].transpose(2, 0, 1).astype(np.float32)
    mapped = read_map(tmp_path / "out" / "probabilities.tif")[:, 3, 4]
    probabilities = model.target.calibrate(model.predictor.predict_planes(chip))
    np.testing.assert_allclose(mapped, probabilities[:, 0, 0], atol=1e-5)
    judged = model.applicability.dissimilarity(chip[:, :16, :16].mean(axis=(1, 2)))
    mapped = read_map(tmp_path / "out" / "applicability.tif")[0, 3, 4]
    assert mapped == pytest.approx(judged, abs=1e-4)


def test_lengths_in_metres_bring_pictures_and_source_to_one_scale(quick, tmp_path):
    fine = write_raster(tmp_path / "fine.tif", scene(2).transpose(2, 0, 1), at(0.25))
    result = quick(fine, picture_resolution=0.5, chip="8m")
    np.testing.assert_array_equal(read_map(result.map)[0], expected(16))
    save(tmp_path / "plain.png", scene())
    plain = standwise.predict(result.model, tmp_path / "plain.png", output=tmp_path / "plain")
    np.testing.assert_array_equal(read_map(plain.map)[0], expected(16))
    assert plain.mapped.recorded()["mapped_px"] == scene()[..., 0].size


def test_a_model_with_no_scale_takes_a_mosaics_pixels_as_they_are(quick, source, tmp_path):
    save(tmp_path / "plain.png", scene())
    with pytest.raises(StandwiseError, match="needs --picture-resolution"):
        quick(tmp_path / "plain.png", chip="8m")
    result = standwise.predict(quick(tmp_path / "plain.png").model, source, output=tmp_path / "p")
    with rasterio.open(result.map) as dataset:
        assert dataset.res == (8, 8)
        np.testing.assert_array_equal(dataset.read(1), expected(16))


def test_bands_are_matched_by_role_and_scales_are_checked(quick, tmp_path):
    bands = scene().transpose(2, 0, 1)[[2, 1, 0, 1]]
    result = quick(write_raster(tmp_path / "bgrn.tif", bands), bands="blue,green,red,nir")
    np.testing.assert_array_equal(read_map(result.map)[0], expected(16))
    deep = write_raster(tmp_path / "deep.tif", bands.astype(np.uint16) * 40)
    with pytest.raises(StandwiseError, match="different scales"):
        quick(deep, bands="blue,green,red,nir")
    with pytest.raises(StandwiseError, match="--bands"):
        quick(deep)


def test_sixteen_bit_cuttings_and_grey_pictures_serve(quick, tmp_path):
    def deep(values):
        return values.transpose(2, 0, 1)[[2, 1, 0, 1]].astype(np.uint16) * 40

    for seed, name in enumerate(list(LOOKS) * 3):
        (tmp_path / "deep" / name).mkdir(parents=True, exist_ok=True)
        values = paint(name, 40, 40, seed)
        write_raster(tmp_path / "deep" / name / f"{seed}.tif", deep(values), at(0.5))
        save(
            tmp_path / "grey" / name / f"{seed}.png",
            np.asarray(Image.fromarray(values).convert("L")),
        )
    mosaic = write_raster(tmp_path / "deep.tif", deep(scene()), at(0.5))
    np.testing.assert_array_equal(read_map(quick(mosaic, tmp_path / "deep").map)[0], expected(16))
    np.testing.assert_array_equal(read_map(quick(folder=tmp_path / "grey").map)[0], expected(16))


def test_odd_pictures_are_used_or_named(quick, pictures):
    oak, exif = paint("oak", 32, 48, 50), Image.Exif()
    exif[0x0112] = 6
    save(pictures / "oak" / "turned.JPG", oak, exif=exif, quality=98)
    alpha = np.full((32, 48, 1), 255, np.uint8)
    alpha[:, 20:] = 0
    save(pictures / "oak" / "half.png", np.dstack([oak, alpha]))
    save(pictures / "oak" / "clear.png", np.dstack([oak[::-1] // 2, 0 * alpha]))
    Image.fromarray(oak).quantize().save(pictures / "oak" / "palette.tif")
    save(pictures / "oak" / "black.png", 0 * oak)
    save(pictures / "oak" / "speck.png", oak[:9])
    (pictures / "oak" / "cut.png").write_bytes((pictures / "oak" / "0_x.png").read_bytes()[:900])
    (pictures / "oak" / "notes.txt").write_text("seen in May")
    (pictures / "oak" / ".DS_Store").touch()
    (pictures / "pine").mkdir()
    save(pictures / "earlier" / "overlay.png", oak)
    (pictures / "earlier" / "report.html").touch()
    result = quick(no_map=True)
    chips = result.validation.set_index("id")["chips"]
    names = "turned.JPG", "palette.tif", "black.png", "half.png"
    assert [chips[f"oak/{name}"] for name in names] == [15, 15, 15, 3 * 2]
    for name, reason in [
        ("cut.png", "cannot be read"),
        ("speck.png", "smaller than the chip"),
        ("clear.png", "opaque"),
        ("notes.txt", "Ignored"),
        ("pine", "no pictures"),
        ("earlier", "results"),
    ]:
        assert any(name in note and reason in note for note in result.notes), name


def test_copies_and_cuttings_of_one_photograph_share_a_fold(quick, pictures):
    def folds(**options):
        table = quick(no_map=True, folds=12, **options).validation
        return table.set_index("id")["fold"]

    by_name = folds(name_pattern=r"^(\d+)_")
    assert by_name.groupby(by_name.index.str[-7]).nunique().tolist() == [1] * 4
    rows = [f"{name};{name[-7]}" for name in by_name.index]
    (pictures / "pictures.csv").write_text("\n".join(["File;Photo", *rows]))
    assert folds(group="photo").equals(by_name)
    save(
        pictures / "oak" / "copy.bmp",
        np.rot90(np.asarray(Image.open(pictures / "oak" / "1_x.png"))),
    )
    alone = folds()
    assert alone["oak/copy.bmp"] == alone["oak/1_x.png"]
    assert alone.nunique() == 12
    with pytest.raises(StandwiseError, match=r"one photo for oak/copy\.bmp"):
        folds(group="photo")


def test_classes_that_mean_nothing_score_at_chance(quick, tmp_path):
    """Each picture has a colour of its own, which a split between its chips would give away."""
    random = np.random.default_rng(0)
    for number in range(60):
        values = random.normal(random.uniform(60, 200, 3), 5, (32, 32, 3)).astype(np.uint8)
        save(tmp_path / "noise" / "ab"[number % 2] / f"{number}.png", values)
    result = quick(folder=tmp_path / "noise", model="rf:trees=20", no_map=True)
    assert result.metrics["per_sample"]["overall_accuracy"] < 0.68


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chip": 64}, "smaller than the chip of 64 pixels: bamboo/0_x.png"),
        ({"stride": 17}, "must not exceed"),
        ({"overlap": 1}, "--overlap"),
        ({"group": "site"}, "SITE/CLASS"),
        ({"name_pattern": "("}, "not valid"),
        ({"name_pattern": "x"}, "none is left to test on"),
    ],
)
def test_mistakes_are_explained(quick, tmp_path, options, message):
    with pytest.raises(StandwiseError, match=message):
        quick(**options)
    assert not (tmp_path / "out").exists()


def test_repeats_give_a_spread_for_each_chip(quick, tmp_path):
    quick(repeats=2, stride=8)
    assert read_map(tmp_path / "out" / "probabilities.tif").shape == (6, 8, 12)


def test_too_few_pictures_are_refused(quick, tmp_path):
    root = write_pictures(tmp_path / "few", count=2)
    shutil.rmtree(root / "soil")
    with pytest.raises(StandwiseError, match="4 pictures are too few"):
        quick(folder=root)


def test_one_class_is_refused_and_the_empty_ones_named(quick, pictures):
    shutil.rmtree(pictures / "soil")
    for path in (pictures / "oak").iterdir():
        path.unlink()
    with pytest.raises(StandwiseError, match=r"only bamboo.*no pictures: oak"):
        quick()


@pytest.mark.parametrize(("kind", "size_m"), [("cover", 320), ("species", 120)])
def test_the_demos_agree_with_their_truth(quick, tmp_path, monkeypatch, kind, size_m):
    monkeypatch.setattr("standwise.jobs.demo.CLASS_SIZE_M", size_m)
    monkeypatch.setattr("standwise.jobs.demo.CROWNS_A_SPECIES", 5)
    assert float(standwise.demo(kind, output=tmp_path / "demo").summary[-1][-5:-1]) > 0.7


@pytest.mark.parametrize(
    ("pattern", "options", "expected_count"),
    [
        ("DJI_{photo:04}_{cut}", {}, 6),
        ("{name}-{photo}_r{cut}_c0", {}, 6),
        ("{photo} ({cut})", {"group": "picture"}, 36),
        ("IMG_{photo}{cut}", {}, 36),
        ("{name}_{photo}{cut}", {}, 36),
    ],
)
def test_name_prefix_groups_pictures_by_default(quick, tmp_path, pattern, options, expected_count):
    cuts = [(name, photo, cut) for name in LOOKS for photo in range(6) for cut in range(2)]
    for seed, (name, photo, cut) in enumerate(cuts):
        stem = pattern.format(name=name, photo=photo, cut=cut)
        save(tmp_path / "cuts" / name / f"{stem}.png", paint(name, 16, 16, seed))
    result = quick(folder=tmp_path / "cuts", no_map=True, **options)
    assert result.metrics["groups"] == expected_count


def test_photo_column_groups_pictures_by_default(quick, tmp_path):
    root = write_pictures(tmp_path / "listed", count=6)
    rows = [f"{name}/{index}_x.png,{name}{index // 2}" for name in LOOKS for index in range(6)]
    (root / "pictures.csv").write_text("\n".join(["file,photo", *rows]))
    table = quick(folder=root, no_map=True).validation
    assert table.groupby(np.arange(18) // 2)["fold"].nunique().max() == 1
    (root / "pictures.csv").write_text("file,photo\nmissing.png,1")
    assert quick(folder=root, no_map=True).metrics["n"] == 18
