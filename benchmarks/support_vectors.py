"""Prediction by RBF machines of about 10,700 vectors, in seconds per million rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import svm

import standwise
from benchmarks import scenes
from benchmarks.measuring import Row, seconds
from standwise.learners.tuning import Scaling

SAMPLES, VECTORS, SIDE, SLOW_ROWS = 12_000, 10_700, 128, 1000


def intelex(name: str, options: dict, terms: np.ndarray, targets: np.ndarray, rows: np.ndarray):
    """It fits a machine of its own, and is given float32, where it is fastest."""
    try:
        import daal4py
        import sklearnex.svm
    except ImportError:
        return None
    daal4py.daalinit(1)
    machine = getattr(sklearnex.svm, name)(**options, n_jobs=1)
    machine.fit(terms.astype(np.float32), targets)
    rows = rows.astype(np.float32)
    return seconds(lambda: machine.predict(rows)) / len(rows) / len(machine.support_)


def compare(name: str, cost: float, planes: np.ndarray, labels: np.ndarray) -> Iterator[Row]:
    pixels = np.random.default_rng(0).choice(labels.size, SAMPLES, replace=False)
    table, targets = planes.reshape(len(planes), -1)[:, pixels].T, labels.ravel()[pixels]
    scaling, options = Scaling.of(table), {"C": cost, "gamma": 0.5 / len(planes)}
    terms = np.ascontiguousarray(scaling.apply(table))
    machine = getattr(svm, name)(**options).fit(terms, targets)
    kind = standwise.SvmClassifier if name == "SVC" else standwise.SvmRegressor
    learner = kind(c=cost, gamma=options["gamma"], draws=SAMPLES)
    predictor = (
        learner.set_params(**{"epsilon": 0.1} if name == "SVR" else {})
        .fit(table, targets)
        .predictor_
    )

    tile = np.ascontiguousarray(planes[:, :SIDE, :SIDE])
    rows = np.ascontiguousarray(scaling.apply(tile.reshape(len(tile), -1).T))
    # Times are scaled to one number of vectors, because each fit keeps a different number.
    scale, kept = 1e6 * VECTORS, len(machine.support_)
    ours = seconds(lambda: predictor.predict_planes(tile), 5) / len(rows) * scale
    ours /= len(predictor.machines.vectors)
    libsvm = seconds(lambda: machine.predict(rows[:SLOW_ROWS])) / SLOW_ROWS / kept * scale
    intel = intelex(name, options, terms, targets, rows)
    classes = f", {predictor.outputs} classes" if name == "SVC" else ""
    precision = "float32" if predictor.machines.single_precision else "float64"
    work = f"{name}{classes}, {len(planes)} features, C = {cost} ({precision}), s/million rows"
    yield Row(work, ours, "scikit-learn-intelex", intel and intel * scale, "4x")
    yield Row(work, ours, "scikit-learn", libsvm, "25x")


def rows(folder: Path) -> Iterator[Row]:
    forest, image = scenes.forest(), scenes.image()[:, :512, :512]
    cells = forest.biomass_map(scenes.PIXEL_M * 8)[:64, :64]
    biomass = ((cells - cells.mean()) / cells.std()).repeat(8, axis=0).repeat(8, axis=1)
    classes = np.digitize(biomass, np.quantile(biomass, np.linspace(0, 1, 15)[1:-1]))
    for directions in ("mean", "each"):
        textures = (standwise.glcm(band, 37, directions=directions) for band in image)
        planes = np.concatenate([image, *textures])
        yield from compare("SVR", 1, planes, biomass)
        yield from compare("SVC", 1, planes, classes)
        yield from compare("SVC", 100, planes, classes)
