"""The memory that a stack of features needs, and the tiles that fit the budget."""

from dataclasses import dataclass

from standwise import memory
from standwise.errors import StandwiseError, counted
from standwise.io.grid import Window
from standwise.parallel import worker_count

# Tiles of this side, or of this many bytes if that is less, suit the processor's caches.
TILE_SIDE, TILE_BYTES = 512, 160_000_000
MIN_TILE_SIDE, MAX_TILE_SIDE = 16, 2048
# Bands pass from the file to the block through this many copies. Planes are copied by the model,
# or encoded, and two tiles a worker may wait for the writer.
BAND_COPIES, PLANE_COPIES = 3, 4


@dataclass(frozen=True)
class Sizing:
    bands: int
    features: int
    margin: int
    scratch_planes: int  # the most that any feature needs, for pixels
    summary_planes: int  # and for cells

    @property
    def quickest_side(self) -> int:
        """The tile's side at which features are quickest to compute, whatever the machine."""
        side = TILE_SIDE
        while side > 32 and 4 * side**2 * (self.features + self.bands) > TILE_BYTES:
            side //= 2
        # A margin is computed again by each tile that it borders.
        while side < min(4 * self.margin, MAX_TILE_SIDE):
            side *= 2
        return side

    def fitting_side(self, most: int, in_cells: bool) -> int:
        """A side of `most` pixels, halved until every worker's tile fits the memory budget."""
        while most > MIN_TILE_SIDE and self._tiles_that_fit(most, in_cells) < worker_count.get():
            most //= 2
        return most

    def tile_bytes(self, side: int, in_cells: bool) -> int:
        """About the most memory that one worker needs, for a map of pixels or of cells."""
        square = Window(0, 0, side, side)
        planes = 0 if in_cells else PLANE_COPIES * 4 * self.features * square.size
        return self.block_bytes(square) + self.scratch_bytes(square, in_cells) + planes

    def block_bytes(self, window: Window) -> int:
        return BAND_COPIES * 4 * self.bands * window.padded(self.margin).size

    def scratch_bytes(self, window: Window, in_cells: bool) -> int:
        planes = self.summary_planes if in_cells else self.scratch_planes
        return 4 * planes * window.padded(self.margin).size

    def check_tile(self, side: int, in_cells: bool) -> None:
        """Refuse tiles that the workers could not all hold within the budget."""
        workers, fit = worker_count.get(), self._tiles_that_fit(side, in_cells)
        if fit < workers:
            needed = workers * self.tile_bytes(side, in_cells) / memory.TILE_SHARE
            remedies = [f"--memory {memory.budget_for(needed)}", *[f"--workers {fit}"] * bool(fit)]
            less = "smaller tiles or cells" if side > MIN_TILE_SIDE else "smaller windows"
            raise StandwiseError(
                f"A budget of {memory.in_words(memory.budget())} is too small for "
                f"{counted(workers, 'worker')} with {self._described(side, side)}. "
                f"Give {', '.join(remedies)} or {less}."
            )

    def check_alone(self, window: Window, size: int) -> None:
        """Refuse a window whose `size` in bytes would not fit, even with the other workers idle."""
        if size > memory.working_bytes():
            raise StandwiseError(
                f"A budget of {memory.in_words(memory.budget())} is too small for "
                f"{self._described(*window.shape)}. Give --memory {memory.budget_for(size)}, "
                "a coarser --resolution, or smaller polygons, cells or tiles."
            )

    def _tiles_that_fit(self, side: int, in_cells: bool) -> int:
        return memory.working_bytes(memory.TILE_SHARE) // self.tile_bytes(side, in_cells)

    def _described(self, rows: int, columns: int) -> str:
        return (
            f"{counted(self.bands, 'band')} and {counted(self.features, 'feature')} on "
            f"{columns:,} × {rows:,} pixels with a margin of {self.margin:,}"
        )
