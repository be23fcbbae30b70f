"""Simulate inventories, and save them in the forms that field sheets take.

The expected biomass is summed here from the simulated stems, without the code under test.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

FORMULA = "0.0673*(0.6*D^2*H)^0.976"
FORMULA_WITHOUT_HEIGHT = "0.11*D^2.4"
# Median DBH in cm, spread of its logarithm, basal area in m²/ha, and asymptotic height in m.
FORESTS = {
    "temperate": (22, 0.5, 30, 32),
    "boreal": (15, 0.4, 20, 26),
    "tropical": (19, 0.55, 32, 42),
    "plantation": (18, 0.15, 26, 34),
    "young": (7, 0.35, 12, 28),
    "sparse": (26, 0.45, 2.5, 27),
    "giant": (110, 0.6, 230, 95),
}
# Plot, tag, species, diameter, girth, height, status, census, live, dead, and a dead flag's name.
LANGUAGES = {
    "en": "plot tree_id species dbh girth height condition census live dead is_dead",
    "de": "Probefläche Nr Baumart BHD Umfang Höhe Zustand Aufnahme lebend tot abgestorben",
    "fr": "Placette Arbre Essence Diamètre Circonférence Hauteur État Passage vivant mort mort",
    "es": "Parcela Árbol Especie DAP Perímetro Altura Estado Medición vivo muerto muerto",
    "pt": "Parcela Placa Espécie DAP CAP Altura Situação Censo viva morta morta",
    "zh": "样地 编号 树种 胸径 胸围 树高 状态 期 活 枯死 枯死",
    # Languages of which the package knows no word.
    "sw": "Kiwanja Mti Aina Kipenyo Mzingo Urefu Hali Awamu hai mfu Umekufa",
    "eu": "Lursaila Zenbakia Mota Lodiera Ingurua Garaiera Egoera Aldia bizirik hilda Hilda",
}
KEYS = [
    "plot",
    "tag",
    "species",
    "diameter",
    "girth",
    "height",
    "status",
    "census",
    "live",
    "dead",
    "flag",
]
FAULTS = ("unit", "girth", "feet", "dead", "census", "duplicates", "sentinel", "footer")
SPECIES = ["Fagus sylvatica", "Picea abies", "Quercus robur", "Pinus sylvestris"]


@dataclass
class SavedList:
    text: str
    options: dict  # what a user gives at first
    answers: dict  # the further options that describe the file truly
    expected_mg_ha: float
    faults: list
    description: str


def simulate_stems(rng, forest):
    median_cm, spread, basal_area, max_height_m = FORESTS[forest]
    stem_area_m2 = np.pi * (median_cm / 200) ** 2 * np.exp(2 * spread**2)
    stems_ha = basal_area * rng.uniform(0.7, 1.3) / stem_area_m2
    area_m2 = next(area for area in (100, 400, 1000, 2500, 10_000) if stems_ha * area > 12e4)
    counts = np.maximum(4, rng.poisson(stems_ha * area_m2 / 1e4, rng.integers(2, 9)))
    dbh_cm = np.maximum(2, median_cm * np.exp(rng.normal(0, spread, counts.sum()))).clip(max=700)
    height_m = max_height_m * rng.uniform(0.9, 1.1) * dbh_cm / (dbh_cm + 0.8 * max_height_m)
    stems = pd.DataFrame(
        {
            "plot": np.repeat(np.arange(1, len(counts) + 1), counts),
            "tag": np.concatenate([np.arange(1, count + 1) for count in counts]),
            "species": rng.choice(SPECIES, counts.sum(), p=[0.55, 0.25, 0.15, 0.05]),
            "diameter": dbh_cm.round(rng.choice([0, 1, 1, 1])),
            "height": (1.3 + height_m * np.exp(rng.normal(0, 0.1, counts.sum())))
            .clip(max=112)
            .round(1),
        }
    )
    if rng.random() < 0.5:
        stems["tag"] = np.arange(101, 101 + len(stems))
    return stems, area_m2


def add_harmless_columns(rng, stems):
    count = len(stems)
    columns = {
        "subplot": rng.choice(list("ABCD"), count),
        "crown_class": rng.choice(list("DCIS"), count, p=[0.15, 0.6, 0.15, 0.1]),
        "cored": rng.choice(["yes", "no"], count, p=[0.2, 0.8]),
        "crown_diameter_m": (stems["diameter"] * rng.uniform(0.1, 0.25, count)).round(1),
        "azimuth": rng.integers(0, 360, count),
        "date": [
            f"{plot + day:02}/07/2021"
            for plot, day in zip(stems["plot"], rng.integers(0, 2, count), strict=True)
        ],
        "notes": rng.choice(
            ["", "forked", "dead branches", "tag missing"], count, p=[0.85, 0.05, 0.05, 0.05]
        ),
        "basal_area_m2": (np.pi * (stems["diameter"] / 200) ** 2).round(4),
    }
    return stems.assign(**{name: cells for name, cells in columns.items() if rng.random() < 0.3})


def save_list(seed):
    """Return a simulated list. A third have no fault, and the others have one to four."""
    rng = np.random.default_rng(seed)
    forest, language = rng.choice(list(FORESTS)), rng.choice(["en"] * 5 + list(LANGUAGES))
    words = dict(zip(KEYS, LANGUAGES[language].split(), strict=True))
    faults = rng.choice(FAULTS, rng.choice([0, 0, 1, 1, 2, 4]), replace=False).tolist()
    stems, area_m2 = simulate_stems(rng, forest)
    if language == "en":
        stems = add_harmless_columns(rng, stems)
    has_heights, has_tags = rng.random() < 0.7, rng.random() < 0.7
    uses_heights = has_heights and rng.random() < 0.5
    options = {
        "equation": FORMULA if uses_heights else FORMULA_WITHOUT_HEIGHT,
        "plot_area": area_m2,
    }
    answers = {"dbh_unit": "cm", "dbh_type": "diameter", "height_unit": "m"}

    is_live = np.ones(len(stems), bool)
    if "dead" in faults:
        is_live = rng.random(len(stems)) > rng.uniform(0.05, 0.3)
        is_live[:2] = True, False
        spellings = [
            (words["live"], words["dead"]),
            ("L", "D"),
            (1, 2),
            ("FALSE", "TRUE"),
            (0, 1),
            ("", "x"),
        ]
        live, dead = spellings[index := rng.integers(len(spellings))]
        words["status"] = words["flag"] if index >= 3 else words["status"]
        stems["status"] = np.where(is_live, str(live), str(dead))
        answers |= {"status_column": words["status"], "dead_values": str(dead)}
    dbh_cm, height_m = stems["diameter"][is_live], stems["height"][is_live]
    masses = 0.0673 * (0.6 * dbh_cm**2 * height_m) ** 0.976 if uses_heights else 0.11 * dbh_cm**2.4
    expected_mg_ha = masses.sum() / 1000 / (stems["plot"].nunique() * area_m2 / 1e4)

    if "census" in faults:
        earlier = stems[rng.random(len(stems)) > 0.05].copy()
        earlier["diameter"] = (earlier["diameter"] * rng.uniform(0.88, 0.99, len(earlier))).round(1)
        labels = [(1, 2), (2016, 2021), ("2016-06-30", "2021-07-02"), ("C1", "C2")][rng.integers(4)]
        stems = pd.concat([earlier.assign(census=labels[0]), stems.assign(census=labels[1])])
        keys = [[], ["plot"], ["plot", "tag"]][rng.integers(3 if has_tags else 2)]
        stems = stems.sort_values(keys, kind="stable") if keys else stems
        answers |= {"census_column": words["census"], "census": "last"}
    if "duplicates" in faults:
        is_copied = (
            stems["plot"] == stems["plot"].mode()[0] if rng.random() < 0.5 else stems["plot"] > 0
        )
        stems = pd.concat([stems, stems[is_copied]])
        if rng.random() < 0.3 and (has_tags or is_copied.all()):
            stems = stems.sort_values(["plot", "diameter"], kind="stable")
        answers["duplicates"] = "drop"

    units = {"diameter": "cm", "height": "m"}
    if "girth" in faults:
        stems["diameter"] *= np.pi
        answers["dbh_type"] = "girth"
        # Under a diameter's name, girths leave no trace in a sparse forest or without heights.
        # With heights in feet as well, they describe a forest of giants.
        is_misnamed = has_heights and forest in ("temperate", "tropical", "giant")
        is_misnamed &= rng.random() < 0.3 and not {"unit", "feet"} & set(faults)
        words["diameter"] = words["diameter" if is_misnamed else "girth"]
    if "unit" in faults:
        answers["dbh_unit"] = units["diameter"] = rng.choice(["mm", "m", "in"])
        stems["diameter"] *= {"mm": 10, "m": 0.01, "in": 1 / 2.54}[units["diameter"]]
    stems["diameter"] = stems["diameter"].round(
        {"mm": 0, "m": 3, "in": 2}.get(units["diameter"], 1)
    )
    if "feet" in faults:
        answers["height_unit"] = units["height"] = "ft"
        stems["height"] = (stems["height"] / 0.3048).round(1)
    stems = stems.reset_index(drop=True)
    if "sentinel" in faults:
        code = rng.choice(
            [
                -9,
                9999
                if forest == "giant" or units["diameter"] == "mm" or "girth" in faults
                else 999,
            ]
        )
        stems.loc[len(stems)] = stems.iloc[-1]
        stems.loc[len(stems) - 1, ["tag", "diameter"]] = 9000, code
        answers["skip_bad_rows"] = True

    stems = stems.drop(columns=["height"] * (not has_heights) + ["tag"] * (not has_tags))
    stems["plot"] = stems["plot"].map(("P{:02}" if rng.random() < 0.5 else "{}").format)
    # Unlabelled inches look like a stand of thinner trees, unless a known column has heights.
    has_known_heights = has_heights and (uses_heights or language not in ("sw", "eu"))
    label_styles = ["name", "row"] + ["none"] * 4 * (has_known_heights or units["diameter"] != "in")
    label_style = rng.choice(label_styles)
    if label_style == "name":
        words |= {key: f"{words[key]} ({unit})" for key, unit in units.items()}
    options["dbh_column"] = words["diameter"] if language != "en" else None
    if language != "en":
        options["plot_column"] = words["plot"]
        options["height_column"] = words["height"] if uses_heights else None
    separator = rng.choice([",", ";", "\t"])
    header, *lines = (
        stems.rename(columns=words)
        .to_csv(
            index=False,
            sep=separator,
            decimal="," if separator == ";" else ".",
            float_format="%.10g",
        )
        .splitlines()
    )
    if label_style == "row":
        lines.insert(0, separator.join(units.get(name, "") for name in stems))
    if "footer" in faults:
        cells = {"plot": "Total", "diameter": f"{stems['diameter'].sum():.0f}"}
        total_row = separator.join(cells.get(name, "") for name in stems)
        lines += [[total_row], ["", "Measured by the second crew in July"]][rng.integers(2)]
    # A name in an unknown language cannot tell a diameter from a girth.
    if language in ("sw", "eu"):
        faults.append("language")
    description = f"seed {seed}: {forest}, {language}, {faults}, {units}, labels: {label_style}"
    text = "\n".join([header, *lines, ""])
    return SavedList(text, options, answers, expected_mg_ha, faults, description)
