from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standwise import StandwiseError
from standwise.methods.formulas import Formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a^2 + b/4", -7),
        ("2 * a**2", 18),
        ("max(a, b, 10) - sqrt(b + 1)", 7),
        ("ln(exp(a))", 3),
        ("a / (b - 8)", np.nan),
        ("9^9^9^9 * a", np.nan),
    ],
)
def test_arithmetic(text, expected):
    np.testing.assert_allclose(
        Formula(text)({"a": np.array([3.0]), "b": np.array([8.0])}), [expected]
    )


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "a.b.c",
        "a[0]",
        "lambda: 1",
        "a if a else b",
        "'a'",
        "(a",
        "",
        "sqrt(a, b)",
        "-" * 900 + "a",
    ],
)
def test_all_else_is_refused(text):
    with pytest.raises(StandwiseError, match="formula"):
        Formula(text)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"ab+-*/^(),.1 0e\0é", "min", "sqrt"]), max_size=12).map("".join))
def test_any_text_is_refused_or_gives_numbers(text):
    with suppress(StandwiseError):
        formula = Formula(text)
        assert not np.isinf(formula(dict.fromkeys(formula.names, np.ones(2)))).any()
