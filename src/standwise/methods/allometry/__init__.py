"""Dry biomass of trees from their diameters, on arrays."""

from standwise.methods.allometry.equations import Equation, Group, published, published_names
from standwise.methods.allometry.heights import HeightCurve

__all__ = ["Equation", "Group", "HeightCurve", "published", "published_names"]
