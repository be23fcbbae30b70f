"""The tables that a study only describes, as its [statistics.NAME] asks."""

import numpy as np
import pandas as pd

from standwise.errors import StandwiseError, listed
from standwise.io.paths import existing_file
from standwise.io.tables.table import read_table
from standwise.io.tables.text import use_encoding
from standwise.jobs.studies.file import Mistakes, StudyFile
from standwise.jobs.studies.requests import found_path
from standwise.report.studies.findings import Described


def read_statistics(file: StudyFile, skip: list[str], mistakes: Mistakes) -> list[Described]:
    found = []
    for name, asked in file.study.statistics.items():
        key = ("statistics", name, "file")
        try:
            if name not in skip:
                path = existing_file(found_path(asked.file, file.folder_of(key)))
                key = ("statistics", name, "columns")
                with use_encoding(asked.encoding):
                    table = read_table(path, [[column] for column in asked.columns], asked.sheet)
                columns = {c: table.numbers(c) for c in map(table.column, asked.columns)}
                if empty := [c for c, values in columns.items() if np.isnan(values).all()]:
                    raise StandwiseError(f"{table.name} has nothing in {listed(empty)}.")
                found.append(Described(name, path, pd.DataFrame(columns)))
        except StandwiseError as error:
            mistakes.add(key, error)
    return found
