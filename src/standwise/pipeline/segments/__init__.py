"""A scene cut into regions or tree crowns, tile by tile, as polygons."""

from standwise.pipeline.segments.choosing import is_method, plan_segments, segment_scene
from standwise.pipeline.segments.outlines import Segments

__all__ = ["Segments", "is_method", "plan_segments", "segment_scene"]
