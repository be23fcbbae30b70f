"""Limits far above real use. Input beyond one is refused before it takes memory or time."""

from standwise.errors import StandwiseError

MAX_BANDS = 2000
MAX_FEATURES = 20_000
MAX_CLASSES = 250  # a class map holds bytes
MAX_GREY_LEVELS = 256
TALLEST_TREE_M = 120.0

# Sides, in pixels.
MAX_GLCM_WINDOW = 501  # the kernel's sums stay exact up to here
MAX_AUTOCORRELATION_WINDOW = 2001
MAX_FOTO_WINDOW = 1000
MAX_ENCODER_WINDOW = 1024
MAX_POINT_SQUARE = 1000
MAX_CHIP = 1024
MAX_CELL_PIXELS = 5000
MAX_GRID_SIDE = 2**31 - 1

# Areas, in pixels.
MAX_LABEL_PIXELS = 25_000_000
MAX_CLASS_RASTER_PIXELS = 400_000_000
MAX_CLOUD_PIXELS = 10**11
MAX_RASTER_BLOCKS = 250_000_000  # even empty ones are in the index, which is then 3 GB

# A model file, unpacked. Parsed JSON takes up to 30 times its own size.
MAX_MODEL_BYTES = 4 * 10**9
MAX_MODEL_JSON_BYTES = 32 * 10**6
MAX_MODEL_ARRAYS = 50_000
MAX_MODEL_PACKING = 100  # times its size as a file, once it passes MAX_MODEL_JSON_BYTES


def check_limit(count: int, limit: int, holder: str, things: str, remedy: str = "") -> None:
    """
    >>> check_limit(3000, MAX_BANDS, "cube.tif has", "bands")
    Traceback (most recent call last):
    standwise.errors.StandwiseError: cube.tif has 3,000 bands, and the limit is 2,000.
    """
    if count > limit:
        message = f"{holder} {count:,} {things}, and the limit is {limit:,}. {remedy}"
        raise StandwiseError(message.strip())
