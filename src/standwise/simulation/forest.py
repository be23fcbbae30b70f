"""Stands and their stems: the truth that the other modules observe."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from standwise.arrays import Booleans, Floats, Integers
from standwise.compiled import kernel
from standwise.simulation.grids import cell_at, cells_across, require_positive, smooth_noise
from standwise.simulation.sky import Sky
from standwise.simulation.species import SPECIES, Species
from standwise.simulation.surfaces import LandCover

MG_HA_PER_KG_M2 = 10.0
STAND_WIDTH_M = 105.0
SITE_CELL_M = 2.0
SEEDLINGS_PER_M2 = 0.5
UNDERSTOREY_SHARE = 0.03
SMALLEST_DBH_CM = 2.5  # where Jenkins' equations start


@dataclass(frozen=True, eq=False)
class Forest:
    """A square forest. Arrays hold one value per stem; `species_index` points into `species`."""

    size_m: float
    seed: int
    species: tuple[Species, ...]
    x: Floats
    y: Floats
    species_index: Integers
    dbh_cm: Floats
    height_m: Floats
    crown_radius_m: Floats
    biomass_kg: Floats
    land_cover: LandCover | None = None
    sky: Sky | None = None
    # One value for each stem that was grown, if any were removed since.
    is_standing: Booleans | None = None

    @property
    def grown_count(self) -> int:
        return len(self.x if self.is_standing is None else self.is_standing)

    @property
    def stem_ids(self) -> Integers:
        """Each stem's index before any were removed, which fixes its outline and colour."""
        if self.is_standing is None:
            return np.arange(len(self.x))
        return np.flatnonzero(self.is_standing)

    def select_stems(self, keep_mask: Booleans) -> Forest:
        """Return the forest with only the stems in `keep_mask`, whose appearance is unchanged."""
        is_standing = np.zeros(self.grown_count, np.bool_)
        is_standing[self.stem_ids[keep_mask]] = True
        return replace(
            self,
            x=self.x[keep_mask],
            y=self.y[keep_mask],
            species_index=self.species_index[keep_mask],
            dbh_cm=self.dbh_cm[keep_mask],
            height_m=self.height_m[keep_mask],
            crown_radius_m=self.crown_radius_m[keep_mask],
            biomass_kg=self.biomass_kg[keep_mask],
            is_standing=is_standing,
        )

    def ground(self, x: Floats | float, y: Floats | float) -> Floats:
        """Elevation in metres of rolling terrain, nowhere steeper than 10 degrees."""
        east, north, ridge = np.random.default_rng(self.seed).uniform(0, 2 * np.pi, 3)
        hills = 12 * np.sin(x / 130 + east) * np.cos(y / 170 + north)
        return np.asarray(300 + hills + 2 * np.sin((x + 2 * y) / 90 + ridge))

    def biomass_map(self, cell_m: float) -> Floats:
        """True Mg/ha by cell, each tree counted at its stem.

        Cells that overhang the east or south edge give the density of their part in the forest.
        """
        require_positive(cell_m=cell_m)
        cells = cells_across(self.size_m, cell_m)
        mass_kg = np.zeros((cells, cells))
        np.add.at(mass_kg, cell_at(self.x, self.y, self.size_m, cell_m), self.biomass_kg)
        side_m = np.minimum(cell_m, self.size_m - cell_m * np.arange(cells))
        return np.asarray(MG_HA_PER_KG_M2 * mass_kg / np.outer(side_m, side_m))


