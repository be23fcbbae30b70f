from types import SimpleNamespace

import numpy as np
import pytest
import spyndex

from standwise import StandwiseError, spectral_index
from standwise.methods.formulas import Formula
from standwise.methods.indices import (
    CATALOGUE_BANDS,
    CORRECTED_FORMULAS,
    INDEX_CONSTANTS,
    catalogue,
    find_index,
    needs_reflectance,
)
from standwise.pipeline.features.channels import Channel


@pytest.mark.filterwarnings("ignore")
def test_the_whole_catalogue_agrees_with_spyndex():
    values = dict(
        zip(CATALOGUE_BANDS, np.random.default_rng(0).uniform(0.02, 0.6, (13, 9)), strict=True)
    )
    bands = {CATALOGUE_BANDS[symbol]: band for symbol, band in values.items()}
    usable = [index for index in catalogue().values() if None not in index.constants.values()]
    assert len(usable) > 150
    for index in usable:
        if index.name in CORRECTED_FORMULAS:
            continue
        theirs = spyndex.computeIndex(index.name, {**values, **index.constants})
        theirs = np.where(np.isfinite(theirs), theirs, np.nan)
        np.testing.assert_allclose(
            spectral_index(index.name, **bands), theirs, rtol=1e-5, err_msg=index.name
        )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("arvi", (0.4 - 0.16) / (0.4 + 0.16)),  # the corrected red is 2 * red - blue
        ("sarvi", 1.5 * (0.4 - 0.16) / (0.4 + 0.16 + 0.5)),
        ("savi", 1.5 * 0.3 / 1.0),
        ("evi", 2.5 * 0.3 / (0.4 + 0.6 - 0.3 + 1)),
        ("ndpi", (0.4 - 0.126) / (0.4 + 0.126)),
        ("aweinsh", 4 * (0.08 - 0.2) - 0.1 - 0.275),
    ],
)
def test_spectral_index_matches_published_definition(name, expected):
    bands = {"blue": 0.04, "green": 0.08, "red": 0.1, "nir": 0.4, "swir1": 0.2, "swir2": 0.1}
    actual = spectral_index(name, **{role: [value] for role, value in bands.items()})
    assert actual == pytest.approx([expected], rel=1e-5)


def test_index_constants_occur_in_their_formulas():
    for name, constants in INDEX_CONSTANTS.items():
        assert set(constants) <= set(Formula(catalogue()[name].template).names), name


def test_channel_from_release_0_1_keeps_stored_formula():
    formula = "(1.0 + (1.0)) * (nir - red) / (nir + red + (1.0))"
    stored = {"name": "savi", "formula": formula, "bands": {"nir": "nir", "red": "red"}}
    channel = Channel.model_validate(stored)
    block = SimpleNamespace(band=lambda label, margin: np.array([{"nir": 0.4, "red": 0.1}[label]]))
    assert channel.read(block) == pytest.approx([2 * 0.3 / 1.5])
    assert channel.model_dump() == stored


def test_unsigned_bands_do_not_wrap():
    assert spectral_index("dvi", nir=np.uint8([10]), red=np.uint8([30])) == -20


def test_which_indices_need_reflectance():
    needs = {
        name: needs_reflectance(Formula(find_index(name).formula()))
        for name in ("evi", "savi", "ndvi", "dvi", "tgi")
    }
    assert [name for name, needed in needs.items() if needed] == ["evi", "savi"]


def test_names_that_differ_only_in_case_are_not_guessed():
    with pytest.raises(StandwiseError, match="capitals"):
        find_index("bai")
