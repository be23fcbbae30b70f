"""Every feature by its name in --feature, and every kind that a model file can hold."""

import math

from standwise.errors import StandwiseError
from standwise.methods.formulas import Formula
from standwise.methods.indices import INDICES, find_index
from standwise.pipeline.features.autocorrelation import (
    Autocorrelation,
    GearySpec,
    GetisSpec,
    MoranSpec,
)
from standwise.pipeline.features.base import FeatureSpec
from standwise.pipeline.features.channels import VISIBLE
from standwise.pipeline.features.distribution import Distribution, PercentilesSpec, SpreadSpec
from standwise.pipeline.features.encoder import Encoder, EncoderSpec
from standwise.pipeline.features.foto import Foto, FotoSpec
from standwise.pipeline.features.mnf import Mnf, MnfSpec
from standwise.pipeline.features.points import PointMetrics, PointsSpec
from standwise.pipeline.features.spectral import (
    BandsSpec,
    FormulaSpec,
    IndexSpec,
    Normalised,
    NormalisedSpec,
    Spectral,
)
from standwise.pipeline.features.texture import Glcm, GlcmSpec
from standwise.specs import Spec, unknown

SPECS: dict[str, type[FeatureSpec]] = {
    "bands": BandsSpec,
    "normalised": NormalisedSpec,
    "formula": FormulaSpec,
    "spread": SpreadSpec,
    "percentiles": PercentilesSpec,
    "glcm": GlcmSpec,
    "moran": MoranSpec,
    "geary": GearySpec,
    "getis": GetisSpec,
    "foto": FotoSpec,
    "mnf": MnfSpec,
    "encoder": EncoderSpec,
    "points": PointsSpec,
}
KINDS = (
    Spectral,
    Normalised,
    Distribution,
    Glcm,
    Autocorrelation,
    Foto,
    Mnf,
    Encoder,
    PointMetrics,
)


def parse_feature(text: str) -> FeatureSpec:
    spec = Spec.parse(text)
    if spec.name == "formula":
        if not spec.options:
            raise StandwiseError('Write a formula with a name, as in "formula:ratio=nir/red".')
        for formula in spec.options.values():
            Formula(formula)
        return FormulaSpec(spec.options)
    if spec.name in SPECS:
        return spec.build(SPECS[spec.name])
    if spec.name == VISIBLE and not spec.options:
        return BandsSpec((VISIBLE,))
    if index := find_index(spec.typed_name):
        return IndexSpec(index, {key: _number(key, value) for key, value in spec.options.items()})
    refusal = unknown("feature", spec.name, [*SPECS, *INDICES, VISIBLE])
    raise StandwiseError(f"{refusal} `standwise features --list` shows more indices.")


def _number(key: str, text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise StandwiseError(f"{key} must be a number, not '{text}'.")
