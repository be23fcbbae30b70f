"""Class names that a spreadsheet has turned into dates, as it does with 1-10."""

import re
from collections.abc import Collection

from standwise.errors import StandwiseError, listed

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?([ T][\d:]+)?|\d\d?([-/])\d\d?\3(\d\d){1,2}|\d\d?\.\d\d?\.\d{4}"
    rf"|\d\d?(-|\. ?)({_MONTH})\.?(-\d\d)?|({_MONTH})\.?-\d\d",
    re.IGNORECASE,
)


def check_no_date_classes(names: Collection[str], source_name: str) -> None:
    """Stop if any of `names` is a date."""
    if dates := [name for name in dict.fromkeys(names) if is_date(name)]:
        raise StandwiseError(
            f"{source_name} has dates among its classes: {listed(dates, 6)}. A spreadsheet turns "
            "a name such as 1-10 into a date. Format the column as text, and type those again."
        )


def is_date(name: str) -> bool:
    """Return whether `name` is a date as a spreadsheet stores or shows one.

    >>> [is_date(name) for name in ("2027-01-10", "10-Jan", "Nov-20", "1/10/27", "1-10", "1.1.2")]
    [True, True, True, True, False, False]
    """
    return bool(_DATE.fullmatch(name))
