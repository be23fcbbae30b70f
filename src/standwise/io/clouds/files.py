"""One LAS, LAZ or COPC file: what its header says, and its points part by part."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from struct import error as StructError
from typing import Any, NamedTuple

import laspy
import lazrs  # type: ignore[import-untyped]
import numpy as np
from laspy import DecompressionSelection as Fields
from pyproj import CRS

from standwise.arrays import Array
from standwise.errors import StandwiseError
from standwise.io.clouds.georeference import is_same_unit, read_georeference
from standwise.io.clouds.layout import has_complete_records
from standwise.io.grid import Bounds
from standwise.io.projections import parse_crs, project

PART_POINTS = 500_000  # a multiple of the usual LAZ chunk
FIELDS_READ = Fields.XY_RETURNS_CHANNEL | Fields.Z | Fields.CLASSIFICATION | Fields.FLAGS


class Part(NamedTuple):
    """Points that are decoded together."""

    start: int  # a point's number or, with `chunks`, a position in the file
    length: int
    chunks: tuple[tuple[int, int], ...] = ()  # the points and bytes in each


class CloudFile:
    """`assumed` is the CRS, and `assumed_z_m` the vertical unit, for a file that states none."""

    def __init__(self, path: Path, assumed: CRS | None, assumed_z_m: float | None = None) -> None:
        self.path, self.name = path.absolute(), path.name
        if not has_complete_records(self.path):
            raise self._damaged()
        with self._reader() as reader:
            header = reader.header
        self.count = int(header.point_count)
        self.scales, self.offsets = np.array(header.scales), np.array(header.offsets)
        self.extent = np.array([header.mins[:2], header.maxs[:2]])
        self.has_long_classes = header.point_format.id >= 6
        if self.count and not (np.isfinite([*self.extent.flat, *self.scales, *self.offsets]).all()):
            raise self._damaged()
        self._read_units(header, assumed, assumed_z_m)

    @cached_property
    def parts(self) -> list[Part]:
        with self._reader() as reader:
            header = reader.header
            settings = header.are_points_compressed and lazrs.LazVlr(_laz_settings(header))
            if not (settings and settings.uses_variable_size_chunks()):
                starts = range(0, self.count, PART_POINTS)
                return [Part(start, min(PART_POINTS, self.count - start)) for start in starts]
            # Among chunks of several sizes, as in COPC, lazrs seeks to the wrong point.
            with self.path.open("rb") as stream:
                stream.seek(header.offset_to_point_data)
                table = lazrs.read_chunk_table(stream, settings)
                parts = [Part(stream.tell(), 0)]
        for points, size in table:
            start, length, chunks = parts[-1]
            if length >= PART_POINTS:
                parts.append(Part(start + sum(used for _, used in chunks), 0))
                start, length, chunks = parts[-1]
            parts[-1] = Part(start, length + points, (*chunks, (points, size)))
        if sum(part.length for part in parts) != self.count:
            raise self._damaged()
        return [part for part in parts if part.length]

    def _damaged(self) -> StandwiseError:
        return StandwiseError(
            f"{self.name} is cut short or damaged, or is not a LAS or LAZ file. "
            "Copy or download it again."
        )

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        try:
            with laspy.open(
                self.path, laz_backend=laspy.LazBackend.Lazrs, decompression_selection=FIELDS_READ
            ) as reader:
                yield reader
        except (laspy.LaspyException, lazrs.LazrsError, ValueError, StructError) as error:
            raise self._damaged() from error

    def _read_units(self, header: Any, assumed: CRS | None, assumed_z_m: float | None) -> None:
        declared = read_georeference(header)
        crs = declared.crs or assumed
        self.crs = parse_crs(crs.to_wkt()) if crs else None
        in_degrees = self.crs is not None and self.crs.is_geographic
        crs_unit = crs.axis_info[0].unit_conversion_factor if crs and not in_degrees else None
        self.metres_per_unit = (None if in_degrees else declared.metres_per_xy) or crs_unit or 1.0
        # A file may name a metric CRS and hold feet.
        if crs_unit and not is_same_unit(self.metres_per_unit, crs_unit):
            for values in (self.scales[:2], self.offsets[:2], self.extent):
                values *= self.metres_per_unit / crs_unit

        z_unit = declared.metres_per_z or assumed_z_m
        if z_unit and assumed_z_m and not is_same_unit(z_unit, assumed_z_m):
            raise StandwiseError(
                f"{self.name} states a vertical unit of {z_unit:.4g} m, but --crs gives one of "
                f"{assumed_z_m:.4g} m. Omit the vertical CRS from --crs, or correct the header."
            )
        self.states_z_unit = z_unit is not None
        self.metres_per_z = z_unit or self.metres_per_unit

    def bounds(self, crs: CRS | None) -> Bounds:
        x, y = np.meshgrid(*np.linspace(self.extent[0], self.extent[1], 9).T)
        x, y = project(x, y, self.crs, crs)
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def read(self, part: Part) -> Array:
        """A part's raw records."""
        with self._reader() as reader:
            if part.chunks:
                records = self._decompress(part, reader.header)
            else:
                if part.start:
                    reader.seek(part.start)
                records = reader.read_points(part.length).array
        if len(records) < part.length:
            raise self._damaged()
        return records

    def _decompress(self, part: Part, header: Any) -> Array:
        with self.path.open("rb") as stream:
            stream.seek(part.start)
            compressed = stream.read(sum(size for _, size in part.chunks))
        records = np.zeros(part.length * header.point_format.size, np.uint8)
        lazrs.decompress_points_with_chunk_table(
            compressed, _laz_settings(header), records, list(part.chunks), FIELDS_READ.to_lazrs()
        )
        return np.asarray(records.view(header.point_format.dtype()))


def _laz_settings(header: Any) -> bytes:
    return bytes(header.vlrs[header.vlrs.index("LasZipVlr")].record_data)
