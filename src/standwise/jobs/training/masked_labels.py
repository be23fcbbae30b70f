"""Which labels outside --mask still train.

A mask may outline an area, beyond which the imagery is as good, or cut out clouds. A label is
dropped where a mask explicitly rejects its pixels.
"""

from typing import Any

import numpy as np

from standwise.errors import counted
from standwise.io.grid import Window
from standwise.io.names import name_key
from standwise.io.scenes.masks import Mask, centres_inside, read_rejected
from standwise.jobs.training.labelled import MIN_LABELS, Labelled
from standwise.parallel import in_parallel
from standwise.pipeline.samples import with_area
from standwise.pipeline.survey import Survey

MAX_REJECTED_FRACTION = 0.5
# A mask that cuts into a larger fraction of the plots traces canopy gaps, not clouds.
MAX_PARTLY_REJECTED_FRACTION = 0.25


def drop_masked_labels(labels: Labelled, survey: Survey, background: str | None = None) -> Labelled:
    """Return `labels` without those that `survey.mask` removes, and with notes on both kinds.

    Labels of the class `background` are expected outside a mask of the canopy, and are kept.
    """
    if (mask := survey.mask) is None:
        return labels
    shapes = survey.scene.grid.to_pixels(labels.shapes)
    fractions = in_parallel(
        lambda shape: _measure_fractions(mask, shape), shapes, "Checking the mask"
    )
    outside_fractions, rejected_fractions = np.transpose(list(fractions))
    is_dropped = rejected_fractions > MAX_REJECTED_FRACTION
    has_classes = labels.values.dtype == object
    is_partly_rejected = (rejected_fractions > 0) & ~is_dropped
    if not has_classes and is_partly_rejected.mean() <= MAX_PARTLY_REJECTED_FRACTION:
        # A few pixels of cloud are enough to dominate a plot's mean and texture.
        is_dropped |= is_partly_rejected
    if background:
        is_dropped &= [name_key(name) != name_key(background) for name in labels.values]
    if is_dropped.any() and (~is_dropped).sum() < max(MIN_LABELS, len(labels) / 2):
        labels = labels.noting(
            f"If --mask is a raster that only outlines a property, the {labels.noun}s beyond it "
            "train once the value there is declared as nodata, as with gdal_edit -a_nodata 0."
        )
    labels = labels.keeping(~is_dropped, "on pixels that --mask rejects, such as cloud")
    if outside_count := int(((outside_fractions > 0.5) & ~is_dropped).sum()):
        labels = labels.noting(
            f"The model also learns from {counted(outside_count, labels.noun)} outside the area "
            "that --mask outlines."
        )
    return labels


def _measure_fractions(mask: Mask, shape: Any) -> tuple[float, float]:
    """Return the fractions of a label's pixels that are outside `mask`, and that it rejects."""
    counts = np.zeros(3)
    # A polygon that contains no pixel centre is represented by the pixel that it lies in.
    for polygon in (with_area(shape), with_area(shape.representative_point())):
        for window in Window.covering(*polygon.bounds).split(1024):
            in_label = centres_inside(polygon, window)
            is_outside = in_label & ~mask.read(window)
            rejected_count = is_outside.any() and (is_outside & read_rejected(mask, window)).sum()
            counts += in_label.sum(), is_outside.sum(), rejected_count
        if counts[0]:
            break
    return counts[1] / counts[0], counts[2] / counts[0]
