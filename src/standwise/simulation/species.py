"""The simulator's tree species."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Species:
    """A species' form and colour, and (a, b) in kg = exp(a + b ln dbh_cm) (Jenkins et al. 2003).

    The spectrum is the reflectance of sunlit foliage in blue, green, red and near infrared. Spectra
    and crown sizes are plausible, not measured.
    """

    name: str
    conifer: bool
    spectrum: tuple[float, float, float, float]
    jenkins: tuple[float, float]
    crown_m_per_cm: float


SPECIES = (
    Species("Picea rubens", True, (0.030, 0.056, 0.034, 0.28), (-2.0773, 2.3323), 0.066),
    Species("Pinus strobus", True, (0.037, 0.068, 0.047, 0.33), (-2.5356, 2.4349), 0.066),
    Species("Betula papyrifera", False, (0.038, 0.090, 0.058, 0.46), (-1.9123, 2.3651), 0.088),
    Species("Populus tremuloides", False, (0.046, 0.090, 0.054, 0.42), (-2.2094, 2.3867), 0.080),
    Species("Quercus rubra", False, (0.031, 0.075, 0.043, 0.50), (-2.0127, 2.4342), 0.096),
)
