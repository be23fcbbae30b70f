"""Labels on their way to training: their values and groups, and which of them can be used."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import shapely

from standwise.arrays import Array, Booleans, Integers
from standwise.assessment.folds import joined_groups
from standwise.errors import StandwiseError, counted, listed
from standwise.io.grid import Grid
from standwise.io.labels.places import Labels
from standwise.io.names import name_keys
from standwise.io.scenes.scene import Scene
from standwise.jobs.training.sampling_units import (
    list_sampling_units,
    merge_groups,
    read_unit_columns,
)

MIN_LABELS = 6
# Rows of one name this close are parts or revisits of one; further apart, numbering has restarted.
NAMESAKE_REACH_M = 100


@dataclass(frozen=True)
class Labelled:
    source: str
    target: str
    noun: str  # what one label is called: plot, cell, crown ...
    ids: Array
    shapes: Array
    values: Array  # numbers, or class names
    group_names: Array
    strata: Array
    notes: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()
    unit_columns: Mapping[str, Array] = field(default_factory=dict)  # may name sampling units
    units: str | None = None  # of the values, if their source states them
    warning: str | None = None  # why the values should not be relied on
    located_count: int = 0  # labels that had a value and coordinates
    unimaged_ids: tuple[str, ...] = ()  # those of them dropped for missing the imagery

    @classmethod
    def of(
        cls,
        labels: Labels,
        target: str,
        noun: str,
        values: Array,
        group: str | None,
        scene: Scene,
        stratum: str = "",
    ) -> Self:
        """The labels that have a value and lie on the image."""
        table, ids = labels.table, np.array(labels.ids, object)
        names = table.text(table.column(group)) if group else list(map(str, range(len(ids))))
        strata = np.array(table.text(table.column(stratum)) if stratum else [""] * len(ids), object)
        found = cls(
            table.name, target, noun, ids, labels.shapes, values, np.array(names, object), strata
        )
        found = replace(
            found,
            column_names=tuple(table.frame.columns),
            unit_columns=read_unit_columns(table, target),
        )
        has_value = values != "" if values.dtype == object else np.isfinite(values)
        if not has_value.any():
            raise StandwiseError(f"{table.name}: the column {target} is empty.")
        found = found.noting(*table.notes).keeping(has_value, f"with no {target}")
        found = found.keeping(~shapely.is_missing(found.shapes), "with no coordinates")
        if (blank := found.group_names == "").any():
            raise StandwiseError(f"{table.name}: {group} is empty for {listed(found.ids[blank])}.")
        found = replace(found, located_count=len(found))
        return found.keep_imaged(scene.meets(found.shapes), "outside the image", scene)

    def keep_imaged(self, is_imaged: Booleans, reason: str, scene: Scene) -> Self:
        """Drop labels that are off the image or on nodata, and stop if most labels have been."""
        unimaged_ids = (*self.unimaged_ids, *self.ids[~is_imaged])
        if len(unimaged_ids) > self.located_count / 2:
            raise StandwiseError(
                f"Most {self.noun}s miss the imagery: {len(unimaged_ids):,} of the "
                f"{self.located_count:,} in {self.source} are outside {scene.name} or on its "
                f"nodata ({listed(unimaged_ids, 6)}). Give a source that covers them (a folder or "
                "a glob takes many tiles), and check their coordinates and --crs. To train on the "
                f"other {self.located_count - len(unimaged_ids):,} alone, give a file with only "
                "those."
            )
        return replace(self, unimaged_ids=unimaged_ids).keeping(is_imaged, reason)

    def __len__(self) -> int:
        return len(self.ids)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def keeping(self, kept: Booleans, fault: str, names: str = "") -> Self:
        """The labels kept, with a note that lists the others. Too few is an error."""
        notes = self.notes
        if not kept.all():
            lost = counted(int((~kept).sum()), self.noun)
            notes += (f"Left out {lost} {fault}: {names or listed(self.ids[~kept], 40)}.",)
        if kept.sum() < MIN_LABELS:
            raise StandwiseError(
                f"Too few {self.noun}s: {self.source} has {kept.sum()} that can be used, and "
                f"validation needs at least {MIN_LABELS}. {' '.join(notes)}".strip()
            )
        if len(set(self.values[kept])) == 1:
            raise StandwiseError(
                f"Every {self.noun} has the same {self.target} ({self.values[kept][0]}), so there "
                f"is nothing to learn. {' '.join(notes)}".strip()
            )
        columns = {
            name: getattr(self, name)[kept]
            for name in ("ids", "shapes", "values", "group_names", "strata")
        }
        unit_columns = {name: values[kept] for name, values in self.unit_columns.items()}
        return replace(self, notes=notes, unit_columns=unit_columns, **columns)

    def group_by_sampling_unit(self, scene: Scene, pairs: Integers) -> Self:
        """Join the labels of each separate tile or field plot, if enough groups remain."""
        labels, groups = self, self.groups(scene.grid, pairs)
        classes = self.values if self.values.dtype == object else None
        for description, unit_indices in list_sampling_units(self.shapes, self.unit_columns, scene):
            if (merged := merge_groups(groups, unit_indices, self.strata, classes)) is not None:
                groups = merged
                labels = replace(labels, group_names=groups.astype(str).astype(object)).noting(
                    f"{self.noun.capitalize()}s that {description} share a fold, which makes "
                    f"{groups.max() + 1:,} groups. --group sets other groups."
                )
        return labels

    def groups(self, grid: Grid, pairs: Integers) -> Integers:
        """Labels are joined if they share a group, or a name and a neighbourhood, or are a pair."""
        ids = name_keys(self.ids)
        codes, counts = np.unique(ids, return_inverse=True, return_counts=True)[1:]
        repeated = np.flatnonzero(counts[codes] > 1)
        shapes, reach = self.shapes[repeated], NAMESAKE_REACH_M / grid.metres_per_unit
        near = repeated[shapely.STRtree(shapes).query(shapes, predicate="dwithin", distance=reach)]
        links = np.hstack([pairs, near[:, ids[near[0]] == ids[near[1]]]])
        groups = joined_groups([name_keys(self.group_names)], links)
        if groups.max() == 0:
            raise StandwiseError(
                f"The {self.noun}s form a single group, so none can be held out. They are kept "
                "together if they overlap, share a --group, or share an --id and lie close."
            )
        return groups
