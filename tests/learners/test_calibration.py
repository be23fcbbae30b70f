import numpy as np
import pytest
from scipy.special import softmax

from standwise.learners.calibration import Calibration, calibrate_out_of_fold


def simulate_predictions(count, seed, sharpness=4.0):
    """Return overconfident probabilities, the true ones, and classes drawn from the true ones."""
    random = np.random.default_rng(seed)
    logits = random.normal(size=(count, 4))
    observed = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return softmax(sharpness * logits, axis=1), softmax(logits, axis=1), observed


@pytest.mark.parametrize("sharpness", [0.4, 4.0])
def test_fit_recovers_true_probabilities(sharpness):
    stated, _, observed = simulate_predictions(4000, 0, sharpness)
    calibration = Calibration.fit(stated, observed, 4000)
    stated, expected, _ = simulate_predictions(500, 1, sharpness)
    assert np.abs(calibration.apply(stated.T).T - expected).mean() < 0.015


def test_fit_softens_certain_votes_and_counts_missing_classes_as_wrong():
    unanimous = np.eye(3)[np.zeros(1000, int)]
    observed = np.repeat([0, 1, 2, 3], [700, 100, 100, 100])
    calibrated = Calibration.fit(unanimous, observed, 1000).apply(unanimous.T)
    assert calibrated[0] == pytest.approx(0.7, abs=0.015)


def test_apply_preserves_most_likely_class_sum_and_nodata():
    near_half = np.nextafter(np.float32(0.5), np.float32([0, 1]))
    planes = np.float32([near_half, near_half[::-1], [1, 0], [np.nan, np.nan]]).T
    calibrated = Calibration(exponent=0.02, uniform_weight=0.9).apply(planes)
    assert calibrated.dtype == np.float32 and np.isnan(calibrated[:, 3]).all()
    assert calibrated[:, :3].argmax(axis=0).tolist() == [1, 0, 0]
    np.testing.assert_allclose(calibrated[:, :3].sum(axis=0), 1, rtol=1e-6)


def test_calibrate_out_of_fold_ignores_own_labels():
    stated, _, observed = simulate_predictions(200, 0)
    folds = np.arange(200) % 4
    before = calibrate_out_of_fold(stated, observed, folds)
    after = calibrate_out_of_fold(stated, np.where(folds == 0, 0, observed), folds)
    np.testing.assert_array_equal(before[folds == 0], after[folds == 0])
    assert not np.allclose(before[folds == 1], after[folds == 1])
