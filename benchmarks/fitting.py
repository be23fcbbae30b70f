"""Fitting forests and support vector machines with the same settings, on few rows and on many."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import standwise
from benchmarks import scenes
from benchmarks.measuring import Row, seconds

PEERS = {"scikit-learn-intelex": "sklearnex", "scikit-learn": "sklearn"}
ROWS, CLASSES, GAMMA = (60, 5000), 14, 1 / 72
# Ours, and the peers' class with its settings.
LEARNERS = {
    "Forest, a quantity": (
        standwise.ForestRegressor(mtry=12),
        "ensemble.RandomForestRegressor",
        {"n_estimators": 500, "max_features": 12, "min_samples_split": 6, "n_jobs": 1},
    ),
    "Forest, classes": (
        standwise.ForestClassifier(mtry=6),
        "ensemble.RandomForestClassifier",
        {"n_estimators": 500, "max_features": 6, "n_jobs": 1},
    ),
    "SVR": (
        standwise.SvmRegressor(c=16, gamma=GAMMA, epsilon=0.1),
        "svm.SVR",
        {"C": 16, "gamma": GAMMA},
    ),
    # Ours also fits five folds, to calibrate its probabilities.
    "SVC": (standwise.SvmClassifier(c=16, gamma=GAMMA), "svm.SVC", {"C": 16, "gamma": GAMMA}),
}


def peer_fit(package: str, name: str, settings: dict, *samples: np.ndarray) -> float | None:
    if not find_spec(package):
        return None
    if package == "sklearnex":
        import_module("daal4py").daalinit(1)
    module, kind = name.split(".")
    learner = getattr(import_module(f"{package}.{module}"), kind)(**settings)
    return seconds(partial(learner.fit, *samples), 2)


def rows(folder: Path) -> Iterator[Row]:
    image = scenes.image()[:, :512, :512]
    planes = np.concatenate([image, *(standwise.glcm(band, 13) for band in image)])
    biomass = scenes.forest().biomass_map(scenes.PIXEL_M * 8)[:64, :64].repeat(8, 0).repeat(8, 1)
    for count in ROWS:
        pixels = np.random.default_rng(0).choice(biomass.size, count, replace=False)
        table, values = (
            (each - each.mean(axis=0)) / each.std(axis=0, ddof=1)
            for each in (planes.reshape(len(planes), -1)[:, pixels].T, biomass.ravel()[pixels])
        )
        classes = values.argsort().argsort() * CLASSES // count
        for work, (learner, name, settings) in LEARNERS.items():
            samples = table.copy(), classes if hasattr(learner, "predict_proba") else values
            ours = seconds(partial(learner.fit, *samples), 2)
            for peer, package in PEERS.items():
                theirs = peer_fit(package, name, settings, *samples)
                yield Row(f"{work}, {count:,} rows, s", ours, peer, theirs, "2x")
