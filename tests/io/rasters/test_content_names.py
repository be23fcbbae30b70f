"""Names of layers, bands and files as evidence of their values."""

import pytest

from standwise.io.rasters.bands import is_height_name
from standwise.io.rasters.content_names import infer_content


def test_is_height_name_matches_whole_words():
    assert all(map(is_height_name, ["CHM2020.tif", "siteChmFilled", "a_nDSM.tif", "treeheight"]))
    assert not any(map(is_height_name, ["catchment_dem.tif", "Richmond.tif", "landsmap.tif"]))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["soil_depth"], "quantity"),
        (["age_class"], "classes"),
        (["v", "LandCover2020.tif"], "classes"),
        (["elevation", "soil_survey.tif"], "length"),
        (["image", "village.tif"], None),
    ],
)
def test_infer_content_uses_last_known_word_of_first_name(names, expected):
    assert infer_content(*names) == expected
