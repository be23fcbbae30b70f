"""How well predictions of a quantity match observations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from standwise.arrays import Floats, Integers

RESAMPLES = 2000


@dataclass(frozen=True)
class QuantityScores:
    n: int
    r2: float  # 1 − SSE/SST, which is negative when the observed mean would do better
    rmse: float
    bias: float  # mean of predicted − observed
    mae: float
    rmse_over_mean: float  # the relative RMSE of Meng et al. 2016
    rmse_over_sd: float  # the relative RMSE of Dong et al. 2020


def score_quantity(observed: Floats, predicted: Floats) -> QuantityScores:
    """
    >>> scores = score_quantity(np.array([1.0, 2, 3]), np.array([1.0, 2, 4]))
    >>> round(scores.r2, 3), round(scores.bias, 3)
    (0.5, 0.333)
    """
    return pooled_scores([error_sums(observed, predicted)])


def error_sums(observed: Floats, predicted: Floats) -> Floats:
    """All that `pooled_scores` needs from one tile, which must have some cells."""
    observed = observed.astype(np.float64)
    errors = predicted - observed
    means = (
        observed.mean(),
        observed.var(),
        errors.mean(),
        np.abs(errors).mean(),
        np.mean(errors**2),
    )
    return np.array([len(observed), *means])


def pooled_scores(tiles: Sequence[Floats] | Floats) -> QuantityScores:
    """From the `error_sums` of each part, for more values than memory holds."""
    counts, *moments = np.transpose(tiles)
    n = counts.sum()
    mean, within, bias, mae, mse = np.array(moments) @ counts / n
    variance, rmse = within + (moments[0] - mean) ** 2 @ counts / n, math.sqrt(mse)
    varies = variance > 1e-24 * mean**2
    return QuantityScores(
        n=int(n),
        r2=float(1 - mse / variance) if varies else math.nan,
        rmse=rmse,
        bias=float(bias),
        mae=float(mae),
        rmse_over_mean=float(rmse / abs(mean)) if mean else math.nan,
        rmse_over_sd=rmse / math.sqrt(variance * n / (n - 1)) if varies else math.nan,
    )


def r2_interval(
    observed: Floats, predicted: Floats, groups: Integers, seed: int = 0
) -> tuple[float, float]:
    """A 90% interval for R², from resampling whole groups of held-out predictions."""
    codes = np.unique(groups, return_inverse=True)[1]
    centred = observed - observed.mean()
    terms = np.ones(len(codes)), centred, centred**2, (predicted - observed) ** 2
    sums = np.stack([np.bincount(codes, term) for term in terms])
    random, size = np.random.default_rng(seed), sums.shape[1]
    draws = [
        sums @ np.bincount(random.integers(size, size=size), minlength=size)
        for _ in range(RESAMPLES)
    ]
    count, total, squares, errors = np.transpose(draws)
    spread = np.maximum(squares - total**2 / count, 1e-6 * centred.var())
    low, high = np.quantile(1 - errors / spread, [0.05, 0.95])
    return float(low), float(high)


def luck_p(observed: Floats, predicted: Floats, means: Floats, groups: Integers) -> float:
    """The chance that a model which knows nothing would correct the mean's errors so well.

    `predicted` and `means` are both held out. The mean's errors are regressed, through the origin,
    on the model's departures from the mean, and the slope is tested against 0, with a jackknife
    over whole groups. Comparing squared errors instead would hang on the few largest of them.
    """
    from scipy.special import stdtr

    codes = np.unique(groups, return_inverse=True)[1]
    departures = predicted - means
    products, squares = (np.bincount(codes, departures * x) for x in (observed - means, departures))
    count, others = len(squares), squares.sum() - squares
    if not others.all():
        return 1.0
    slopes = (products.sum() - products) / others
    # Any two labels help to predict each other, so luck between them counts twice. That can double
    # the variance, and without the 2, noise passes a 5% test about one time in ten.
    error = math.sqrt(2 * (count - 1) * slopes.var())
    # Groups of unequal size are worth fewer equal ones (Kish's effective number).
    freedom = len(codes) ** 2 / (np.bincount(codes) ** 2).sum() - 1
    return float(stdtr(freedom, -products.sum() / squares.sum() / max(error, 1e-12)))
