"""The columns that locate a sheet's rows, found by their names or else by their values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np
import shapely
from pyproj import CRS
from pyproj.crs import ProjectedCRS

from standwise.arrays import Array, Floats
from standwise.errors import Problems, StandwiseError, listed
from standwise.io.grid import transformed
from standwise.io.labels.declared_crs import check_declared_crs, read_declared_crs
from standwise.io.labels.degrees import Axis, parse_degrees
from standwise.io.labels.geometry_text import list_geometry_columns, read_geometry_column
from standwise.io.labels.vectors import Places, drop_unlocated
from standwise.io.projections import LONGITUDE_LATITUDE, is_earthly, project_shapes
from standwise.io.tables.table import Table

if TYPE_CHECKING:
    from standwise.io.scenes.scene import Scene

X_NAMES = (
    *("x", "easting", "east", "utm_x", "utm_e", "utm_easting"),
    *("point_x", "x_coord", "easting_m", "x_m"),
)
Y_NAMES = (
    *("y", "northing", "north", "utm_y", "utm_n", "utm_northing"),
    *("point_y", "y_coord", "northing_m", "y_m"),
)
LONGITUDE_NAMES = ("lon", "longitude", "long", "lng", "decimal_longitude", "lon_dd")
LATITUDE_NAMES = ("lat", "latitude", "decimal_latitude", "lat_dd")
# Below this magnitude, map coordinates cannot be told from measurements by their values.
MIN_SEARCHED_COORDINATE = 10_000
# Map coordinates and degrees that are further apart than this are different positions.
MAX_DISAGREEMENT_M = 30
# Such columns locate a point on a plot's edge, which must not be taken for its centre.
_EDGE_WORDS = re.compile(
    r"corner|esquina|ecke|left|right|start|(\b|[xy])(min|max|[ns][ew]|[ul][lr]|top|bottom|end)\b"
)


@dataclass(frozen=True, eq=False)
class Reading:
    """One interpretation of a sheet's columns as geometries."""

    columns: tuple[str, ...]
    places: Places  # as written in the sheet
    shapes: Array  # in the scene's map coordinates
    hit_count: int  # of rows on the scene
    crs: CRS | None  # that the first row was read in


def find_named_pairs(table: Table) -> list[tuple[str, str]]:
    pairs = [
        (table.find(*x_names), table.find(*y_names))
        for x_names, y_names in ((X_NAMES, Y_NAMES), (LONGITUDE_NAMES, LATITUDE_NAMES))
    ]
    return [(x, y) for x, y in pairs if x and y]


