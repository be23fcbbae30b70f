"""A study's finished fits and maps, kept by key so that it can go on after a stop."""

import io
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from standwise.assessment.held_out import HeldOut
from standwise.errors import StandwiseError, counted
from standwise.jobs.studies.fits import Fitted

NAME = "fits.sqlite"
UNSAVED_SECONDS = 0.25


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._unsaved_seconds = connection, 0.0

    def keys(self) -> set[str]:
        return {key for (key,) in self._connection.execute("SELECT key FROM fits")}

    def load(self, wanted: Collection[str]) -> dict[str, Fitted]:
        rows = self._connection.execute("SELECT key, arrays FROM fits")
        return {key: _unpacked(arrays) for key, arrays in rows if key in wanted}

    def save(self, key: str, fitted: Fitted) -> None:
        buffer, fields = io.BytesIO(), asdict(fitted)
        np.savez(buffer, **fields.pop("held_out"), **fields)
        self._connection.execute("REPLACE INTO fits VALUES (?, ?)", (key, buffer.getvalue()))
        # Waiting for the disk after every quick fit would take longer than the fits.
        self._unsaved_seconds += fitted.seconds
        if self._unsaved_seconds > UNSAVED_SECONDS:
            self.commit()

    def commit(self) -> None:
        self._connection.commit()
        self._unsaved_seconds = 0

    def forget(self, keys: Collection[str]) -> None:
        self._connection.executemany("DELETE FROM fits WHERE key = ?", zip(keys))

    def maps(self) -> dict[str, str]:
        """The key of what each folder of `maps` holds, or '' if it is unfinished."""
        return dict(self._connection.execute("SELECT folder, key FROM maps"))

    def note_map(self, folder: str, key: str | None) -> None:
        self._connection.execute("DELETE FROM maps WHERE folder = ?", (folder,))
        if key is not None:
            self._connection.execute("INSERT INTO maps VALUES (?, ?)", (folder, key))
        self.commit()


def discarding(folder: Path, fits: int) -> str:
    return (
        f"{folder} holds {counted(fits, 'finished fit')} of other data or settings, or of "
        "experiments that are now left out. Add --overwrite to discard them, or choose another -o."
    )


def _unpacked(data: bytes) -> Fitted:
    with np.load(io.BytesIO(data)) as file:
        columns = (file[name] for name in ("labels", "observed", "predicted", "samples"))
        held_out = HeldOut(*columns, classes=int(file["classes"]))  # type: ignore[misc]
        return Fitted(
            held_out, int(file["trained"]), float(file["seconds"]), file["curve"], file["snapshots"]
        )


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    path = folder / NAME
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(
                "CREATE TABLE IF NOT EXISTS fits (key TEXT PRIMARY KEY, arrays BLOB)"
            )
            connection.execute(
                "CREATE TABLE IF NOT EXISTS maps (folder TEXT PRIMARY KEY, key TEXT)"
            )
            try:
                yield Store(connection)
            finally:
                connection.commit()
    except sqlite3.OperationalError as error:
        raise StandwiseError(f"{path} cannot be written: {error}.") from error
    except (sqlite3.DatabaseError, BadZipFile) as error:
        raise StandwiseError(f"{path} is damaged. Delete it, and add --overwrite.") from error
