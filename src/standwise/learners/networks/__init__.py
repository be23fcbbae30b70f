"""Neural networks: one layer list, one training loop and one dense routine for all of them.

Only `devices`, `forward` and `training` import PyTorch, and they are imported when first needed.
"""

from importlib.util import find_spec

from standwise.errors import StandwiseError


def require_torch() -> None:
    if find_spec("torch") is None:
        raise StandwiseError(
            'Neural networks need PyTorch: run pip install ".[nn]" in the standwise checkout.'
        )
