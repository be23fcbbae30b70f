"""The text of `standwise features --list`."""

import textwrap
from typing import Any

from standwise.methods.indices import INDICES, catalogue
from standwise.pipeline.features.channels import VISIBLE
from standwise.pipeline.features.registry import SPECS
from standwise.specs import options_of


def describe_features() -> list[str]:
    lines = ["Write a feature as NAME or NAME:key=value,key=value, with + between list items.", ""]
    for name, spec in SPECS.items():
        lines.append(f"{name:<13}{spec.__doc__}")
        for option in options_of(spec):
            default = f" [{_typed(option.default)}]" if option.default != () else ""
            line = f"  {option.name:<13}{option.description}{default}"
            lines += textwrap.wrap(line, 96, subsequent_indent=" " * 15)
    lines += ["", "Indices, which also serve as the bands of a texture:"]
    lines += [f"  {name:<11}{formula}" for name, formula in INDICES.items()]
    lines += [f"  {VISIBLE:<11}the mean of the visible bands", ""]
    lines.append("From Awesome Spectral Indices. Set constants as in savi:L=0.25,scale=0.0001:")
    return lines + textwrap.wrap(
        " ".join(catalogue()), 96, initial_indent="  ", subsequent_indent="  "
    )


def _typed(value: Any) -> str:
    return "+".join(map(_typed, value)) if isinstance(value, tuple) else str(value).lower()