@dataclass(frozen=True)
class SheetLocator:
    table: Table
    scene: Scene
    crs: CRS | None  # from --crs

    def locate(
        self, xy: Sequence[str] | None, prefers_outlines: bool, problems: Problems
    ) -> tuple[Reading, list[str]]:
        """Return the best reading, which may have no row on the scene, and notes on it."""
        table = self.table
        if xy:
            table.require([[name] for name in xy])
        pairs = [(table.column(xy[0]), table.column(xy[1]))] if xy else find_named_pairs(table)
        named = [self._read_pair(*pair, problems) for pair in pairs]
        best = max(named, key=lambda reading: reading.hit_count, default=None)
        is_located = best is not None and (best.hit_count > 0 or bool(xy))
        geometries = [
            self._project((column,), read_geometry_column(table, column))
            for column in ([] if xy else list_geometry_columns(table))
        ]
        outlines = [
            each
            for each in geometries
            if each.hit_count and (shapely.get_dimensions(each.shapes) == 2).any()
        ]
        if outlines and prefers_outlines:
            candidates = outlines
        elif best and is_located:
            self._check_crs(best)
            return best, self._describe(best, is_named=True)
        else:
            points = [each for each in geometries if each.hit_count and each not in outlines]
            excluded_columns = {column for pair in pairs for column in pair}
            candidates = [*self._search_pairs(excluded_columns), *points] or outlines
        if candidates:
            self._check_agreement(candidates)
            self._check_crs(candidates[0])
            return candidates[0], self._describe(candidates[0], is_named=False)
        if misses := [*named, *geometries]:
            return misses[0], []
        raise StandwiseError(
            f"{table.name} has no coordinates (x and y, lon and lat, WKT, or two other columns "
            f"that put its rows on {self.scene.name}). Name two of its columns with --xy: "
            f"{listed(table.frame.columns, 30)}."
        )

    def _read_pair(self, x_column: str, y_column: str, problems: Problems) -> Reading:
        table = self.table
        x = self._read_axis(x_column, "longitude", problems)
        y = self._read_axis(y_column, "latitude", problems)
        is_degrees = x_column == table.find(*LONGITUDE_NAMES) and not (np.abs(x) > 360).any()

        def read(x: Floats) -> Reading:
            points = drop_unlocated(shapely.points(x, y))
            places = Places(table, points, self._geographic_crs if is_degrees else None)
            return self._project((x_column, y_column), places, is_degrees)

        if (reading := read(x)).hit_count:
            return reading
        eastern = read(self._read_axis(x_column, "longitude", Problems(), o_sign=1))
        return eastern if eastern.hit_count else reading

    def _read_axis(self, column: str, axis: Axis, problems: Problems, o_sign: int = -1) -> Floats:
        """Return a column of numbers or angles, with NaN where a cell is neither."""
        table = self.table
        values, unreadable = table.parse_numbers(column)
        if not unreadable:
            return values
        if not is_earthly(self.scene.grid.crs) or (np.abs(values) > 360).any():
            with problems.checking():
                table.numbers(column)
            return values
        angles = {text: parse_degrees(text, axis, o_sign) for text in set(unreadable.values())}
        rows = table.frame.index.get_indexer(list(unreadable))
        values[rows] = np.array([angles[text] for text in unreadable.values()], float)
        if errors := [f"row {n}: {text}" for n, text in unreadable.items() if angles[text] is None]:
            problems.add(
                f"{table.name}: column '{column}' has cells that cannot be read as numbers or as a "
                f"{axis}: {listed(errors, 12, '; ')}. Write them like 1234, 1.2340 or "
                f"12°34'56\"{'N' if axis == 'latitude' else 'E'}, or leave them empty."
            )
        return values

    @property
    def _geographic_crs(self) -> CRS:
        return self.crs if self.crs and self.crs.is_geographic else LONGITUDE_LATITUDE

    def _project(
        self, columns: tuple[str, ...], places: Places, is_degrees: bool = False
    ) -> Reading:
        """Return the reading in the first CRS that puts a row on the scene, or else in the last."""
        if places.crs and not is_degrees:
            candidates: Iterator[Sequence[CRS | None]] = iter([[places.crs]])
        else:
            candidates = self._list_row_crs(columns, places.shapes, is_degrees)
        for row_crs in candidates:
            shapes = np.full(len(places.shapes), None)
            identities = np.broadcast_to(list(map(id, row_crs)), len(shapes))
            for identity, crs in {id(each): each for each in row_crs}.items():
                rows = identities == identity
                shapes[rows] = self.scene.project_shapes(places.shapes[rows], crs)
            shapes = drop_unlocated(shapes)
            if hit_count := int(self.scene.meets(shapes).sum()):
                break
        return Reading(columns, places, shapes, hit_count, row_crs[0])

    def _list_row_crs(
        self, columns: Sequence[str], shapes: Array, is_degrees: bool
    ) -> Iterator[Sequence[CRS | None]]:
        """Yield the CRSs to try in order: one for all rows, or one for each row."""
        declared = read_declared_crs(self.table, columns)
        if not is_degrees:
            if self.crs is None and declared:
                systems = {id(each): each for each in declared}
                map_crs = {key: self._get_map_crs(each) for key, each in systems.items()}
                yield [map_crs[id(each)] for each in declared]
            yield [self.crs or self.scene.image_crs]
            if not is_earthly(self.scene.grid.crs) or (np.abs(shapely.bounds(shapes)) > 360).any():
                return
        default = self._geographic_crs
        if default is self.crs or not declared:
            yield [default]
        else:
            yield [each if each and each.is_geographic else default for each in declared]

    def _get_map_crs(self, declared: CRS | None) -> CRS | None:
        """Return the CRS of map coordinates in a row that declares a CRS, or only a datum."""
        image_crs = self.scene.image_crs
        if declared and declared.is_projected:
            return declared
        # Beside latitude and longitude, the datum may be theirs alone.
        if declared and image_crs and image_crs.utm_zone and not self.table.find(*LATITUDE_NAMES):
            name = f"{declared.name} / UTM zone {image_crs.utm_zone}"
            return ProjectedCRS(image_crs.coordinate_operation, name, geodetic_crs=declared)
        return image_crs

    def _search_pairs(self, excluded_columns: set[str]) -> list[Reading]:
        """Return the pairs of columns whose values put the rows on the scene."""
        table, scene = self.table, self.scene
        if scene.grid.is_picture:
            return []
        columns = [
            column
            for column in table.frame.columns
            if column not in excluded_columns and not _EDGE_WORDS.search(_split_words(column))
        ]
        axes: tuple[Axis, Axis] = "longitude", "latitude"
        values = [{c: self._read_axis(c, axis, Problems()) for c in columns} for axis in axes]
        outline = transformed(scene.footprint, scene.grid.transform)
        systems = [self.crs or scene.image_crs]
        systems += [self._geographic_crs] * is_earthly(scene.grid.crs)
        pairs: dict[tuple[str, str], None] = {}
        for crs in systems:
            bounds = np.reshape(project_shapes(outline, scene.grid.crs, crs).bounds, (2, 2)).T
            is_geographic = bool(crs and crs.is_geographic)
            if is_geographic or np.abs(bounds).min() >= MIN_SEARCHED_COORDINATE:
                x_columns, y_columns = (
                    [c for c in columns if _is_in_range(by_column[c], low, high, is_geographic)]
                    for by_column, (low, high) in zip(values, bounds, strict=True)
                )
                pairs |= {(x, y): None for x, y in product(x_columns, y_columns) if x != y}
        readings = [self._read_pair(*pair, Problems()) for pair in pairs]
        return [self._read_checked(each) for each in readings if _is_convincing(each)]

    def _read_checked(self, reading: Reading) -> Reading:
        with Problems() as problems:
            return self._read_pair(reading.columns[0], reading.columns[1], problems)

    def _check_agreement(self, readings: Sequence[Reading]) -> None:
        """Stop if the readings are different positions, and not one position written twice."""
        for first, second in combinations(readings, 2):
            distances = shapely.hausdorff_distance(first.shapes, second.shapes)
            distances = distances[np.isfinite(distances)] * self.scene.grid.metres_per_unit
            tolerance_m = 0.1 if first.crs == second.crs else MAX_DISAGREEMENT_M
            if not len(distances) or np.median(distances) > tolerance_m:
                choices = listed((",".join(each.columns) for each in readings), 6, "; ")
                raise StandwiseError(
                    f"{self.table.name} has several sets of coordinates that lie on "
                    f"{self.scene.name}: {choices}. Name two columns with --xy, or keep only one "
                    "column of geometries."
                )

    def _check_crs(self, reading: Reading) -> None:
        """Stop if the CRS of `reading` was assumed, though the sheet declares an unknown one."""
        is_from_option = self.crs is not None and reading.crs is self.crs
        has_own_crs = len(reading.columns) == 1 and reading.places.crs is not None
        if is_earthly(self.scene.grid.crs) and not is_from_option and not has_own_crs:
            check_declared_crs(self.table)

    def _describe(self, reading: Reading, is_named: bool) -> list[str]:
        expected_crs = reading.places.crs or self.crs or self.scene.image_crs
        if is_named and (reading.crs is expected_crs or reading.crs == expected_crs):
            return []
        crs_text = f", in {reading.crs.name}" if reading.crs else ""
        columns = " and ".join(reading.columns)
        return [f"The rows of {self.table.name} are located by {columns}{crs_text}."]


def _is_in_range(values: Floats, low: float, high: float, is_geographic: bool) -> bool:
    # Whole degrees are the first of several columns, or a measurement.
    if is_geographic and not np.nansum(values % 1):
        return False
    margin = 0.01 if is_geographic else 1000  # another datum moves a position by up to this
    return bool(((values >= low - margin) & (values <= high + margin)).any())


def _is_convincing(reading: Reading) -> bool:
    """Return whether most rows are on the scene, or some are and the names say lon and lat."""
    x_words, y_words = map(_split_words, reading.columns)
    has_names = bool(re.search(r"\b(lon|lng)", x_words) and re.search(r"\blat", y_words))
    located_count = int((~shapely.is_missing(reading.places.shapes)).sum())
    return reading.hit_count > (0 if has_names else located_count / 2)


def _split_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", name).casefold()
