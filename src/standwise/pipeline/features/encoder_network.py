"""Running a pretrained encoder with transformers. It is imported only when one is used."""

import inspect
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from standwise.arrays import Floats
from standwise.errors import StandwiseError
from standwise.learners.networks.devices import find_device, mixed_precision, working_on
from standwise.pipeline.features.encoder_weights import find_preprocessor

# Every batch is padded to this size, since a matrix product rounds differently with its row count.
CPU_BATCH, GPU_BATCH = 8, 128
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
MAX_REPEAT_ERROR = 0.01  # relative; a GPU's rounding may differ between calls
_loading = Lock()


class Pretrained:
    def __init__(self, folder: Path, preprocessor: Path | None, device: torch.device) -> None:
        self.folder, self.device = folder, device
        with self._blamed("loaded"), _quietly():
            model = transformers.AutoModel.from_pretrained(
                folder,
                local_files_only=True,
                use_safetensors=True,
                trust_remote_code=False,
                attn_implementation="eager",
                dtype=torch.float32,
            )
            known = IMAGENET | (json.loads(preprocessor.read_bytes()) if preprocessor else {})
            self.mean, self.deviation = (
                torch.tensor(known[key])[:, None, None] for key in IMAGENET
            )
        self.model: Any = getattr(model, "vision_model", model).eval().to(device)
        names = (name for name, _ in self.model.named_parameters())
        self.has_class_token = any(
            name.endswith(("cls_token", "class_embedding")) for name in names
        )
        parameters = inspect.signature(self.model.forward).parameters
        resizable = "interpolate_pos_encoding" in parameters
        self.options = {"interpolate_pos_encoding": True} if resizable else {}
        # A masked autoencoder hides and shuffles random patches even in evaluation mode.
        self.is_masking = "noise" in parameters and hasattr(self.model.config, "mask_ratio")
        if self.is_masking:
            self.model.config.mask_ratio = 0.0
        with mixed_precision(device):
            is_mixed = torch.is_autocast_enabled(device.type)
        for module in self.model.modules():
            # Converted once, and not for every batch.
            if is_mixed and isinstance(module, torch.nn.Linear):
                module.to(torch.bfloat16)

    def width(self, size: int) -> int:
        """Return the number of features. Raise if two calls give different ones."""
        picture = np.random.default_rng(0).random((3, size, size), np.float32)
        with self._blamed(f"run on pictures of {size} pixels"):
            first, second = (self.embed([picture], size) for _ in range(2))
        if np.linalg.norm(first - second) > MAX_REPEAT_ERROR * np.linalg.norm(first):
            raise StandwiseError(
                f"The encoder in {self.folder} is not deterministic: it gives different features "
                "for the same picture. Choose other weights."
            )
        return int(first.shape[1])

    def embed(self, squares: Iterable[Floats], size: int) -> Floats:
        """(squares, width), from (3, rows, columns) colours between 0 and 1."""
        count = CPU_BATCH if self.device.type == "cpu" else GPU_BATCH
        rows, remaining = [], iter(squares)
        options: dict[str, Any] = dict(self.options)
        if self.is_masking:
            # Patches are sorted by their noise, so ascending noise keeps their order.
            patch_count = (size // self.model.config.patch_size) ** 2
            options["noise"] = torch.arange(patch_count, device=self.device).expand(count, -1)
        with working_on(self.device), torch.inference_mode():
            while some := [_resized(square, size) for square in islice(remaining, count)]:
                batch = torch.zeros(count, 3, size, size)
                batch[: len(some)] = (torch.cat(some) - self.mean) / self.deviation
                with mixed_precision(self.device):
                    found = self.model(pixel_values=batch.to(self.device), **options)
                rows.append(
                    self._pooled(found.last_hidden_state.float())[: len(some)].cpu().numpy()
                )
        return np.concatenate(rows)

    def _pooled(self, states: Tensor) -> Tensor:
        """A transformer's class token, or else the mean over the picture."""
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self.has_class_token else states.mean(1)

    @contextmanager
    def _blamed(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each kind of model fails in its own way
            cause = str(error).strip().partition("\n")[0]
            raise StandwiseError(
                f"The encoder in {self.folder} cannot be {action}: {cause}"
            ) from error


def _resized(square: Floats, size: int) -> Tensor:
    """Gaps take the square's mean colour."""
    pixels = torch.from_numpy(square)[None]
    if np.isnan(square).any():
        means = pixels.nanmean((2, 3), keepdim=True).nan_to_num(0.5)
        pixels = torch.where(pixels.isnan(), means, pixels)
    if square.shape[1:] != (size, size):
        pixels = torch.nn.functional.interpolate(pixels, size, mode="bicubic", antialias=True)
    return pixels.clamp(0, 1)


@contextmanager
def _quietly() -> Iterator[None]:
    """Its progress bar would break into ours."""
    logging: Any = transformers.utils.logging
    was_shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_shown:
            logging.enable_progress_bar()


def load(folder: Path, checksum: str, device: str) -> Pretrained:
    """One copy serves every thread."""
    with _loading:
        return _load(folder, checksum, device)


@lru_cache(2)
def _load(folder: Path, checksum: str, device: str) -> Pretrained:
    return Pretrained(folder, find_preprocessor(folder, checksum), find_device(device))
