"""What the command line says of words that it cannot place."""

import pytest
from making import run

URL = "http://me:s3cr3t@127.0.0.1/a.tif?sig=s3cr3t&b=1"


@pytest.mark.parametrize(
    "words",
    [
        [URL],
        ["biomass", "a.tif", "b.csv", URL, f"chm={URL}", "-o", "out"],
    ],
)
def test_a_url_is_repeated_without_its_secrets(words):
    result = run(*words)
    assert result.exit_code == 2
    assert "http://127.0.0.1/a.tif" in result.stderr and "s3cr3t" not in result.output


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        (["species", "a.tif", "b.gpkg", "-o", "out", "--seed=1", "--seed", "2"], "--seed"),
        (["sample", "a.tif", "-o", "a.csv", "--output", "b.csv"], "--output"),
    ],
)
def test_single_valued_option_rejects_second_value(arguments, option):
    result = run(*arguments)
    assert result.exit_code == 2 and f"{option} takes one value" in result.stderr
