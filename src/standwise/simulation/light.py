"""The same image under other illumination, atmosphere or processing."""

from collections.abc import Sequence

import numpy as np

from standwise.arrays import Integers


def change_light(
    image: Integers,
    gain: float | Sequence[float] = 1,
    haze: float | Sequence[float] = 0,
    gamma: float = 1,
) -> Integers:
    """Return `gain` x `image` + `haze`, rounded and clipped to the range of `image`'s dtype.

    `gain` and `haze` are one value or one for each band, and `haze` is in stored units. `gamma` is
    applied first, and leaves each band's maximum unchanged. Zero stays free to mean nodata.
    """
    values = image.astype(np.float64)
    if gamma != 1:
        maximum = values.max(axis=(1, 2), keepdims=True)
        values = maximum * (values / maximum) ** gamma
    values = values * np.reshape(gain, (-1, 1, 1)) + np.reshape(haze, (-1, 1, 1))
    return np.asarray(np.clip(np.rint(values), 1, np.iinfo(image.dtype).max), image.dtype)
