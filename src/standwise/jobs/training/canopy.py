"""Whether labels are trees, and if so, the condition that separates canopy from ground."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from standwise.arrays import Array, Floats, Integers
from standwise.errors import listed
from standwise.io.grid import Grid
from standwise.io.rasters.bands import Band, find_band
from standwise.jobs.training.label_vocabulary import is_cover_name, is_tree_attribute, is_tree_name
from standwise.jobs.training.labelled import Labelled
from standwise.learners.tuning import draw_rows
from standwise.pipeline.conditions import CANOPY_HEIGHT_M, Condition
from standwise.pipeline.features.channels import Channel, find_channel
from standwise.pipeline.features.spectral import Spectral
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.heights import find_canopy_band
from standwise.pipeline.samples import Samples, sample_pixels
from standwise.pipeline.survey import Survey

MAX_CROWN_M2 = 700  # a crown 30 m wide
# Without names to go by, crowns are many, small, round or square, and of many sizes.
MIN_UNNAMED_COUNT, MAX_UNNAMED_M2, MAX_ASPECT_RATIO, MIN_AREA_VARIATION = 50, 200, 2.5, 0.2
MAX_SAMPLED_LABELS, MAX_SAMPLED_PIXELS = 300, 50
MIN_CLASS_LABELS = 3  # a smaller class could be one misplaced label, and sets no threshold
MIN_TREE_HEIGHT_M = 0.5
MIN_FOLIAGE_NDVI = 0.15  # low, because digital numbers give less than reflectance does
NDVI_MARGIN_SDS = 3
MIN_RETAINED_FRACTION = 2 / 3  # of each class's pixels
MIN_UNNAMED_NDVI_RATIO = 0.8  # between the least and the most green class


@dataclass(frozen=True)
class Canopy:
    """For tree labels: the condition for canopy, or the reason why the scene provides none."""

    condition: Condition | None = None
    failure: str = ""


class _LabelValues(NamedTuple):
    """One channel's values under a sample of the labels."""

    values: Floats
    label_indices: Integers
    classes: Array  # for each value

    def list_classes(self) -> list[str]:
        """Return the classes with `MIN_CLASS_LABELS` labels, or all if there is none."""
        first_indices = np.unique(self.label_indices, return_index=True)[1]
        names, counts = np.unique(self.classes[first_indices], return_counts=True)
        return list(names[counts >= MIN_CLASS_LABELS]) or list(names)

    def compute_class_medians(self) -> dict[str, float]:
        return {
            name: float(np.median(self.values[self.classes == name]))
            for name in self.list_classes()
        }

    def reduce_to_maxima(self) -> _LabelValues:
        labels, starts = np.unique(self.label_indices, return_index=True)
        return _LabelValues(np.maximum.reduceat(self.values, starts), labels, self.classes[starts])


def find_canopy(labels: Labelled, survey: Survey, is_raster: bool) -> Canopy | None:
    """Return how to find canopy in the scene, or None if `labels` are land cover."""
    class_names, grid = set(labels.values), survey.scene.grid
    areas_m2 = shapely.area(labels.shapes) * grid.metres_per_unit**2
    if any(map(is_cover_name, class_names)) or (
        grid.has_scale and np.median(areas_m2) > MAX_CROWN_M2
    ):
        return None
    has_tree_names = _has_tree_names(labels)
    if is_raster and not has_tree_names:  # small patches are no evidence of crowns
        return None
    is_evident = has_tree_names or _has_crown_shapes(labels.shapes, grid)
    if canopy_band := find_canopy_band(survey):
        channel = find_channel(canopy_band[0], survey)
        tops = _sample_channel(channel, labels, survey).reduce_to_maxima().compute_class_medians()
        if tops:
            return _threshold_heights(channel, tops, is_evident)
    if ndvi_channel := _find_ndvi_channel(labels, survey):
        ndvi = _sample_channel(ndvi_channel, labels, survey)
        if len(ndvi.values):
            return _threshold_ndvi(ndvi_channel, ndvi, is_evident)
    failure = f"{survey.scene.name} has neither canopy heights nor a near-infrared band"
    return Canopy(failure=failure) if is_evident else None


def _has_tree_names(labels: Labelled) -> bool:
    class_names = set(labels.values)
    if sum(map(is_tree_name, class_names)) > len(class_names) / 2:
        return True
    return any(map(is_tree_attribute, [labels.source, *labels.column_names]))


def _has_crown_shapes(shapes: Array, grid: Grid) -> bool:
    areas_m2 = shapely.area(shapes) * grid.metres_per_unit**2
    if not grid.has_scale or len(shapes) < MIN_UNNAMED_COUNT or not areas_m2.all():
        return False
    bounds = shapely.bounds(shapes)
    sides = np.sort(bounds[:, 2:] - bounds[:, :2], axis=1)
    is_crown = (areas_m2 <= MAX_UNNAMED_M2) & (sides[:, 1] <= MAX_ASPECT_RATIO * sides[:, 0])
    return bool(is_crown.mean() >= 0.9 and areas_m2.std() >= MIN_AREA_VARIATION * areas_m2.mean())


