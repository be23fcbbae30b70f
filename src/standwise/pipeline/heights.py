"""Which band of a scene holds canopy heights."""

from standwise.errors import StandwiseError
from standwise.io.rasters.bands import HEIGHT_NAMES, Band, describe_bands, is_height_name
from standwise.io.rasters.length_units import is_foot
from standwise.io.scenes.scene import Scene
from standwise.io.scenes.source import Source
from standwise.limits import TALLEST_TREE_M
from standwise.methods.crowns import CrownRules
from standwise.pipeline.survey import Survey

MIN_UNNAMED_HEIGHT_M = 10
# Few forests are this many metres tall, and most are this many feet tall.
MAX_LIKELY_HEIGHT_M = 50


def height_band(scene: Scene) -> Band | None:
    """The first whose name leaves no doubt, as `chm` does and `height_sd` does not."""
    return next(
        (band for band in scene.bands if band.label.rpartition(".")[2] in HEIGHT_NAMES), None
    )


def is_height_model(source: Source, survey: Survey) -> bool:
    """One band that is named as heights, or holds fractional values in the range of trees."""
    if len(source.bands) > 1:
        return False
    label = source.bands[0].label
    if _is_named_as_heights(source):
        return True
    is_in_range = CrownRules.min_height < survey.bright_value(label) <= TALLEST_TREE_M
    return is_in_range and bool((survey.values(label) % 1).any())


def find_canopy_band(survey: Survey) -> tuple[str, bool] | None:
    """Return the label of the canopy heights, and whether a band or file name says so.

    Surface elevations are too high to be taken for them, and leaf area indices too low.
    """
    named_band = height_band(survey.scene)
    candidates = [(named_band.label, True)] if named_band else []
    candidates += [
        (source.bands[0].label, _is_named_as_heights(source))
        for source in survey.scene.sources
        if is_height_model(source, survey)
    ]
    for label, is_named in candidates:
        min_height_m = 0 if is_named else MIN_UNNAMED_HEIGHT_M
        if min_height_m <= survey.bright_value(label) <= TALLEST_TREE_M:
            return label, is_named
    return None


def _is_named_as_heights(source: Source) -> bool:
    return is_height_name(f"{source.bands[0].label} {source.files[0].name}")


def check_height_unit(label: str, survey: Survey) -> None:
    """Stop if a band's heights are probably in feet, which its file does not declare."""
    source = next(
        each for each in survey.scene.sources if any(b.label == label for b in each.bands)
    )
    if not source.rasters or any((file := source.rasters[0]).length_units):
        return
    if not (file.crs and is_foot(file.crs.axis_info[0].unit_conversion_factor)):
        return
    if (height := survey.bright_value(label)) > MAX_LIKELY_HEIGHT_M:
        raise StandwiseError(
            f"The heights in {source.name} reach {height:.3g} and its CRS is in feet, but it "
            f"declares no unit for them. Declare ft or m, as with gdal_edit -units ft {file.name}."
        )
    source.findings.add("assumed metres", [label], True)


def height_label(survey: Survey) -> str:
    """The band to take when heights are needed, even if its name only hints at them."""
    bands = survey.scene.bands
    labels = (
        [band.label for band in bands if is_height_name(band.label) and band.class_code is None]
        or [
            source.bands[0].label
            for source in survey.scene.sources
            if is_height_model(source, survey)
        ]
        or [band.label for band in bands]
    )
    if len(labels) > 1:
        raise StandwiseError(
            f"Crowns need one band of canopy heights, and the image has {describe_bands(bands)}. "
            "Add --layer chm=PATH, or name the band, as in crowns:band=chm."
        )
    return labels[0]
