"""Scores and other figures, as JSON that any parser reads."""

import json
import math
from pathlib import Path
from typing import Any


def write_json(content: dict[str, Any], path: Path) -> None:
    """Strict JSON: a figure that is undefined becomes null."""

    def defined(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: defined(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [defined(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    path.write_text(json.dumps(defined(content), indent=2) + "\n", encoding="utf-8")
