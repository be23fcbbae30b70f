"""Whatever our parsers are given, they answer with a result or a StandwiseError.

The cases are seeded. For a long run of each test, with kernels that check their indices:

    FUZZ_SECONDS=180 NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=fuzz-cache pytest -s tests/test_fuzzing.py

FUZZ_SEED starts elsewhere. A fault is reported with its seed, which FUZZ_SEED then runs first.
"""

import faulthandler
import io
import itertools
import json
import math
import os
import random
import sys
import time
import traceback
import warnings
import zipfile
from collections import Counter
from contextlib import ExitStack
from pkgutil import resolve_name

import geopandas as gpd
import numpy as np
import pytest
from making import UTM, box, noise, write_raster

import standwise
from standwise import StandwiseError
from standwise.io.scenes.scene import open_scene
from standwise.io.tables.measures import parse_area
from standwise.io.tables.table import read_table
from standwise.learners.registry import LEARNERS, make_learner
from standwise.lengths import Length
from standwise.methods.formulas import FUNCTIONS, Formula
from standwise.pipeline.conditions import Condition, ConditionMask
from standwise.pipeline.features.registry import SPECS, parse_feature
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.model_file import load_model
from standwise.pipeline.survey import Survey
from standwise.specs import options_of

SECONDS, FIRST_SEED = (int(os.environ.get(name, 0)) for name in ("FUZZ_SECONDS", "FUZZ_SEED"))
HANG_SECONDS = 300
BANDS = ["blue", "green", "red", "nir"]
NUMBERS = [
    *map(str, [0, 1, 2, 3, 4, 5, 7, 9, 25, 33, 255, 257, -1, 0.5, 0.001, 2**31, 2**64, 1e-320]),
    *["1e308", "1e999", "nan", "inf", "-0", "1_0", "0x10", "٣", "²", "1,5", ".", "1."],
    *["9" * 308, "9" * 400, "9" * 5000, "0." + "0" * 320 + "1"],
]
UNITS = ["", "", "", "m", " m", "px", "km", "cm", "ft", "M", "ha", "m2", "m²", "mm"]
MARKS = [*"=,+:.-*/^()<>[]{}'\"\\$%#;|! \t\n\r\0é林İß\u202e\udc80"]
NAMES = [*BANDS, "ndvi", "evi", "visible", "b1", "w550", "550", "chm", "a.b", "True", "None"]
WORDS = ["mean", "each", "true", "no", "all", "contrast", "rbf", "linear", "auto", "both", "max"]


def fuzz(attempt, cases):
    """Call `attempt` with seeded generators. Some cases must pass, and some must be refused."""
    seeds = itertools.count(FIRST_SEED)
    end, outcomes, faults = time.process_time() + SECONDS, Counter(), {}
    while outcomes.total() < cases or time.process_time() < end:
        seed = next(seeds)
        if SECONDS and outcomes.total() % 50 == 0:
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.__stderr__)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                attempt(random.Random(seed))
            outcomes["passed"] += 1
        except StandwiseError:
            outcomes["refused"] += 1
        except Exception as error:
            outcomes["faulty"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "site-packages" not in frame.filename][-1]
            faults.setdefault(f"{last.filename}:{last.lineno}", f"seed {seed}: {error!a:.200}")
    faulthandler.cancel_dump_traceback_later()
    print(dict(outcomes))
    assert not faults, "\n".join(f"{place} {fault}" for place, fault in faults.items())
    assert outcomes["passed"] and outcomes["refused"]


def mistyped(draw, text):
    while draw.random() < 0.25:
        at = draw.randint(0, len(text))
        insert = draw.choice([*MARKS, "", "", text[at:] * draw.choice([1, 40])])
        text = (text[:at] + insert + text[at + draw.randint(0, 2) :])[:50_000]
    return text


def pick(draw, choices, usual):
    """Mostly one of the first few, which are sound, so that cases get beyond the first check."""
    return draw.choice(choices[: usual if draw.random() < 0.6 else None])


def length(draw):
    return pick(draw, NUMBERS, 12) + pick(draw, UNITS, 5)


def formula(draw, depth=0):
    def part():
        return formula(draw, depth + 1)

    match draw.randrange(2 if depth > 4 else 6):
        case 0:
            return pick(draw, NUMBERS, 12)
        case 1:
            return pick(draw, NAMES, 4)
        case 2:
            arguments = ",".join(part() for _ in range(draw.choice([0, 1, 1, 2, 3])))
            return f"{draw.choice(list(FUNCTIONS))}({arguments})"
        case 3:
            times = draw.choice([1, 1, 1, 99, 3000])
            opening, closing = draw.choice(["()", ("-", ""), ("", "+red"), ("", ".a"), ("2^", "")])
            return opening * times + part() + closing * times
    return part() + draw.choice("+-*/^") + part()


