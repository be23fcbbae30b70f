"""The colours of imagery in reports."""

import numpy as np

from standwise.report.photos import stretch

BRIGHTNESS = np.linspace(0, 1, 2500, dtype=np.float32).reshape(50, 50)


def test_stretch_keeps_grey_neutral_beside_blue_shadows():
    shadow, sunlit = np.array([[30, 50, 75], [235, 235, 230]])[..., None, None]
    image = shadow + (sunlit - shadow) * BRIGHTNESS
    image[:, 25, 25] = 140
    red, green, blue, _ = stretch([image])[0][25, 25]
    assert red == green == blue


def test_stretch_removes_haze_that_exceeds_contrast():
    image = np.array([20, 40, 70])[:, None, None] + 30 * BRIGHTNESS
    assert np.ptp(stretch([image])[0][25, 25, :3]) <= 1