def _threshold_heights(
    channel: Channel, class_tops_m: dict[str, float], is_evident: bool
) -> Canopy | None:
    """Use `CANOPY_HEIGHT_M`, or half the height of the shortest class if that is lower."""
    tree_tops_m = {name: top for name, top in class_tops_m.items() if top >= MIN_TREE_HEIGHT_M}
    # A class at ground level is land cover, unless it is a species that the heights missed.
    if not all(map(is_tree_name, class_tops_m.keys() - tree_tops_m.keys())):
        return None
    if not tree_tops_m:
        return Canopy(failure=f"{channel.name} is under {MIN_TREE_HEIGHT_M} m at most labels")
    shortest_m = min(tree_tops_m.values())
    if not is_evident and shortest_m < CANOPY_HEIGHT_M:
        return None
    threshold_m = min(CANOPY_HEIGHT_M, round(shortest_m / 2, 2))
    return Canopy(Condition(channel=channel, comparison=">", threshold=threshold_m))


def _threshold_ndvi(channel: Channel, ndvi: _LabelValues, is_evident: bool) -> Canopy | None:
    """Put the threshold just below the labelled foliage, whatever the scale of the bands."""
    medians = ndvi.compute_class_medians()
    lowest, highest = min(medians.values()), max(medians.values())
    if not is_evident and lowest < max(2 * MIN_FOLIAGE_NDVI, MIN_UNNAMED_NDVI_RATIO * highest):
        return None
    deviations = [ndvi.values[ndvi.classes == name] - median for name, median in medians.items()]
    # The quartile is robust to the ground in the corners of crown boxes.
    sd = -np.quantile(np.concatenate(deviations), 0.25) / 0.6745
    # NDVI can be constant within a class, and the comparison must still hold for it.
    threshold = round(max(lowest - max(NDVI_MARGIN_SDS * sd, 0.02), highest / 2), 3)
    leafless = [
        name
        for name, median in medians.items()
        if median < MIN_FOLIAGE_NDVI
        or np.mean(ndvi.values[ndvi.classes == name] > threshold) < MIN_RETAINED_FRACTION
    ]
    if leafless:
        return Canopy(failure=f"near infrared cannot tell {listed(leafless)} from bare ground")
    return Canopy(Condition(channel=channel, comparison=">", threshold=threshold))


def _find_ndvi_channel(labels: Labelled, survey: Survey) -> Channel | None:
    """Return NDVI from the first source with red and near infrared, named or evident."""
    for source in survey.scene.sources:
        prefix = f"{source.bands[0].layer}." if source.bands[0].layer else ""
        red, nir = (find_band(source.bands, prefix + role) for role in ("red", "nir"))
        is_unnamed = all(band.is_numbered and not band.wavelength_nm for band in source.bands)
        if is_unnamed and len(source.bands) > 3:
            red, nir = _find_red_edge(list(source.bands), labels, survey)
        if red and nir:
            bands = {"nir": nir.label, "red": red.label}
            return Channel(name="ndvi", formula="(nir - red) / (nir + red)", bands=bands)
    return None


def _find_red_edge(
    bands: list[Band], labels: Labelled, survey: Survey
) -> tuple[Band | None, Band | None]:
    """Return the bands at the foot and the top of the steepest rise in the labels' spectrum."""
    bands = [band for band in bands if survey.has_data(band.label)]
    channels = [find_channel(band.label, survey) for band in bands]
    table = _sample_labels(channels, labels, survey)[0].table if channels else np.empty(0)
    if len(bands) < 2 or not len(table):
        return None, None
    spectrum = np.median(table, axis=0)
    rises = np.diff(spectrum)
    # Beyond the brightest band lie the water absorption bands, which have steep sides too.
    foot = top = int(rises[: max(1, spectrum.argmax())].argmax())
    min_rise = rises[foot] / 10
    while foot > 0 and rises[foot - 1] > min_rise:
        foot -= 1
    while top < len(rises) and rises[top] > min_rise:
        top += 1
    is_foliage = spectrum[top] >= 2 * spectrum[foot] > 0
    return (bands[foot], bands[top]) if is_foliage else (None, None)


def _sample_channel(channel: Channel, labels: Labelled, survey: Survey) -> _LabelValues:
    samples, classes = _sample_labels([channel], labels, survey)
    return _LabelValues(samples.table[:, 0], samples.owners, classes[samples.owners])


def _sample_labels(
    channels: list[Channel], labels: Labelled, survey: Survey
) -> tuple[Samples, Array]:
    """Return the pixels of some labels of every class, and those labels' classes."""
    # The seed is fixed, so that the mapped area does not depend on --seed.
    rows = draw_rows(labels.values, MAX_SAMPLED_LABELS, np.random.default_rng(0))
    stack = Stack(features=[Spectral(channel=channel) for channel in channels])
    samples = sample_pixels(survey.scene, stack, labels.shapes[rows], MAX_SAMPLED_PIXELS, seed=0)
    return samples, labels.values[rows]