def spec(draw, name, keys):
    def value(key):
        usual = NAMES[:7] if key == "bands" else draw.choice([NUMBERS[:12], NUMBERS[:12], WORDS])
        kind = pick(draw, [usual, NUMBERS, NAMES, [length(draw)], [formula(draw)]], 1)
        return "+".join(draw.choices(kind, k=pick(draw, [1, 2, 3], 1)))

    chosen = draw.sample(keys, min(len(keys), pick(draw, [1, 2, 3], 1)))
    return mistyped(draw, f"{name}:" + ",".join(f"{key}={value(key)}" for key in chosen))


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    values = noise(4, 48, 48)
    values[3, :, :24] //= 2
    return write_raster(tmp_path_factory.mktemp("fuzz") / "image.tif", values, names=BANDS)


@pytest.fixture(scope="module")
def survey(image):
    with ExitStack() as resources:
        yield Survey(open_scene(image, resources), True, None)


def test_lengths_and_areas():
    def attempt(draw):
        text = mistyped(draw, length(draw))
        if draw.random() < 0.3:
            assert (area := parse_area(text)) is None or 0 < area < math.inf
            return
        parsed, pixel_m = Length.parse(text, draw.choice(["m", "px"])), draw.choice([0.01, 30])
        assert 0 < parsed.metres(pixel_m) < math.inf
        assert 0 < parsed.pixels(pixel_m, odd=draw.random() < 0.5) < 2**53
        assert Length.parse(str(parsed), "px").amount == pytest.approx(parsed.amount, rel=1e-5)

    fuzz(attempt, 3000)


def test_formulas():
    def attempt(draw):
        parsed = Formula(mistyped(draw, formula(draw)))
        values = np.array([0, -1, 2.5, 1e30, np.nan], draw.choice([np.float32, float]))
        assert not np.isinf(parsed(dict.fromkeys(parsed.names, values))).any()

    fuzz(attempt, 1500)


def test_conditions(survey):
    def attempt(draw):
        text = pick(draw, NAMES, 5) + pick(draw, [">", "<=", " >= ", "=", "<>"], 3) + length(draw)
        condition = Condition.parse(mistyped(draw, text), survey)
        assert ConditionMask(survey.scene, [condition]).read(survey.scene.grid.window).dtype == bool

    fuzz(attempt, 1000)


def test_feature_specs(survey):
    keys = {name: [option.name for option in options_of(kind)] for name, kind in SPECS.items()}
    keys |= {"formula": ["a", "b", "red"], "savi": ["l", "scale"], "ndvi": ["scale", "x"]}

    def attempt(draw):
        name = draw.choice(list(keys))
        parsed = parse_feature(spec(draw, name, keys[name]))
        if not isinstance(parsed, SPECS["encoder"]):  # which would look for its weights
            stack, window = Stack.fit([parsed], survey), survey.scene.grid.window
            assert stack.compute(stack.read(survey.scene, window)).shape[1:] == window.shape

    fuzz(attempt, 600)


def test_model_specs():
    keys = {
        name: [
            option.name
            for option in options_of(resolve_name(f"standwise.learners.{module}:{two or one}"))
        ]
        for name, (module, one, two) in LEARNERS.items()
    }

    def attempt(draw):
        name = draw.choice(list(keys))
        assert make_learner(spec(draw, name, keys[name]), 0, draw.random() < 0.5).margin >= 0

    fuzz(attempt, 400)


def test_sheets(tmp_path):
    def attempt(draw):
        cells = [*NUMBERS, *NAMES, "", '"a,b"', "Total", "(m)"]
        rows = [["plot", "agb", "x"], *(draw.choices(cells, k=3) for _ in range(draw.randrange(5)))]
        text = mistyped(draw, "\n".join(map(draw.choice(",;\t| ").join, rows)))
        encoding = draw.choice(["utf-8", "utf-8", "utf-16", "cp1252", "gbk"])
        (tmp_path / "a.csv").write_bytes(text.encode(encoding, "replace"))
        table = read_table(tmp_path / "a.csv", [["plot"], ["agb"]])
        assert len(table.text(table.column("plot"))) == len(table.numbers(table.column("agb")))

    fuzz(attempt, 300)


