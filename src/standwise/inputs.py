"""What the Python functions accept in place of files."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

FilePath = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class Image:
    """An array of (bands, rows, columns) or (rows, columns), with its place on the ground.

    `transform` is an Affine, as rasterio gives. Without one, x is the column and y the row.
    """

    values: Any
    transform: Any = None
    crs: Any = None
    nodata: float | None = None


if TYPE_CHECKING:
    from pandas import DataFrame

    from standwise.arrays import Array

    SourceInput = FilePath | Sequence[FilePath] | Image | Array
    TableInput = FilePath | DataFrame
else:  # the command line reads these names, and must start without NumPy or pandas
    SourceInput = TableInput = Any