def grow_forest(size_m: float = 600, *, seed: int = 0, crown_scale: float = 1.0) -> Forest:
    """Grow a mosaic of stands, from clearings to old forest of about 400 Mg/ha.

    Trees compete for crown space, so old stands have few, large crowns. `crown_scale` widens every
    crown and the spacing with it: the canopy's grain grows, and stems and biomass thin out.
    """
    require_positive(size_m=size_m, crown_scale=crown_scale)
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, size_m, (2, round(SEEDLINGS_PER_M2 * size_m**2)))
    typical_dbh_cm, stocking, species_index = _sites(rng, x, y, size_m)

    understorey = rng.random(x.size) < UNDERSTOREY_SHARE
    dbh_cm = typical_dbh_cm * rng.lognormal(0, 0.17, x.size) * np.where(understorey, 0.3, 1)
    spread = np.array([species.crown_m_per_cm for species in SPECIES])[species_index]
    crown_radius_m = crown_scale * (0.7 + spread * dbh_cm) * rng.lognormal(0, 0.06, x.size)

    alive = (rng.random(x.size) < stocking) & (dbh_cm >= SMALLEST_DBH_CM)
    rivals = alive & ~understorey
    cell_m = 0.4
    claimed = np.zeros((cells_across(size_m, cell_m) + 1,) * 2, dtype=np.bool_)
    # Only the core of a crown is exclusive, so neighbours interlock and close the canopy.
    core_m = 0.52 * crown_radius_m[rivals]
    alive[rivals] = _find_room(x[rivals] / cell_m, y[rivals] / cell_m, core_m / cell_m, claimed)

    dbh_cm, species_index = dbh_cm[alive], species_index[alive]
    a, b = np.array([species.jenkins for species in SPECIES])[species_index].T
    height_m = 1.3 + 33 * (1 - np.exp(-0.036 * dbh_cm)) ** 1.1 * rng.lognormal(0, 0.05, a.size)
    return Forest(
        size_m=size_m,
        seed=seed,
        species=SPECIES,
        x=x[alive],
        y=y[alive],
        species_index=species_index,
        dbh_cm=dbh_cm,
        height_m=height_m,
        crown_radius_m=crown_radius_m[alive],
        biomass_kg=np.exp(a + b * np.log(dbh_cm)),
    )


def _sites(
    rng: np.random.Generator, x: Floats, y: Floats, size_m: float
) -> tuple[Floats, Floats, Integers]:
    """At each place: the typical diameter, a seedling's chance to establish, and its species."""
    cell = cell_at(x, y, size_m, SITE_CELL_M)

    def field(grain_m: float) -> Floats:
        return smooth_noise(rng, cells_across(size_m, SITE_CELL_M), grain_m / SITE_CELL_M)[cell]

    across = max(2, round(size_m / STAND_WIDTH_M))
    count = across**2
    centres = (np.indices((across, across)).reshape(2, -1).T + rng.random((count, 2))) / across
    # Displacing the places bends the straight borders between nearest centres.
    displaced = np.column_stack([axis + 14 * field(45) + 3 * field(9) for axis in (x, y)])
    stand = KDTree(centres * size_m).query(displaced)[1]

    # Ages are dealt evenly, so that a small forest also has young and old stands.
    age = ((rng.permutation(count) + 0.5) / count)[stand]
    typical_dbh_cm = (3 + 42 * age) * np.exp(0.1 * field(40))
    stocking = np.where(age < 0.07, 0.015, np.clip(4 - 2 * field(16), 0, 1) ** 3)

    leading, second = rng.integers(len(SPECIES), size=(2, count))[:, stand]
    mixed_in = rng.random(x.size) < rng.uniform(0.05, 0.45, count)[stand] + 0.15 * field(25)
    stray = rng.random(x.size) < 0.06
    anything = rng.integers(len(SPECIES), size=x.size)
    return typical_dbh_cm, stocking, np.select([stray, mixed_in], [anything, second], leading)


@kernel
def _find_room(x: Floats, y: Floats, radius: Floats, claimed: Booleans) -> Booleans:
    """Admit each disc in turn if none of its cells is claimed. Lengths are in cells."""
    admitted = np.empty(x.size, dtype=np.bool_)
    for stem in range(x.size):
        row, col, reach = int(y[stem]), int(x[stem]), int(radius[stem])
        free = not claimed[row, col]
        for claiming in (False, True):
            for i in range(max(row - reach, 0), min(row + reach + 1, claimed.shape[0])):
                if not free:
                    break
                for j in range(max(col - reach, 0), min(col + reach + 1, claimed.shape[1])):
                    if (i - row) ** 2 + (j - col) ** 2 <= radius[stem] ** 2:
                        free &= not claimed[i, j]
                        claimed[i, j] |= claiming
        admitted[stem] = free
    return admitted