@pytest.fixture(scope="module")
def model_files(image):
    """The entries of small models that between them hold most kinds of feature and predictor."""
    corners = list(itertools.product(range(0, 48, 8), repeat=2))
    labels = gpd.GeoDataFrame(
        {"agb": [left + top / 9 + 1 for left, top in corners]},
        geometry=[box(left + 1, top + 1, 6) for left, top in corners],
        crs=UTM,
    ).assign(kind=lambda frame: np.array(["oak", "ash", "fir"])[frame.index // 12])
    textures = ["glcm:window=3,bands=nir", "foto:window=8", "moran:window=3,bands=red"]
    recipes = [
        ("biomass", "rf:trees=3", [*textures, "percentiles:bands=red"], {}),
        ("species", "svm:c=1,gamma=1", ["mnf:components=2", "ndvi"], {"keep": ["red>3"]}),
    ]
    if SECONDS:
        recipes += [
            ("biomass", "linear", ["normalised", "spread", "formula:a=nir/red"], {}),
            ("biomass", "auto", ["bands", "getis:window=3"], {}),
            ("biomass", "svm", textures, {"cell": "pixel"}),
            ("biomass", "cnn-dong:patch=5,epochs=1", ["bands"], {}),
            ("species", "rf:trees=3", ["bands"], {"repeats": 2, "by": "vote"}),
            ("species", "lda", ["bands"], {"by": "object"}),
            ("species", "ann:epochs=1", ["bands"], {}),
        ]
    files = []
    for command, model, features, options in recipes:
        result = getattr(standwise, command)(
            image,
            labels,
            target="agb" if command == "biomass" else "kind",
            output=image.parent / str(len(files)),
            **{"model": model, "features": features, "folds": 2, "no_map": True, **options},
        )
        with zipfile.ZipFile(result.model) as archive:
            files.append({name: archive.read(name) for name in archive.namelist()})
    return files


def places_in(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places_in(node[key])


def edit_json(draw, entries):
    content = json.loads(entries["model.json"])
    places = list(places_in(content))
    (node, key), (other, other_key) = draw.choices(places, k=2)
    old = node[key]
    if isinstance(old, int | float) and draw.random() < 0.8:
        node[key] = draw.choice(
            [0, 1, -1, old + 1, old - 1, -old, old * 1001, 2**31, 1e300, 1e-300]
        )
    elif isinstance(old, str | list) and draw.random() < 0.6:
        changed = mistyped(draw, old) if isinstance(old, str) else old[1:]
        node[key] = draw.choice([old[:0], old[::-1], old * 2, changed])
    elif draw.random() < 0.2:
        del node[key]
    else:
        node[key] = draw.choice([None, True, "", [], {}, math.nan, 10**400, other[other_key]])
    try:
        entries["model.json"] = json.dumps(content).encode()
    except ValueError:  # it was put inside itself
        entries["model.json"] = b"[" * 100_000


def edit_array(draw, entries):
    name = draw.choice([name for name in entries if name.endswith(".npy")])
    array, saved = np.load(io.BytesIO(entries[name])), io.BytesIO()
    if array.size and draw.random() < 0.6:
        most = 2**31 - 1 if array.dtype.kind == "i" else np.finfo(array.dtype).max
        value = draw.choice([0, -1, 1, array.size, array.max(), array.max() + 1, most, -most])
        array.flat[draw.choice([slice(None), 0, -1, draw.randrange(array.size)])] = value
    else:
        reshaped = [array[:0], array[1:], array[..., 1:], array[::-1], array.T, array[None]]
        kind = draw.choice([bool, np.uint64, np.int8, np.float16, complex, ">f8", str, object])
        array = draw.choice([*reshaped, array.sum(), array.repeat(2, -1), array.astype(kind)])
    np.save(saved, array)
    entries[name] = saved.getvalue()


def edit_entries(draw, entries):
    name, other = draw.choices(list(entries), k=2)
    old, at = entries.pop(name), draw.randrange(100)
    garbled = old[:at] + draw.choice(MARKS[:-1] + NUMBERS).encode() + old[at + 1 :]
    if draw.random() < 0.9:
        entries[name] = draw.choice([b"", old[:at], old[:-1], garbled, entries.get(other, old * 2)])


def test_model_files(model_files, image, tmp_path, monkeypatch):
    path = tmp_path / "edited.standwise"

    def attempt(draw):
        entries = dict(draw.choice(model_files))
        edit = draw.choices([edit_json, edit_array, edit_entries, None], [5, 4, 1, 1])[0]
        if edit:
            edit(draw, entries)
        with zipfile.ZipFile(path, "w", draw.choice([0, zipfile.ZIP_DEFLATED])) as archive:
            for name, content in entries.items():
                archive.writestr(zipfile.ZipInfo(name), content, archive.compression)
        if not edit:
            whole = bytearray(path.read_bytes())
            for _ in range(draw.randint(1, 4)):  # mostly in the directory, which comes last
                whole[-draw.randint(1, draw.choice([600, len(whole)]))] = draw.randrange(256)
            path.write_bytes(whole)
        load_model(path)
        with monkeypatch.context() as patch:
            if draw.random() < 0.95:  # most of the time would go on drawing
                patch.setattr("standwise.jobs.predict.write_report", lambda *_: None)
            standwise.predict(path, image, output=tmp_path / "map", overwrite=True, workers=1)

    fuzz(attempt, 100)
