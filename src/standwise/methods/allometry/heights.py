"""Heights from diameters, for trees whose height was not measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.optimize import least_squares

from standwise.arrays import Floats
from standwise.errors import StandwiseError, counted

MIN_TREES = 10


@dataclass(frozen=True)
class HeightCurve:
    """The Michaelis-Menten curve H = D / (a + b D), with D in cm and H in m.

    It never falls as D grows, so it is safe beyond the trees that it was fitted to.
    """

    a: float
    b: float
    trees: int
    residual_m: float  # the residual standard error

    @classmethod
    def fit(cls, dbh_cm: Floats, height_m: Floats) -> Self:
        """Least squares over the trees that have both measurements."""
        both = (dbh_cm > 0) & (height_m > 0)
        dbh_cm, height_m = dbh_cm[both], height_m[both]
        if len(dbh_cm) < MIN_TREES:
            raise StandwiseError(
                f"Missing heights are estimated from {MIN_TREES} or more measured ones, but there "
                f"are heights for {counted(len(dbh_cm), 'tree')}."
            )
        start = np.mean(dbh_cm / height_m) / 2, np.mean(1 / height_m) / 2
        fitted = least_squares(
            lambda ab: dbh_cm / (ab[0] + ab[1] * dbh_cm) - height_m, start, bounds=(0, np.inf)
        )
        a, b = map(float, fitted.x)
        return cls(a, b, len(dbh_cm), float(np.sqrt(2 * fitted.cost / (len(dbh_cm) - 2))))

    def __call__(self, dbh_cm: Floats) -> Floats:
        return dbh_cm / (self.a + self.b * dbh_cm)
