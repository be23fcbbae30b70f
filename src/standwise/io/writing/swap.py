"""Replacing a set of files with staged ones, all or none."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

SWAP, PLAN = ".swap", "plan.json"


def swap_files(
    staging_directory: Path,
    output_directory: Path,
    new_names: Sequence[str],
    old_names: Sequence[str],
    backup_names: dict[str, str],
) -> None:
    """Move `old_names` out of `output_directory`, and `new_names` into it.

    The keys of `backup_names` are renamed to its values instead. While the plan file exists,
    `roll_back_swap` undoes all this: after a kill, or if a file is locked, as on Windows.
    """
    plan = {"old": old_names, "new": new_names, "backups": backup_names}
    (staging_directory / SWAP / "old").mkdir(parents=True)
    draft = staging_directory / SWAP / "draft"
    draft.write_text(json.dumps(plan), encoding="utf-8")
    # Or a power cut could leave the new names on files whose bytes never reached the disk.
    for path in filter(Path.is_file, (draft, *(staging_directory / name for name in new_names))):
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    draft.replace(staging_directory / SWAP / PLAN)
    for source, destination in _read_moves(staging_directory, output_directory):
        source.replace(destination)
    (staging_directory / SWAP / PLAN).unlink()


def roll_back_swap(staging_directory: Path, output_directory: Path) -> None:
    plan_path = staging_directory / SWAP / PLAN
    if plan_path.parent.is_symlink() or not plan_path.exists():
        return
    for source, destination in reversed(_read_moves(staging_directory, output_directory)):
        if destination.exists() and not source.exists():
            destination.replace(source)
    plan_path.unlink()


def _read_moves(staging_directory: Path, output_directory: Path) -> list[tuple[Path, Path]]:
    plan = json.loads((staging_directory / SWAP / PLAN).read_text(encoding="utf-8"))
    old_names, new_names = ([Path(name).name for name in plan[key]] for key in ("old", "new"))
    return [
        *(
            (output_directory / Path(name).name, output_directory / Path(backup_name).name)
            for name, backup_name in plan.get("backups", {}).items()
        ),
        *((output_directory / name, staging_directory / SWAP / "old" / name) for name in old_names),
        *((staging_directory / name, output_directory / name) for name in new_names),
    ]
