"""VRTs whose sources cover only part of them, or differ in type."""

import numpy as np
import pytest
from making import NORTH, UTM, WEST, noise, read_map, read_scene, write_raster

import standwise
from standwise import StandwiseError
from standwise.io.rasters.pixels import Pixels


def write_vrt(path, side, bands):
    """`bands` has a data type for each band, and its sources as (path, size, offset)."""
    xml = "".join(
        f'<VRTRasterBand dataType="{dtype}" band="{number}">'
        + "".join(
            f"<ComplexSource><SourceFilename>{source}</SourceFilename>"
            f'<SrcRect xOff="0" yOff="0" xSize="{size}" ySize="{size}"/>'
            f'<DstRect xOff="{offset}" yOff="{offset}" xSize="{size}" ySize="{size}"/>'
            "</ComplexSource>"
            for source, size, offset in sources
        )
        + "</VRTRasterBand>"
        for number, (dtype, sources) in enumerate(bands, 1)
    )
    path.write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}"><SRS>{UTM}</SRS>'
        f"<GeoTransform>{WEST},0.01,0,{NORTH},0,-0.01</GeoTransform>{xml}</VRTDataset>"
    )
    return path


def test_sparse_vrt_reads_only_near_its_sources(tmp_path, monkeypatch):
    tile = write_raster(tmp_path / "a.tif", noise(50, 50))
    sources = [(tile, 50, offset) for offset in (0, 20_000, 39_950)]
    path = write_vrt(tmp_path / "a.vrt", 40_000, [("Byte", sources)])
    sizes, read = [], Pixels.read

    def record_read(pixels, indexes, window):
        sizes.append(window.size)
        assert sum(sizes) < 2e6
        return read(pixels, indexes, window)

    monkeypatch.setattr(Pixels, "read", record_read)
    standwise.features(path, features="bands", cell="50px", output=tmp_path / "f.tif")
    means = read_map(tmp_path / "f.tif")
    assert means[np.isfinite(means)] == pytest.approx([noise(50, 50).mean()] * 3)


def test_gap_between_sources_is_nodata_and_zero_height_is_data(tmp_path):
    tile = write_raster(tmp_path / "a.tif", np.zeros((8, 8), np.float32))
    path = write_vrt(tmp_path / "a.vrt", 16, [("Float32", [(tile, 8, 0), (tile, 8, 8)])])
    expected = np.kron([[0, np.nan], [np.nan, 0]], np.ones((8, 8)))
    np.testing.assert_array_equal(read_scene(path)[0][0], expected)


def test_vrt_of_mixed_types_keeps_fractions_and_masks_codes(tmp_path):
    counts, heights = noise(8, 8), noise(8, 8, dtype=np.float32) / 7
    heights[2, 2] = -9999
    bands = [
        (dtype, [(write_raster(tmp_path / f"{dtype}.tif", values), 8, 0)])
        for dtype, values in (("Byte", counts), ("Float32", heights))
    ]
    image, _ = read_scene(write_vrt(tmp_path / "a.vrt", 8, bands))
    np.testing.assert_array_equal(image, [counts, np.where(heights < 0, np.nan, heights)])


def test_vast_vrt_without_sources_is_refused(tmp_path):
    with pytest.raises(StandwiseError, match="lists no source"):
        read_scene(write_vrt(tmp_path / "a.vrt", 10**9, [("UInt16", [])]))
