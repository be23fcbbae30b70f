"""The array functions that `standwise` offers by name."""

from standwise.methods.autocorrelation import geary, getis, moran
from standwise.methods.crowns import find_crowns
from standwise.methods.foto import foto, r_spectra
from standwise.methods.glcm import glcm
from standwise.methods.indices import normalise_brightness, spectral_index
from standwise.methods.merging import merge_regions
from standwise.methods.mnf import mnf
from standwise.methods.point_metrics import point_metrics

__all__ = [
    "find_crowns",
    "foto",
    "geary",
    "getis",
    "glcm",
    "merge_regions",
    "mnf",
    "moran",
    "normalise_brightness",
    "point_metrics",
    "r_spectra",
    "spectral_index",
]
