"""What the name of a layer, band or file says about its values."""

import re
from typing import Literal

type Content = Literal["length", "quantity", "classes"]

# Patterns for whole words. A "length" is an elevation or a height, and a "quantity" is any other.
_CONTENT_PATTERNS: dict[Content, str] = {
    "length": r"\w*chms?|n?dsm|dem|dtm|\w*heights?|elev(ation)?|altitude|terrain",
    "quantity": (
        r"(stand)?ages?|years?|slope|aspect|depth|distance|density|volume|biomass|agbd?|carbon|dbh"
        r"|diameter|ndvi|evi|lai|twi|index|temp(erature)?|rain(fall)?|precip(itation)?|moisture|ph"
        r"|clay|silt|percent(age)?|pct|fraction|prob(ability)?|count|intensity|tcc"
        r"|(tree|canopy|crown)cover"
    ),
    "classes": (
        r"land(cover|use|form)|lulc|lc|clc|corine|nlcd|worldcover|soils?|geology|lithology|species"
        r"|habitats?|class(es|ified|ification)?|(forest|soil|veg)?types?|categor(y|ies)|codes?"
        r"|strat(um|a)"
    ),
}


def split_words(text: str) -> list[str]:
    """Return the lower-case words of a name, split at non-letters and at camel-case boundaries."""
    text = re.sub(r"nDSM", "Ndsm", text)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text)
    return re.findall(r"[^\W\d_]+", text.lower())


def infer_content(*names: str) -> Content | None:
    """Return the content that the first informative name gives, or None if there is none.

    Its last known word decides, so `soil_depth` is a quantity and `age_class` holds classes.
    """
    for name in names:
        text = " ".join(split_words(name))
        text = re.sub(r"\b(land|world|tree|canopy|crown) (cover|use)\b", r"\1\2", text)
        for word in reversed(text.split()):
            for content, pattern in _CONTENT_PATTERNS.items():
                if re.fullmatch(pattern, word):
                    return content
    return None
